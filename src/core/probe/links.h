/* The matrix of links between GPUs, in the words of `nvidia-smi topo -m`. */
#ifndef CUDEV_CORE_PROBE_LINKS_H
#define CUDEV_CORE_PROBE_LINKS_H

#include "core/probe/ask.h"

void cudev_probe_links(probed_gpu *gpus, unsigned count, cudev_report *report);

#endif
