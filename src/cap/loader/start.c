#include "cap/loader/start.h"

#include <elf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *cap_account_list;

static char **words, **variables;

static bool sets(const char *setting, const char *name, size_t length)
{
    return strncmp(setting, name, length) == 0 && setting[length] == '=';
}

char *cap_variable(const char *name)
{
    size_t length = strlen(name);
    for (char **each = variables; *each; each++)
        if (sets(*each, name, length))
            return *each + length + 1;
    return NULL;
}

/* glibc's loader gives a constructor the arguments of main. The list is copied, since a program that sets its
 * title writes over its environment. */
__attribute__((constructor)) static void remember(int count, char **given_words, char **given_variables)
{
    (void)count;
    words = given_words;
    variables = given_variables;
    const char *list = cap_variable("CUDEV_CAP");
    if (list && *list) {
        char *copy = malloc(strlen(list) + 1);
        cap_account_list = copy ? memcpy(copy, list, strlen(list) + 1) : list;
    }
}

static size_t length_of(char **list)
{
    size_t length = 0;
    while (list[length])
        length++;
    return length;
}

/* The kernel's list of pairs follows the environment. */
static unsigned long auxiliary_value(unsigned long type)
{
    const unsigned long *pair = (const unsigned long *)(variables + length_of(variables) + 1);
    while (pair[0] != AT_NULL && pair[0] != type)
        pair += 2;
    return pair[1];
}

static const char SELF[] = "/proc/self/exe";

static bool is_self(const char *path)
{
    struct stat named, self;
    return stat(path, &named) == 0 && stat(SELF, &self) == 0 && named.st_dev == self.st_dev &&
           named.st_ino == self.st_ino;
}

/* The loader was itself the command, and has taken its own words out of `words`. */
static void restart_loader(char **environment)
{
    enum { MOST_BYTES = 1 << 21 };
    int descriptor = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    char *line = malloc(MOST_BYTES), **all = malloc(MOST_BYTES * sizeof *all);
    ssize_t length = descriptor >= 0 && line && all ? pread(descriptor, line, MOST_BYTES, 0) : 0;
    if (length > 0 && length < MOST_BYTES) {
        char **end = all;
        for (char *word = line; word < line + length; word += strlen(word) + 1)
            *end++ = word;
        *end = NULL;
        execve(is_self(line) ? line : SELF, all, environment);
    }
    if (descriptor >= 0)
        close(descriptor);
    free(line);
    free(all);
}

/* By the path that was given before, since the process is named after that. If it was a script's, the kernel
 * has put one or two words of its first line in front. */
static void restart_program(char **environment)
{
    const char *path = (const char *)auxiliary_value(AT_EXECFN);
    if (path && is_self(path)) {
        execve(path, words, environment);
    } else if (path) {
        for (size_t i = 1; i <= 2 && i < length_of(words); i++)
            if (strcmp(words[i], path) == 0)
                execve(path, words + i, environment);
    }
    execve(SELF, words, environment);
}

void cap_restart(char *setting)
{
    char **environment = malloc((length_of(variables) + 2) * sizeof *environment), **end = environment;
    if (!environment)
        return;
    for (char **each = variables; *each; each++)
        if (!sets(*each, setting, strcspn(setting, "=")))
            *end++ = *each;
    end[0] = setting;
    end[1] = NULL;
    if (auxiliary_value(AT_BASE))
        restart_program(environment);
    else
        restart_loader(environment);
    free(environment);
}
