/* Floating-point traps, which a host may have turned on. To cudev a NaN or an overflow is an answer, so its
 * arithmetic runs between these two calls. They nest, and do nothing on a thread that has no trap on.
 *
 * The compiler may move arithmetic across them, unless it goes through memory or another file's function. */
#ifndef CUDEV_BASE_TRAPS_H
#define CUDEV_BASE_TRAPS_H

void cudev_traps_suspend(void);

/* Also puts the exception flags back as they were. */
void cudev_traps_resume(void);

#endif
