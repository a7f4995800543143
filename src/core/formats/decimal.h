/* The commonest spellings of numbers, read several times as fast as strtod and strtoll read them; those two
 * would be half of the time that a large matrix takes to load. False leaves the word to them. */
#ifndef CUDEV_CORE_FORMATS_DECIMAL_H
#define CUDEV_CORE_FORMATS_DECIMAL_H

#include <stdbool.h>
#include <stdint.h>

bool cudev_decimal_integer(const char *word, int64_t *value);

/* The value is the one that strtod gives. */
bool cudev_decimal_real(const char *word, double *value);

#endif
