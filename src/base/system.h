/* Who and where a process is. */
#ifndef CUDEV_BASE_SYSTEM_H
#define CUDEV_BASE_SYSTEM_H

#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

/* The kernel gives its first process-id namespace this fixed number. */
#define CUDEV_HOST_PID_NAMESPACE 0xEFFFFFFCLL

/* Process ids mean the same to two processes only if this is the same for both; 0 if it cannot be told. */
static inline int64_t cudev_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? (int64_t)status.st_ino : 0;
}

enum { CUDEV_USER_NAME = 64 };

/* Fills `name` and returns it. A user with no name gets the number. */
const char *cudev_user_name(uid_t uid, char name[CUDEV_USER_NAME]);

#endif
