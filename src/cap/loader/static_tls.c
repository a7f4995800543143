#include "cap/loader/static_tls.h"

#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cap/loader/start.h"

#define VARIABLE "GLIBC_TUNABLES"
#define TUNABLE "glibc.rtld.optional_static_tls="

/* cudev's settings are spelt as nobody's are. lua/cudev/lease/cap.lua writes the first kind. */
#define FROM_CUDEV TUNABLE "0x0"
#define FROM_RESTART TUNABLE "0x0000"

enum {
    DEFAULT_ROOM = 512,
    AUDITORS_ROOM = 288, /* which the loader adds for each audit library */
    HEADROOM = 4096,     /* so that the small libraries after a large one cause no second restart */
    DIGITS = 12
};

/* The tunable's value; how much the libraries may take without harm to those that are opened later; and how
 * much they have taken. */
static size_t room = DEFAULT_ROOM, spare = DEFAULT_ROOM + AUDITORS_ROOM, taken;

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static const char HEXADECIMAL[] = "0123456789abcdef";

static size_t read_number(const char *text)
{
    size_t base = starts_with(text, "0x") ? 16 : 10, number = 0;
    for (text += base == 16 ? 2 : 0; *text; text++) {
        size_t digit = strcspn(HEXADECIMAL, (const char[]){(char)(*text | ('a' - 'A')), '\0'});
        if (digit >= base)
            break;
        number = number * base + digit;
    }
    return number;
}

void cap_read_tls_room(void)
{
    char *list = cap_variable(VARIABLE);
    for (char *setting = list; setting && *setting;) {
        size_t length = strcspn(setting, ":");
        if (starts_with(setting, TUNABLE)) {
            room = read_number(setting + strlen(TUNABLE));
            spare = AUDITORS_ROOM + (starts_with(setting, FROM_CUDEV) ? room : DEFAULT_ROOM);
        }
        if (starts_with(setting, FROM_RESTART) && !setting[length]) {
            *(setting == list ? setting : setting - 1) = '\0';
            return;
        }
        setting += length + (setting[length] == ':');
    }
}

static size_t tls_bytes_of(const char *path)
{
    enum { MOST_SEGMENTS = 32 };
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[MOST_SEGMENTS];
    ssize_t length = 0;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    if (pread(descriptor, &header, sizeof header, 0) == sizeof header)
        length = pread(descriptor, segments, sizeof segments, (off_t)header.e_phoff);
    close(descriptor);
    for (ssize_t i = 0; i < length / (ssize_t)sizeof *segments && i < header.e_phnum; i++)
        if (segments[i].p_type == PT_TLS)
            return segments[i].p_memsz + segments[i].p_align;
    return 0;
}

static char *append(char *end, const char *text)
{
    memcpy(end, text, strlen(text) + 1);
    return end + strlen(text);
}

static void restart_with_room(size_t bytes)
{
    const char *others = cap_variable(VARIABLE);
    char *setting = malloc(sizeof VARIABLE "=:" FROM_RESTART + DIGITS + (others ? strlen(others) : 0));
    if (!setting)
        return;
    char *end = append(setting, VARIABLE "=");
    if (others && *others)
        end = append(append(end, others), ":");
    end = append(end, FROM_RESTART);
    for (int digit = DIGITS - 1; digit >= 0; digit--)
        *end++ = HEXADECIMAL[bytes >> (4 * digit) & 15];
    *end = '\0';
    cap_restart(setting);
    free(setting);
}

/* A program that is started again leaves valgrind behind. */
static bool is_under_valgrind(void)
{
    for (const char *at = cap_variable("LD_PRELOAD"); at && *at; at++)
        if (starts_with(at, "/vgpreload_core"))
            return true;
    return false;
}

void cap_make_tls_room(const char *library_path)
{
    enum { MOST_BYTES = 1 << 30 };
    size_t bytes = tls_bytes_of(library_path);
    taken += bytes;
    if (bytes > 0 && taken > spare && taken < MOST_BYTES && room < MOST_BYTES && !is_under_valgrind())
        restart_with_room(room + taken + HEADROOM);
}
