/* Shared by the fake driver libraries. They answer from the file that FAKE_DRIVER names, which fake.lua
 * writes: a line is "DEVICE CALL STATUS VALUES", a status of -1 never returns, and one of -2 kills the
 * process. Calls are logged to that file + ".log". A line that starts with "?NAME=VALUE " counts only in a
 * process that has that variable, and one that starts with "#N " only for the first N calls that reach it in
 * a process. */
#ifndef FAKE_H
#define FAKE_H

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WHOLE_SYSTEM = -1, ANSWER_BYTES = 16384 };

static inline void fake_log(const char *call, long device)
{
    char path[4096];
    snprintf(path, sizeof path, "%s.log", getenv("FAKE_DRIVER"));
    FILE *log = fopen(path, "ae");
    if (log) {
        fprintf(log, "%s %ld\n", call, device);
        fclose(log);
    }
}

/* The rest of the line if it has no condition or meets it; otherwise "". */
static inline char *fake_condition(char *line, const char *key)
{
    static long counted;
    char *rest = line + strcspn(line, " ") + 1;
    if (line[0] == '#')
        return !strncmp(rest, key, strlen(key)) && counted++ < strtol(line + 1, NULL, 10) ? rest : "";
    if (line[0] != '?')
        return line;
    rest[-1] = '\0';
    for (char **variable = environ; *variable; variable++)
        if (!strcmp(*variable, line + 1))
            return rest;
    return "";
}

/* Gives the line's status and leaves its values in `answer`; `otherwise` if there is no such line. */
static inline unsigned fake_answer(long device, const char *call, unsigned otherwise,
                                   char answer[ANSWER_BYTES])
{
    char line[ANSWER_BYTES], key[160], *values;
    size_t length = (size_t)snprintf(key, sizeof key, "%ld %s ", device, call);
    FILE *file = fopen(getenv("FAKE_DRIVER"), "re");
    long status = otherwise;
    answer[0] = '\0';
    while (file && fgets(line, sizeof line, file)) {
        char *rest = fake_condition(line, key);
        if (!strncmp(rest, key, length)) {
            status = strtol(rest + length, &values, 10);
            snprintf(answer, ANSWER_BYTES, "%.*s", (int)strcspn(values + 1, "\n"), values + 1);
        }
    }
    if (file)
        fclose(file);
    if (status == -2)
        raise(SIGKILL);
    if (status < 0) {
        for (;;)
            pause();
    }
    return (unsigned)status;
}

static inline unsigned long long next_number(char **values)
{
    return strtoull(*values, values, 0);
}

/* Every call of both libraries takes integers and pointers only, so one signature serves them all. */
#define FAKE_CALL(name, parameters)                                                                          \
    unsigned name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, \
                  uintptr_t h, uintptr_t i, uintptr_t j)                                                     \
    {                                                                                                        \
        return serve(#name, (uintptr_t[]){a, b, c, d, e, f, g, h, i, j});                                    \
    }

#define IS(prefix) (!strncmp(call, prefix, strlen(prefix)))

#endif
