#include "cap/support/say.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* In one write, so that the lines of a job's processes do not mix. */
void cap_say(const char *const *parts)
{
    enum { MOST_PARTS = 12 };
    struct iovec line[MOST_PARTS];
    int count = 0;
    for (; count < MOST_PARTS && parts[count]; count++)
        line[count] = (struct iovec){(void *)parts[count], strlen(parts[count])};
    ssize_t ignored = writev(STDERR_FILENO, line, count);
    (void)ignored;
}
