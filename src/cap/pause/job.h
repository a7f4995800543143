/* This process as a member of a job that can be paused. */
#ifndef CUDEV_CAP_PAUSE_JOB_H
#define CUDEV_CAP_PAUSE_JOB_H

#include "cap/account/movement.h"

/* Whether it is in such a job. If not, nothing else in this folder is used. */
extern bool cap_is_movable;
void cap_learn_job(void);

/* NULL until it has joined. They are not mapped in a forked child. */
extern cap_movement *cap_job;
extern cap_member *cap_self;

/* It joins with no memory, and so in whichever place the order asks for. False if there is no room. */
bool cap_join_job(void);

/* False before it has joined, and in a forked child. It takes a system call. */
bool cap_is_member(void);

/* Why an order cannot be carried out: a sentence, or the driver's call that failed. Zero is no problem. */
typedef struct {
    const char *what;
    unsigned result; /* the driver's, or 0 for a sentence */
} cap_problem;

void cap_report(cap_problem problem, unsigned order);
bool cap_has_failed(unsigned order);

/* Whether a pause that is under way must be given up: it has been called off, or its time has run out. */
bool cap_must_give_up(void);

/* Set when the process has begun to exit, after which nothing moves. */
extern atomic_bool cap_is_exiting;

/* Cuts it to fit. Returns the end. */
char *cap_copy_text(char *to, const char *end, const char *text);

#endif
