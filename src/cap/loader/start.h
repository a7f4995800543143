/* What this process was started with. */
#ifndef CUDEV_CAP_LOADER_START_H
#define CUDEV_CAP_LOADER_START_H

/* CUDEV_CAP, whatever the program has done to its environment since; NULL if it was unset or empty. */
extern const char *cap_account_list;

/* The rest is only for the time before the program runs. */

/* The value of a variable, in place; NULL if there is none. */
char *cap_variable(const char *name);

/* Starts the same program afresh, with `setting` (NAME=VALUE) in its environment. Returns if it cannot. */
void cap_restart(char *setting);

#endif
