#include "base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* This process may have threads, so the child makes only system calls. It writes the errno of one that fails
 * to a pipe, which a successful exec closes. */
static _Noreturn void fail(int report)
{
    int cause = errno;
    _exit(write(report, &cause, sizeof cause) < 0 ? 126 : 127);
}

/* Returns the pipe's new number. All are first moved out of the way, since one may be another's target. */
static int arrange_descriptors(const cudev_program *program, int report)
{
    int count = program->descriptor_count, moved[CUDEV_MOST_DESCRIPTORS];
    int moved_report = fcntl(report, F_DUPFD, count + 1);
    if (moved_report < 0)
        fail(report);
    for (int i = 0; i < count; i++) {
        moved[i] = fcntl(program->descriptors[i], F_DUPFD, count + 1);
        if (moved[i] < 0 && errno != EBADF)
            fail(moved_report);
    }
    int nothing = fcntl(open("/dev/null", O_RDWR), F_DUPFD, count + 1);
    for (int i = 0; i < count; i++) {
        if (moved[i] < 0 && i > STDERR_FILENO)
            close(i);
        else if (dup2(moved[i] < 0 ? nothing : moved[i], i) < 0)
            fail(moved_report);
    }
    if (dup3(moved_report, count, O_CLOEXEC) < 0 || syscall(SYS_close_range, count + 1, ~0U, 0) != 0)
        fail(moved_report);
    return count;
}

static _Noreturn void become(const cudev_program *program, int report)
{
    if (program->kind == CUDEV_DAEMON) {
        pid_t grandchild = fork();
        if (grandchild < 0)
            fail(report);
        if (grandchild > 0)
            _exit(0);
    }
    if (program->kind == CUDEV_SESSION || program->kind == CUDEV_DAEMON)
        setsid();
    report = arrange_descriptors(program, report);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    if (program->kind == CUDEV_CHILD || program->kind == CUDEV_SESSION)
        sigprocmask(SIG_SETMASK, &none, NULL);
    execvpe(program->path, program->words, program->environment);
    fail(report);
}

pid_t cudev_spawn(const cudev_program *program)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return -1;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = fork();
    if (child == 0)
        become(program, report[1]);
    int cause = child < 0 ? errno : 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    close(report[1]);
    if (child > 0)
        (void)TEMP_FAILURE_RETRY(read(report[0], &cause, sizeof cause));
    close(report[0]);
    if (child > 0 && (cause || program->kind == CUDEV_DAEMON))
        (void)TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    errno = cause;
    if (cause)
        return -1;
    return program->kind == CUDEV_DAEMON ? 0 : child;
}
