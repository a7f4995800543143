/* PCI locations, in every spelling that Linux tools use. docs/api.md lists them. */
#ifndef CUDEV_CORE_PROBE_PCI_H
#define CUDEV_CORE_PROBE_PCI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { CUDEV_PCI_DOMAIN, CUDEV_PCI_BUS, CUDEV_PCI_DEVICE, CUDEV_PCI_FUNCTION, CUDEV_PCI_FIELDS };
enum { CUDEV_PCI_ABSENT = -1, CUDEV_PCI_TEXT = 32 };

/* The domain and the function may be absent. */
typedef struct {
    int64_t field[CUDEV_PCI_FIELDS];
} cudev_pci;

cudev_status cudev_pci_parse(const char *text, size_t length, cudev_pci *out, cudev_error *err);

/* Lower-case dddd:bb:dd.f without the absent parts. */
void cudev_pci_format(const cudev_pci *location, char text[CUDEV_PCI_TEXT]);

/* Field by field; an absent one comes first. */
int cudev_pci_compare(const cudev_pci *a, const cudev_pci *b);

/* An absent field fits anything. */
bool cudev_pci_matches(const cudev_pci *a, const cudev_pci *b);

#endif
