/* cudev-shim: the small process above each keeper and each dispatcher, which starts that helper again if it
 * dies. For a job it also holds the lease and copies the log; and of a submitted one it is the parent, the
 * one process whose death loses the exit status. So it decides nothing, and allocates nothing once the job
 * runs.
 *
 *   usage: cudev-shim start|hold|dispatch LUA CODE [BELL]
 *
 * `start` starts the job that SPEC describes, and `hold` serves one that runs already. The helper is LUA -e
 * CODE, with this process's descriptors. lua/cudev/jobs/shim.lua is the other side of all this. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/spawn.h"
#include "core/ledger/record.h"
#include "shim/log.h"

enum { JOB_FILE = 3, LOG, PIPE, ORDERS, SPEC, LOCK, LEASE = 10, DURABLE_LEASE };
enum { NOTES_ROOM = 256, MOST_FAILURES = 10 };

/* A job that is over within the first of these needs no keeper. A dispatcher that has been stopped is passed
 * over by other users before it is continued. */
static const double KEEPER_DELAY = 0.025, RESTART_PAUSE = 0.5, DISPATCHER_STOP = 15, NEVER = 1e18;
/* A shutdown reaches processes one by one, and a dispatcher that it has not reached must find no GPU free. */
static const double SHUTDOWN_SECONDS = 2;

typedef struct {
    char **arguments;
    bool is_parent, is_for_dispatcher;
    cudev_log log;

    pid_t job;
    int error;  /* why it could not be started */
    int status; /* negative for a signal */
    double ended;
    bool is_released;

    pid_t helper;
    double helper_started, helper_due; /* when it is to be started, or continued */
    int failures;
    double shut_down_at; /* 0 until it gets SIGTERM */
} shim;

static double now(void)
{
    return cudev_now(CLOCK_MONOTONIC);
}

/* The room is there already, so this works on a full disk. */
static void write_notes(const shim *self)
{
    char notes[NOTES_ROOM];
    if (!self->is_parent)
        return;
    int length = snprintf(notes, sizeof notes,
                          "{\"parent\":%d,\"pid\":%d,\"error\":\"%s\",\"status\":%d,\"ended\":%.6f,"
                          "\"lost\":%lld,\"is_released\":%s}",
                          getpid(), self->job, self->error ? strerror(self->error) : "", self->status,
                          self->ended, self->log.lost, self->is_released ? "true" : "false");
    (void)!pwrite(JOB_FILE, notes, (size_t)length, 0);
}

static void note_end(shim *self, int status)
{
    self->status = status;
    self->ended = cudev_now(CLOCK_MONOTONIC);
    cudev_log_drain(&self->log);
    write_notes(self);
    if (self->helper)
        kill(self->helper, SIGCHLD);
}

/* SPEC has strings that each end in a zero byte: the folder, the umask, the number of words, those words, and
 * the environment. */
static char **read_spec(void)
{
    struct stat file;
    char *text = fstat(SPEC, &file) ? MAP_FAILED : mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, SPEC, 0);
    char **strings = text == MAP_FAILED ? NULL : calloc((size_t)file.st_size + 2, sizeof *strings);
    if (!strings)
        _exit(EX_OSERR);
    size_t count = 0;
    for (char *at = text; at < text + file.st_size; at += strlen(at) + 1) {
        if (count >= 3 && count == 3 + strtoul(strings[2], NULL, 10))
            count++; /* the words end with NULL */
        strings[count++] = at;
    }
    if (count < 4)
        _exit(EX_USAGE);
    close(SPEC);
    return strings;
}

static void start_job(shim *self)
{
    char **spec = read_spec(), **own_environment = environ;
    int ends[2];
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 || pipe(ends) != 0)
        _exit(EX_OSERR);
    int output = fcntl(ends[1], F_DUPFD, CUDEV_MOST_DESCRIPTORS);
    close(ends[1]);
    if (ends[0] != PIPE && (dup2(ends[0], PIPE) < 0 || close(ends[0]) != 0))
        _exit(EX_OSERR);
    fcntl(PIPE, F_SETFL, O_NONBLOCK);

    /* A shell's redirections would close the descriptors up to 9. */
    cudev_program job = {
        .kind = CUDEV_SESSION,
        .path = spec[3],
        .words = spec + 3,
        .environment = spec + 4 + strtoul(spec[2], NULL, 10),
        .descriptors = {-1, output, output, -1, -1, -1, -1, -1, -1, -1, LEASE, DURABLE_LEASE},
        .descriptor_count = CUDEV_MOST_DESCRIPTORS};
    write_notes(self); /* from here on, it may have run */
    mode_t own_umask = umask((mode_t)strtoul(spec[1], NULL, 10));
    environ = (char **)job.environment; /* for its PATH */
    self->job = chdir(spec[0]) == 0 ? cudev_spawn(&job) : -1;
    self->error = self->job < 0 ? errno : 0;
    environ = own_environment;
    umask(own_umask);
    close(output);
    free(spec);
    if (self->error) {
        self->job = 0;
        note_end(self, self->error == ENOENT ? 127 : 126);
        return;
    }
    char start[NOTES_ROOM];
    int length = snprintf(start, sizeof start, CUDEV_RECORD_LEASE_START, self->job, getpid());
    (void)!pwrite(LEASE, start, (size_t)length, 0);
    write_notes(self);
}

static void release(shim *self)
{
    cudev_log_drain(&self->log);
    while (self->shut_down_at && !self->is_for_dispatcher && now() < self->shut_down_at + SHUTDOWN_SECONDS)
        poll(NULL, 0, 50);
    close(LEASE);
    close(DURABLE_LEASE);
    close(ORDERS);
    self->is_released = true;
    write_notes(self);
}

