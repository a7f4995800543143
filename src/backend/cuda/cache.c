/* An entry is named after its key's hash. It holds the key with its NUL, the value, and a hash of both. */
#include "backend/cuda/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"

enum { MOST_BYTES = 64 << 20 };

uint64_t cudev_cache_hash(uint64_t hash, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001b3;
    return hash;
}

static bool find_entry(const char *key, char path[PATH_MAX])
{
    const char *base = secure_getenv("XDG_CACHE_HOME"), *below = "";
    if (!base || *base != '/') {
        base = secure_getenv("HOME");
        below = "/.cache";
    }
    unsigned long long hash = cudev_cache_hash(0, key, strlen(key));
    return base && *base == '/' &&
           snprintf(path, PATH_MAX, "%s%s/cudev/kernels/%016llx.kernel", base, below, hash) < PATH_MAX;
}

static char *read_entry(int fd, const char *key)
{
    struct stat file;
    uint64_t hash;
    size_t key_bytes = strlen(key) + 1;
    /* What is in it will run, so it must be this user's own. */
    if (fstat(fd, &file) != 0 || file.st_uid != geteuid() || file.st_size > MOST_BYTES ||
        (size_t)file.st_size <= key_bytes + sizeof hash)
        return NULL;
    size_t hashed = (size_t)file.st_size - sizeof hash;
    char *entry = malloc(hashed);
    cudev_error ignored;
    if (entry && cudev_file_read(fd, entry, hashed, 0, &ignored) == CUDEV_OK &&
        cudev_file_read(fd, &hash, sizeof hash, (int64_t)hashed, &ignored) == CUDEV_OK &&
        hash == cudev_cache_hash(0, entry, hashed) && !memcmp(entry, key, key_bytes))
        return memmove(entry, entry + key_bytes, hashed - key_bytes);
    free(entry);
    return NULL;
}

char *cudev_cache_load(const char *key)
{
    char path[PATH_MAX];
    int fd = find_entry(key, path) ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    char *value = read_entry(fd, key);
    if (value)
        futimens(fd, NULL);
    close(fd);
    return value;
}

static void make_folders_for(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* An entry, or the draft of one that a killed process left. */
static bool is_ours(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && (!strcmp(dot, ".kernel") || !strncmp(name, ".cudev-", strlen(".cudev-")));
}

/* Deletes the oldest file if the folder holds more than `room` bytes, and says whether it did. */
static bool evict_one(DIR *folder, int64_t room)
{
    char oldest[NAME_MAX + 1] = "";
    double oldest_time = 0;
    rewinddir(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat file;
        if (!is_ours(entry->d_name) || fstatat(dirfd(folder), entry->d_name, &file, 0) != 0)
            continue;
        room -= file.st_size;
        if (!*oldest || cudev_seconds(file.st_mtim) < oldest_time) {
            oldest_time = cudev_seconds(file.st_mtim);
            snprintf(oldest, sizeof oldest, "%s", entry->d_name);
        }
    }
    return room < 0 && unlinkat(dirfd(folder), oldest, 0) == 0;
}

static void evict_beside(char *path)
{
    *strrchr(path, '/') = '\0';
    DIR *folder = opendir(path);
    if (!folder)
        return;
    while (evict_one(folder, MOST_BYTES))
        continue;
    closedir(folder);
}

static cudev_status write_entry(int fd, const char *key, const char *value, size_t bytes, cudev_error *err)
{
    uint64_t hash = cudev_cache_hash(cudev_cache_hash(0, key, strlen(key) + 1), value, bytes);
    CUDEV_TRY(cudev_file_write(fd, key, strlen(key) + 1, err));
    CUDEV_TRY(cudev_file_write(fd, value, bytes, err));
    return cudev_file_write(fd, &hash, sizeof hash, err);
}

void cudev_cache_store(const char *key, const char *value, size_t bytes)
{
    char path[PATH_MAX];
    cudev_replacement file;
    cudev_error ignored;
    if (strlen(key) + bytes > MOST_BYTES / 4 || !find_entry(key, path))
        return;
    make_folders_for(path);
    unlink(path); /* a damaged entry may be anything, even a link or another user's */
    if (cudev_replacement_begin(path, &file, &ignored) != CUDEV_OK)
        return;
    file.may_be_damaged = true; /* its hash would show that */
    cudev_replacement_end(&file, write_entry(file.fd, key, value, bytes, &ignored), &ignored);
    evict_beside(path);
}
