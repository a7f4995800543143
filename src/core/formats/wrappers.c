#include "core/formats/wrappers.h"

#include <string.h>

static const struct {
    const char *magic, *what;
} wrappers[] = {
    {"\x1f\x8b", "compressed with gzip; unpack it with gunzip"},
    {"BZh", "compressed with bzip2; unpack it with bunzip2"},
    {"\3757zXZ", "compressed with xz; unpack it with unxz"},
    {"\x28\xb5\x2f\xfd", "compressed with Zstandard; unpack it with unzstd"},
    {"PK", "a zip file; unzip an .npz archive, and save a PyTorch checkpoint as safetensors"},
    {"version https://git-lfs", "a Git LFS pointer; fetch the file itself with git lfs pull"},
};

cudev_status cudev_refuse_wrapper(const char *start, size_t length, cudev_error *err)
{
    for (size_t i = 0; i < sizeof wrappers / sizeof *wrappers; i++) {
        size_t needed = strlen(wrappers[i].magic);
        if (length >= needed && !memcmp(start, wrappers[i].magic, needed))
            return cudev_error_set(err, CUDEV_BAD_INPUT, "it is %s", wrappers[i].what);
    }
    return CUDEV_OK;
}
