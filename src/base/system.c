#include "base/system.h"

#include <pwd.h>
#include <stdio.h>

const char *cudev_user_name(uid_t uid, char name[CUDEV_USER_NAME])
{
    struct passwd entry, *found = NULL;
    char strings[4096];
    getpwuid_r(uid, &entry, strings, sizeof strings, &found);
    if (found)
        snprintf(name, CUDEV_USER_NAME, "%s", found->pw_name);
    else
        snprintf(name, CUDEV_USER_NAME, "%u", uid);
    return name;
}
