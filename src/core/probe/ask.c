#include "core/probe/ask.h"

#include <string.h>

bool cudev_probe_location(const nvmlPciInfo_t *info, char text[CUDEV_PCI_TEXT])
{
    cudev_pci location;
    cudev_error ignored;
    if (cudev_pci_parse(info->busId, strnlen(info->busId, sizeof info->busId), &location, &ignored) !=
        CUDEV_OK)
        return false;
    cudev_pci_format(&location, text);
    return true;
}
