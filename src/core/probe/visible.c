#include "core/probe/visible.h"

#include <stdlib.h>
#include <string.h>

enum { NONE = -1, PREFIX = 4, FULL_UUID = 40 };

static bool is_name(const char *entry)
{
    return !strncmp(entry, "GPU-", PREFIX) || !strncmp(entry, "MIG-", PREFIX);
}

/* Whatever follows the digits is ignored. */
static int find_ordinal(const char *entry, const char *const *uuids, int ordinals)
{
    char *end;
    long ordinal = strtol(entry, &end, 10);
    return end != entry && ordinal >= 0 && ordinal < ordinals && *uuids[ordinal] ? (int)ordinal : NONE;
}

/* A prefix must fit one GPU alone; whatever follows a full UUID is ignored. */
static int find_name(const char *entry, const char *const *uuids, int count)
{
    size_t length = strcspn(entry, ", \t\r\n");
    int found = NONE, matches = 0;
    for (int i = 0; i < count && is_name(entry) && length > PREFIX; i++) {
        size_t own = strlen(uuids[i]);
        if ((length == own || (length > own && own >= FULL_UUID)) && !strncasecmp(entry, uuids[i], own))
            return i;
        if (!strncasecmp(entry, uuids[i], length)) {
            found = i;
            matches++;
        }
    }
    return matches == 1 ? found : NONE;
}

cudev_visible_set cudev_visible_read(const char *value, const char *const *uuids, int count, int ordinals,
                                     int *positions)
{
    /* The first entry decides between names and ordinals; the first that names no GPU ends the list. */
    cudev_visible_set visible = {.numeric = !is_name(value)};
    for (const char *entry = value; entry;) {
        int position =
            visible.numeric ? find_ordinal(entry, uuids, ordinals) : find_name(entry, uuids, count);
        if (position == NONE)
            break;
        for (int i = 0; i < visible.count; i++)
            if (positions[i] == position)
                return (cudev_visible_set){.numeric = visible.numeric, .repeated = true};
        positions[visible.count++] = position;
        const char *comma = strchr(entry, ',');
        entry = comma ? comma + 1 : NULL;
    }
    return visible;
}