static void start_helper(shim *self)
{
    char *words[] = {self->is_for_dispatcher ? "cudev-dispatcher" : "cudev-keeper", "-e", self->arguments[3],
                     NULL};
    cudev_program helper = {.kind = CUDEV_HELPER,
                            .path = self->arguments[2],
                            .words = words,
                            .environment = environ,
                            .descriptor_count = CUDEV_MOST_DESCRIPTORS};
    for (int fd = 0; fd < CUDEV_MOST_DESCRIPTORS; fd++)
        helper.descriptors[fd] = fcntl(fd, F_GETFD) < 0 ? -1 : fd;
    self->helper_started = now();
    self->helper = cudev_spawn(&helper);
    self->helper_due = NEVER;
    if (self->helper < 0) {
        self->helper = 0;
        if (errno != ENOENT)
            self->helper_due = self->helper_started + RESTART_PAUSE;
    }
}

/* One that has finished exits with 0, and one that wants a fresh start with EX_TEMPFAIL. */
static void helper_changed(shim *self, int status)
{
    if (WIFSTOPPED(status)) {
        self->helper_due = now() + (self->is_for_dispatcher ? DISPATCHER_STOP : 0);
        return;
    }
    bool has_failed = WIFEXITED(status) && WEXITSTATUS(status) != EX_TEMPFAIL;
    self->helper = 0;
    self->helper_due = NEVER;
    self->failures = has_failed && now() < self->helper_started + 60 ? self->failures + 1 : 0;
    if (status == 0)
        release(self);
    else if (!self->shut_down_at && self->failures < MOST_FAILURES)
        self->helper_due = self->helper_started + RESTART_PAUSE;
}

/* Returns whether any child is left. */
static bool reap(shim *self)
{
    int status;
    pid_t child;
    while ((child = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
        if (child == self->helper)
            helper_changed(self, status);
        else if (child == self->job && !self->ended && !WIFSTOPPED(status))
            note_end(self, WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
    }
    return child == 0;
}

/* With no keeper and no process left, a dispatcher can record the job. One that was ended by a signal gets a
 * keeper all the same, since that may be the start of a shutdown. */
static void finish_alone(shim *self)
{
    if (self->status < 0 && self->helper_due < NEVER)
        return;
    release(self);
    int bell = open(self->arguments[4], O_WRONLY | O_NONBLOCK);
    if (bell < 0)
        return;
    close(LOCK);
    if (write(bell, "\n", 1) > 0 || errno == EAGAIN)
        self->helper_due = NEVER;
    close(bell);
}

static void take_signal(shim *self, int signals)
{
    struct signalfd_siginfo signal;
    if (read(signals, &signal, sizeof signal) != sizeof signal)
        return;
    bool is_helpers = self->helper && (pid_t)signal.ssi_pid == self->helper;
    if (signal.ssi_signo == SIGTERM) {
        self->shut_down_at = now();
        if (self->helper) /* it may be too new for the sender to have seen it */
            kill(self->helper, SIGTERM);
        else
            self->helper_due = NEVER;
    } else if (signal.ssi_signo == SIGUSR1 && is_helpers) {
        release(self);
        kill(self->helper, SIGCHLD);
    } else if (signal.ssi_signo == SIGUSR2 && is_helpers) {
        close(LOG);
    }
}

/* The timer's SIGCONT ends any stop of this process within a second. */
static int catch_signals(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0)
        timer_settime(timer, 0, &(struct itimerspec){.it_interval = {1, 0}, .it_value = {1, 0}}, NULL);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    int first = signalfd(-1, &all, SFD_NONBLOCK), signals = fcntl(first, F_DUPFD, CUDEV_MOST_DESCRIPTORS);
    if (signals < 0)
        _exit(EX_OSERR);
    close(first);
    return signals;
}

static void serve(shim *self, int signals)
{
    for (bool is_slow = false;;) {
        bool has_children = reap(self);
        if (self->is_parent && !has_children && !self->is_released)
            finish_alone(self);
        if (self->helper_due <= now() && self->helper) {
            self->helper_due = NEVER;
            kill(self->helper, SIGCONT);
        } else if (self->helper_due <= now()) {
            start_helper(self);
        }
        bool holds_job = self->is_parent && !self->is_released;
        if (!self->helper && self->helper_due == NEVER && !holds_job && self->log.pipe < 0)
            return;

        /* To be woken for each line that it prints would slow a job. */
        struct pollfd watched[] = {{signals, POLLIN, 0}, {is_slow ? -1 : self->log.pipe, POLLIN, 0}};
        double seconds = is_slow ? 0 : self->helper_due - now();
        poll(watched, 2, seconds > 60 ? -1 : 1 + (int)(seconds > 0 ? seconds * 1e3 : 0));
        if (watched[0].revents)
            take_signal(self, signals);
        is_slow = watched[1].revents && self->log.pipe >= 0 && cudev_log_copy(&self->log);
    }
}

int main(int count, char **arguments)
{
    if (count < 4 || (!strcmp(arguments[1], "start") && count < 5))
        return EX_USAGE;
    shim self = {.arguments = arguments,
                 .is_parent = !strcmp(arguments[1], "start"),
                 .is_for_dispatcher = !strcmp(arguments[1], "dispatch"),
                 .log = {.pipe = PIPE, .file = LOG}};
    prctl(PR_SET_NAME, "cudev-shim");
    int signals = catch_signals();
    if (self.is_parent) {
        start_job(&self);
        self.helper_due = now() + KEEPER_DELAY;
    } else if (fcntl(PIPE, F_GETFD) < 0) {
        self.log.pipe = -1;
    }
    (void)!chdir("/");
    serve(&self, signals);
    return 0;
}
