#include "backend/cuda/nvrtc.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "backend/cuda/cache.h"
#include "backend/cuda/library_api.h"
#include "config.h"

enum { MOST_HEADERS = 64, MOST_ARCHS = 256, IMAGE_ALIGNMENT = 16 };

static struct {
    CUDEV_NVRTC_CALLS(CUDEV_DECLARE_CALL)
    void *handle; /* NULL unless it loaded with every call */
    int major, minor;
    int arch_count, archs[MOST_ARCHS];
} nvrtc, *const table = &nvrtc;

/* Loading NVRTC takes ten times as long as loading a kernel from the cache. So it is found first, and the
 * cache knows it by its file. */
static struct {
    char path[PATH_MAX]; /* empty if there is none */
    struct stat file;
} compiler;

static struct {
    int count;
    const char *names[MOST_HEADERS], *texts[MOST_HEADERS];
    uint64_t hash;
} headers;

static void list_headers(void)
{
    const char *at = cudev_kernel_headers;
    for (; *at && headers.count < MOST_HEADERS; headers.count++) {
        headers.names[headers.count] = at;
        at += strlen(at) + 1;
        headers.texts[headers.count] = at;
        at += strlen(at) + 1;
    }
    headers.hash = cudev_cache_hash(0, cudev_kernel_headers, (size_t)(at - cudev_kernel_headers));
}

static bool is_at(const char *path)
{
    return realpath(path, compiler.path) && stat(compiler.path, &compiler.file) == 0;
}

static bool is_in_one_of(const char *folders)
{
    while (folders && *folders) {
        char path[PATH_MAX];
        int length = (int)strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s/%s", length, folders, CUDEV_NVRTC_FILE);
        if (is_at(path))
            return true;
        folders += length + (folders[length] == ':');
    }
    return false;
}

static void find_once(void)
{
    list_headers();
    if (is_in_one_of(secure_getenv("LD_LIBRARY_PATH")) || is_in_one_of(CUDEV_TOOLKIT_LIBDIR))
        return;
    void *library = dlopen(CUDEV_NVRTC_FILE, RTLD_NOW | RTLD_LOCAL);
    Dl_info loaded;
    if (!library || !dladdr(dlsym(library, "nvrtcVersion"), &loaded) || !is_at(loaded.dli_fname))
        compiler.path[0] = '\0';
}

static void find(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_once);
}

static void load_once(void)
{
    const char *missing = NULL;
    find();
    void *library = *compiler.path ? dlopen(compiler.path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library)
        return;
    CUDEV_NVRTC_CALLS(CUDEV_FIND_CALL)
    if (missing || nvrtc.nvrtcVersion(&nvrtc.major, &nvrtc.minor) ||
        nvrtc.nvrtcGetNumSupportedArchs(&nvrtc.arch_count) || nvrtc.arch_count > MOST_ARCHS ||
        nvrtc.nvrtcGetSupportedArchs(nvrtc.archs))
        return;
    /* NVRTC would look for this library of its own on the loader's path alone. */
    char builtins[PATH_MAX];
    snprintf(builtins, sizeof builtins, "%.*s/libnvrtc-builtins.so.%d.%d",
             (int)(strrchr(compiler.path, '/') - compiler.path), compiler.path, nvrtc.major, nvrtc.minor);
    dlopen(builtins, RTLD_NOW | RTLD_LOCAL);
    nvrtc.handle = library;
}

static bool load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return nvrtc.handle;
}

bool cudev_nvrtc_interface(cudev_interface *out)
{
    if (!load())
        return false;
    snprintf(out->version, sizeof out->version, "%d.%d", nvrtc.major, nvrtc.minor);
    out->handle = nvrtc.handle;
    return true;
}

static size_t image_offset(const char *name)
{
    return (strlen(name) / IMAGE_ALIGNMENT + 1) * IMAGE_ALIGNMENT;
}

const void *cudev_nvrtc_image(const char *binary)
{
    return binary + image_offset(binary);
}

static cudev_status check(unsigned result, const char *call, cudev_error *err)
{
    if (result == NVRTC_ERROR_OUT_OF_MEMORY)
        return cudev_error_no_host_memory(err);
    if (result)
        return cudev_error_set(err, CUDEV_DRIVER_ERROR, "%s failed with status %u", call, result);
    return CUDEV_OK;
}

#define RTC(call, ...) check(nvrtc.call(__VA_ARGS__), #call, err)

static cudev_status fail_with_log(nvrtcProgram program, cudev_status status, cudev_error *err)
{
    size_t bytes;
    CUDEV_TRY(RTC(nvrtcGetProgramLogSize, program, &bytes));
    char *log = calloc(1, bytes + 1);
    if (!log)
        return cudev_error_no_host_memory(err);
    nvrtc.nvrtcGetProgramLog(program, log);
    cudev_error_set(err, status, "%s", log);
    free(log);
    return status;
}

