#include "core/probe/probe.h"

#include <stdlib.h>

#include "core/probe/gpu.h"
#include "core/probe/health.h"
#include "core/probe/links.h"

enum { MOST_GPUS = 1024 };

typedef struct {
    cudev_readings wanted;
    unsigned index; /* of the GPU whose health is asked for */
    cudev_report report;
    cudev_status status;
    cudev_error error;
} probe;

static void report_versions(cudev_report *report)
{
    char driver[80];
    int cuda;
    if (NVML(nvmlSystemGetDriverVersion, driver, sizeof driver) == NVML_SUCCESS)
        cudev_report_text(report, "driver_version", driver);
    if (NVML(nvmlSystemGetCudaDriverVersion_v2, &cuda) == NVML_SUCCESS ||
        NVML(nvmlSystemGetCudaDriverVersion, &cuda) == NVML_SUCCESS)
        cudev_report_integer(report, "cuda_driver_version", cuda);
}

static cudev_status read_machine(cudev_readings wanted, cudev_report *report, cudev_error *err)
{
    unsigned count, ours = 0;
    CUDEV_TRY(cudev_nvml_start(err));
    nvmlReturn_t result = NVML(nvmlDeviceGetCount_v2, &count);
    if (result != NVML_SUCCESS || count > MOST_GPUS)
        return cudev_error_set(err, CUDEV_UNSUPPORTED, "NVML cannot count the GPUs: %s",
                               cudev_nvml_text(result));
    probed_gpu *gpus = calloc(count + 1, sizeof *gpus);
    if (!gpus)
        return cudev_error_no_host_memory(err);

    if (wanted.versions)
        report_versions(report);
    cudev_report_open(report, "gpus");
    for (unsigned index = 0; index < count; index++) {
        if (wanted.only >= 0 && index != (unsigned)wanted.only)
            continue;
        probed_gpu *gpu = &gpus[ours];
        gpu->ailment = NVML(nvmlDeviceGetHandleByIndex_v2, index, &gpu->handle);
        /* A GPU that a cgroup or its file's permissions keep from us is not ours, and CUDA skips it too. */
        if (gpu->ailment == NVML_ERROR_NO_PERMISSION || gpu->ailment == NVML_ERROR_OPERATING_SYSTEM)
            continue;
        if (cudev_probe_gpu(gpu, index, wanted, report))
            ours++;
    }
    cudev_report_close(report);
    if (wanted.links)
        cudev_probe_links(gpus, ours, report);
    free(gpus);
    return report->out_of_memory ? cudev_error_no_host_memory(err) : CUDEV_OK;
}

static cudev_status read_health(unsigned index, cudev_report *report, cudev_error *err)
{
    probed_gpu gpu = {0};
    CUDEV_TRY(cudev_nvml_start(err));
    gpu.ailment = NVML(nvmlDeviceGetHandleByIndex_v2, index, &gpu.handle);
    if (!gpu.ailment)
        cudev_probe_gpu_health(&gpu, report);
    if (gpu.ailment)
        cudev_report_text(report, "error", cudev_nvml_text(gpu.ailment));
    return report->out_of_memory ? cudev_error_no_host_memory(err) : CUDEV_OK;
}

static void run_health(void *data)
{
    probe *job = data;
    job->status = read_health(job->index, &job->report, &job->error);
}

static void run_machine(void *data)
{
    probe *job = data;
    job->status = read_machine(job->wanted, &job->report, &job->error);
}

static void discard(void *data)
{
    cudev_report_free(&((probe *)data)->report);
    free(data);
}

static cudev_status ask(void (*run)(void *), probe question, double timeout, cudev_report *out,
                        cudev_error *err)
{
    probe *job = calloc(1, sizeof *job);
    if (!job)
        return cudev_error_no_host_memory(err);
    *job = question;
    cudev_status status = cudev_deadline_run((cudev_job){run, discard, job}, timeout, err);
    if (status == CUDEV_TIMEOUT)
        return status;
    if (status == CUDEV_OK) {
        status = job->status;
        *err = job->error;
    }
    if (status == CUDEV_OK) {
        *out = job->report;
        job->report = (cudev_report){0};
    }
    discard(job);
    return status;
}

cudev_status cudev_probe(cudev_readings wanted, double timeout, cudev_report *out, cudev_error *err)
{
    return ask(run_machine, (probe){.wanted = wanted}, timeout, out, err);
}

cudev_status cudev_probe_health(unsigned index, double timeout, cudev_report *out, cudev_error *err)
{
    return ask(run_health, (probe){.index = index}, timeout, out, err);
}
