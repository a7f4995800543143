/* Tells a forked child from the process that made an object, without a system call. */
#ifndef CUDEV_BASE_FORKS_H
#define CUDEV_BASE_FORKS_H

/* A number that differs in every child forked after cudev was loaded. Never 0. */
unsigned cudev_fork_generation(void);

#endif
