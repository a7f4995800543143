#include "core/probe/links.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* nvml.h's own limit keeps growing (36 by driver 610). */
enum { MOST_NVLINKS = 64 };

static unsigned find_gpu(const probed_gpu *gpus, unsigned count, const nvmlPciInfo_t *info)
{
    char text[CUDEV_PCI_TEXT];
    if (!cudev_probe_location(info, text))
        return count;
    unsigned i = 0;
    while (i < count && strcmp(gpus[i].pci, text) != 0)
        i++;
    return i;
}

/* Counts the GPU's active NVLinks to each other GPU in ends[0..count), and to NVSwitches in ends[count]. */
static void count_nvlinks(probed_gpu *gpu, const probed_gpu *gpus, unsigned count, unsigned char *ends)
{
    for (unsigned link = 0; !gpu->ailment && link < MOST_NVLINKS; link++) {
        unsigned state = 0, type = 0;
        nvmlPciInfo_t far_end;
        if (!ASK(nvmlDeviceGetNvLinkState, link, &state) || state != 1)
            continue;
        bool typed = ASK(nvmlDeviceGetNvLinkRemoteDeviceType, link, &type);
        if (typed && type == NVML_NVLINK_DEVICE_TYPE_SWITCH) {
            ends[count]++;
        } else if (ASK(nvmlDeviceGetNvLinkRemotePciInfo_v2, link, &far_end)) {
            /* A driver too old to tell the type leaves a switch as the likely far end that is no GPU. */
            unsigned other = find_gpu(gpus, count, &far_end);
            if (other < count || !typed)
                ends[other]++;
        }
    }
}

/* A path that cannot be told is taken as the longest. */
static const char *pcie_word(probed_gpu *gpu, const probed_gpu *other)
{
    unsigned level;
    if (gpu->ailment || other->ailment ||
        NVML(nvmlDeviceGetTopologyCommonAncestor, gpu->handle, other->handle, &level) != NVML_SUCCESS)
        return "SYS";
    return level <= NVML_TOPOLOGY_SINGLE       ? "PIX"
           : level <= NVML_TOPOLOGY_MULTIPLE   ? "PXB"
           : level <= NVML_TOPOLOGY_HOSTBRIDGE ? "PHB"
           : level <= NVML_TOPOLOGY_NODE       ? "NODE"
                                               : "SYS";
}

static int weaker(int a, int b)
{
    return a < b ? a : b;
}

void cudev_probe_links(probed_gpu *gpus, unsigned count, cudev_report *report)
{
    size_t width = count + 1;
    unsigned char *ends = calloc(width, width);
    report->out_of_memory |= !ends;
    if (!ends)
        return;
    for (unsigned a = 0; a < count && count > 1; a++)
        count_nvlinks(&gpus[a], gpus, count, ends + a * width);

    cudev_report_open(report, "links");
    for (unsigned a = 0; a < count; a++) {
        cudev_report_open(report, NULL);
        for (unsigned b = 0; b < count; b++) {
            const unsigned char *from_a = ends + a * width, *from_b = ends + b * width;
            int lanes = weaker(from_a[b], from_b[a]) + weaker(from_a[count], from_b[count]);
            char nvlink[16];
            snprintf(nvlink, sizeof nvlink, "NV%d", lanes);
            cudev_report_text(report, NULL, a == b ? "X" : lanes ? nvlink : pcie_word(&gpus[a], &gpus[b]));
        }
        cudev_report_close(report);
    }
    cudev_report_close(report);
    free(ends);
}
