#include "core/probe/processes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/system.h"

typedef nvmlReturn_t (*list_call)(nvmlDevice_t, unsigned *, nvmlProcessInfo_t *);

typedef struct {
    nvmlProcessInfo_t *items;
    unsigned count;
} process_list;

static bool is_early_535(const char *version)
{
    return !strncmp(version, "535.", 4) && strtol(version + 4, NULL, 10) < 104;
}

/* From 535.43 to 535.98 the _v3 calls fill 32-byte entries under the same names, or are missing. The
 * library's own version counts, which follows CUDA's major number, as in 12.535.54.03: under WSL2 the
 * driver's version is that of Windows's. */
static bool v3_is_unsafe(void)
{
    char version[80];
    if (NVML(nvmlSystemGetNVMLVersion, version, sizeof version) == NVML_SUCCESS && strchr(version, '.'))
        return is_early_535(version) || is_early_535(strchr(version, '.') + 1);
    return NVML(nvmlSystemGetDriverVersion, version, sizeof version) == NVML_SUCCESS && is_early_535(version);
}

/* The list can grow between asking for its length and asking for it. */
static bool fetch(probed_gpu *gpu, list_call call, const char *name, process_list *list, cudev_report *report)
{
    enum { TRIES = 8, SPARE = 64, MOST = 1 << 16, ENTRY_BYTES = 32 };
    nvmlReturn_t result = NVML_ERROR_INSUFFICIENT_SIZE;
    for (int i = 0; call && i < TRIES && result == NVML_ERROR_INSUFFICIENT_SIZE && list->count < MOST; i++) {
        unsigned room = list->count = 2 * list->count + SPARE;
        free(list->items);
        list->items = calloc(room, ENTRY_BYTES);
        report->out_of_memory |= !list->items;
        if (!list->items)
            break;
        cudev_deadline_note(name);
        result = call(gpu->handle, &list->count, list->items);
        if (cudev_probe_answered(gpu, result) && list->count <= room)
            return true;
    }
    list->count = 0;
    return false;
}

#define FETCH(kind, list)                                                                             \
    (cudev_nvml.kind##_v3 && !old_calls ? fetch(gpu, cudev_nvml.kind##_v3, #kind "_v3", list, report) \
                                        : fetch(gpu, cudev_nvml.kind##_v2, #kind "_v2", list, report))

static FILE *open_proc(unsigned pid, const char *file)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%u/%s", pid, file);
    return fopen(path, "re");
}

/* In a container the driver may give the host's process ids, which can belong to something else in here.
 * WSL2 has a namespace of its own too. */
static bool is_same_process(unsigned pid)
{
    if (cudev_pid_namespace() == CUDEV_HOST_PID_NAMESPACE)
        return true;
    FILE *maps = open_proc(pid, "maps");
    char line[512];
    bool uses_gpu = false;
    while (maps && !uses_gpu && fgets(line, sizeof line, maps))
        uses_gpu = strstr(line, "/dev/nvidia") || strstr(line, "/dev/dxg") || strstr(line, "/usr/lib/wsl/");
    if (maps)
        fclose(maps);
    return uses_gpu;
}

static void report_identity(unsigned pid, cudev_report *report)
{
    char name[64], user[CUDEV_USER_NAME];
    struct stat owner;
    FILE *comm = is_same_process(pid) ? open_proc(pid, "comm") : NULL;
    if (!comm)
        return;
    if (fgets(name, sizeof name, comm) && fstat(fileno(comm), &owner) == 0) {
        name[strcspn(name, "\n")] = '\0';
        cudev_report_text(report, "name", name);
        cudev_deadline_note("getpwuid_r");
        cudev_report_text(report, "user", cudev_user_name(owner.st_uid, user));
    }
    fclose(comm);
}

static bool is_listed(const process_list *lists, int count, unsigned pid)
{
    for (int i = 0; i < count; i++)
        for (unsigned j = 0; j < lists[i].count; j++)
            if (lists[i].items[j].pid == pid)
                return true;
    return false;
}

enum { MOST_SAMPLES = 512 };

typedef struct {
    nvmlProcessUtilizationSample_t items[MOST_SAMPLES];
    unsigned count;
} load_samples;

/* Of the last second. The driver has no sample of a process that did nothing. */
static bool fetch_loads(probed_gpu *gpu, load_samples *samples)
{
    unsigned long long since = (unsigned long long)((cudev_now(CLOCK_REALTIME) - 1) * 1e6);
    samples->count = MOST_SAMPLES;
    nvmlReturn_t result =
        NVML(nvmlDeviceGetProcessUtilization, gpu->handle, samples->items, &samples->count, since);
    if (result == NVML_ERROR_NOT_FOUND)
        samples->count = 0;
    return (result == NVML_SUCCESS || result == NVML_ERROR_NOT_FOUND) && samples->count <= MOST_SAMPLES;
}

static void report_load(const load_samples *samples, unsigned pid, cudev_report *report)
{
    unsigned total = 0, count = 0;
    for (unsigned i = 0; i < samples->count; i++) {
        if (samples->items[i].pid == pid && samples->items[i].smUtil <= 100) {
            total += samples->items[i].smUtil;
            count++;
        }
    }
    cudev_report_integer(report, "utilization", count ? total / count : 0);
}

void cudev_probe_processes(probed_gpu *gpu, bool with_loads, cudev_report *report)
{
    enum { COMPUTE, MPS, GRAPHICS, LISTS };
    process_list lists[LISTS] = {0};
    bool old_calls = v3_is_unsafe();
    if (FETCH(nvmlDeviceGetComputeRunningProcesses, &lists[COMPUTE])) {
        (void)FETCH(nvmlDeviceGetMPSComputeRunningProcesses, &lists[MPS]);
        (void)FETCH(nvmlDeviceGetGraphicsRunningProcesses, &lists[GRAPHICS]);
        load_samples samples;
        with_loads =
            with_loads && (lists[COMPUTE].count || lists[GRAPHICS].count) && fetch_loads(gpu, &samples);
        cudev_report_open(report, "processes");
        for (int kind = 0; kind < LISTS; kind++) {
            for (unsigned i = 0; i < lists[kind].count; i++) {
                const nvmlProcessInfo_t *process = &lists[kind].items[i];
                if (is_listed(lists, kind, process->pid))
                    continue;
                cudev_report_open(report, NULL);
                cudev_report_integer(report, "pid", process->pid);
                cudev_report_text(report, "type", kind == GRAPHICS ? "graphics" : "compute");
                if (kind != GRAPHICS && is_listed(&lists[GRAPHICS], 1, process->pid))
                    cudev_report_flag(report, "graphics", true);
                report_reading(report, "memory", process->usedGpuMemory);
                if (with_loads && kind != MPS) /* the server does its clients' work */
                    report_load(&samples, process->pid, report);
                report_identity(process->pid, report);
                cudev_report_close(report);
            }
        }
        cudev_report_close(report);
    }
    for (int kind = 0; kind < LISTS; kind++)
        free(lists[kind].items);
}