/* The newest that NVRTC knows and the GPU can run, or 0. */
static int nearest_arch(int sm)
{
    int nearest = 0;
    for (int i = 0; i < nvrtc.arch_count; i++)
        if (nvrtc.archs[i] <= sm && nvrtc.archs[i] > nearest)
            nearest = nvrtc.archs[i];
    return nearest;
}

/* A GPU that is newer than NVRTC gets PTX, which the driver compiles further. */
static cudev_status build(nvrtcProgram program, const cudev_source *source, char **binary, size_t *bytes,
                          cudev_error *err)
{
    bool is_native = nearest_arch(source->sm) == source->sm;
    char arch[32];
    snprintf(arch, sizeof arch, "-arch=%s_%d", is_native ? "sm" : "compute", nearest_arch(source->sm));
    const char *options[] = {arch,
                             "-std=c++17",
                             "--device-int128",
                             "--disable-warnings",
                             "--no-source-include",
                             ("-I" CUDEV_TOOLKIT_LIBDIR "/../include"),
                             ("-I" CUDEV_TOOLKIT_LIBDIR "/../include/cccl"), /* CUB's, since CUDA 13 */
                             "--no-cache"};
    /* From 12.9 on, NVRTC would keep a second copy in the driver's cache. Older ones refuse that last option.
     */
    bool has_cache = nvrtc.major * 100 + nvrtc.minor >= 1209;
    int option_count = (int)(sizeof options / sizeof *options) - !has_cache;
    CUDEV_TRY(RTC(nvrtcAddNameExpression, program, source->kernel));
    unsigned result = nvrtc.nvrtcCompileProgram(program, option_count, options);
    if (result == NVRTC_ERROR_COMPILATION && source->is_users)
        return fail_with_log(program, CUDEV_BAD_INPUT, err);
    if (result && result != NVRTC_ERROR_OUT_OF_MEMORY)
        return fail_with_log(program, CUDEV_UNSUPPORTED, err);
    CUDEV_TRY(check(result, "nvrtcCompileProgram", err));

    const char *name;
    CUDEV_TRY(RTC(nvrtcGetLoweredName, program, source->kernel, &name));
    CUDEV_TRY(is_native ? RTC(nvrtcGetCUBINSize, program, bytes) : RTC(nvrtcGetPTXSize, program, bytes));
    *bytes += image_offset(name);
    *binary = calloc(1, *bytes);
    if (!*binary)
        return cudev_error_no_host_memory(err);
    memcpy(*binary, name, strlen(name) + 1);
    char *image = *binary + image_offset(name);
    return is_native ? RTC(nvrtcGetCUBIN, program, image) : RTC(nvrtcGetPTX, program, image);
}

static cudev_status compile(const cudev_source *source, char **binary, size_t *bytes, cudev_error *err)
{
    if (!load())
        return cudev_error_set(err, CUDEV_UNSUPPORTED, "NVRTC cannot be loaded (%s, from the CUDA toolkit)",
                               CUDEV_NVRTC_FILE);
    if (!nearest_arch(source->sm))
        return cudev_error_set(err, CUDEV_UNSUPPORTED, "NVRTC %d.%d no longer compiles for sm_%d",
                               nvrtc.major, nvrtc.minor, source->sm);
    nvrtcProgram program;
    CUDEV_TRY(RTC(nvrtcCreateProgram, &program, source->text, "kernel.cu", headers.count, headers.texts,
                  headers.names));
    cudev_status status = build(program, source, binary, bytes, err);
    nvrtc.nvrtcDestroyProgram(&program);
    if (status != CUDEV_OK) {
        free(*binary);
        *binary = NULL;
    }
    return status;
}

static char *new_key(const cudev_source *source)
{
    enum { ROOM_FOR_THE_REST = 256 };
    find();
    size_t bytes = strlen(compiler.path) + strlen(source->kernel) + strlen(source->text) + ROOM_FOR_THE_REST;
    char *key = malloc(bytes);
    if (key)
        snprintf(key, bytes, "cudev %s %016llx\n%s %lld %lld\nsm_%d %s\n%s", CUDEV_VERSION,
                 (unsigned long long)headers.hash, compiler.path, (long long)compiler.file.st_size,
                 (long long)compiler.file.st_mtime, source->sm, source->kernel, source->text);
    return key;
}

cudev_status cudev_nvrtc_compile(const cudev_source *source, char **binary, cudev_error *err)
{
    size_t bytes;
    *binary = NULL;
    if (source->may_include_files)
        return compile(source, binary, &bytes, err);

    char *key = new_key(source);
    if (!key)
        return cudev_error_no_host_memory(err);
    cudev_status status = CUDEV_OK;
    *binary = cudev_cache_load(key);
    if (!*binary) {
        status = compile(source, binary, &bytes, err);
        if (status == CUDEV_OK)
            cudev_cache_store(key, *binary, bytes);
    }
    free(key);
    return status;
}
