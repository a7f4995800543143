/* A visible set names each GPU once at most, never a gap, and the same ones when it is spelt out in full. */
#include "core/probe/visible.h"

#include "spec/fuzz/fuzz.h"

enum { ORDINALS = 4, COUNT = 6, LONGEST_UUID = 40 };

/* Two with a common prefix, a gap, and a short name that is the start of another. */
static const char *const uuids[COUNT] = {"GPU-1b2c0000-0000-4000-8000-000000000001",
                                         "GPU-1b2d0000-0000-4000-8000-000000000002",
                                         "",
                                         "GPU-1",
                                         "MIG-9f3e0000-0000-5000-8000-000000000003",
                                         "MIG-a"};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int positions[COUNT], again[COUNT];
    char *value = strndup((const char *)data, size);
    cudev_visible_set visible = cudev_visible_read(value, uuids, COUNT, ORDINALS, positions);
    free(value);
    assert(visible.count >= 0 && visible.count <= COUNT && !(visible.repeated && visible.count));

    bool seen[COUNT] = {false};
    char spelt[COUNT * (LONGEST_UUID + 1) + 1] = "", *end = spelt;
    for (int i = 0; i < visible.count; i++) {
        int position = positions[i];
        assert(position >= 0 && position < (visible.numeric ? ORDINALS : COUNT));
        assert(*uuids[position] && !seen[position]);
        seen[position] = true;
        end = stpcpy(stpcpy(end, i ? "," : ""), uuids[position]);
    }
    assert(cudev_visible_read(spelt, uuids, COUNT, ORDINALS, again).count == visible.count);
    assert(!memcmp(positions, again, (size_t)visible.count * sizeof *positions));
    return 0;
}
