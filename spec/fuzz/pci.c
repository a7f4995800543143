/* A PCI location is within its limits, and its canonical spelling reads back as the same location. */
#include "core/probe/pci.h"

#include "spec/fuzz/fuzz.h"

static bool within(int64_t value, int64_t low, int64_t high)
{
    return value >= low && value <= high;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cudev_pci location, again;
    cudev_error err = {0};
    if (is_refused(cudev_pci_parse((const char *)data, size, &location, &err), &err))
        return 0;
    assert(within(location.field[CUDEV_PCI_DOMAIN], CUDEV_PCI_ABSENT, UINT32_MAX));
    assert(within(location.field[CUDEV_PCI_BUS], 0, 255));
    assert(within(location.field[CUDEV_PCI_DEVICE], 0, 31));
    assert(within(location.field[CUDEV_PCI_FUNCTION], CUDEV_PCI_ABSENT, 7));

    char text[CUDEV_PCI_TEXT];
    cudev_pci_format(&location, text);
    assert(cudev_pci_parse(text, strlen(text), &again, &err) == CUDEV_OK);
    assert(cudev_pci_compare(&location, &again) == 0 && cudev_pci_matches(&location, &again));
    return 0;
}
