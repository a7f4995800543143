/* With NAME and BYTES, a library with that much thread-local data. Without, a program that uses two of them,
 * and prints its name, its words, its first line of input and its tunables. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#ifdef NAME

static __thread char room[BYTES] __attribute__((tls_model("initial-exec")));

char *NAME(void)
{
    return room;
}

#else

char *first(void);
char *second(void);

int main(int count, char **words)
{
    prctl(PR_GET_NAME, first());
    puts(first());
    for (int i = 0; i < count; i++)
        puts(words[i]);
    if (fgets(second(), 100, stdin))
        puts(second());
    const char *tunables = getenv("GLIBC_TUNABLES");
    puts(tunables ? tunables : "");
    return 0;
}

#endif
