/* Stubs, which take a call through the gate whatever its arguments are. */
#ifndef CUDEV_CAP_PAUSE_STUBS_H
#define CUDEV_CAP_PAUSE_STUBS_H

#include <stdbool.h>

/* What the program is to call in place of that function. */
void *cap_stub_for(const char *name, void *function, bool is_hooked);

bool cap_is_stub(const void *function);

#endif
