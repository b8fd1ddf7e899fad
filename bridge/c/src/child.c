#include "child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clock.h"
#include "error.h"

extern char **environ;

static const double GRACE_SECONDS = 3.0;

/* No other program inherits these ends, and neither takes the place of a closed standard stream. */
static int private_pipe(int ends[2]) {
    int plain[2], cause = 0;
    if (pipe(plain) != 0) return errno;
    for (int at = 0; at < 2; at++) {
        if ((ends[at] = fcntl(plain[at], F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) < 0) cause = errno;
        close(plain[at]);
    }
    return cause;
}

static int spawn(pid_t *pid, const char *program, int input, int output) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int cause = posix_spawn_file_actions_init(&actions);
    if (cause) return cause;
    if (!(cause = posix_spawnattr_init(&attributes))) {
        char *arguments[] = {(char *)program, "--child", NULL};
        sigset_t none;
        sigemptyset(&none);
        posix_spawnattr_setsigmask(&attributes, &none);
        /* In a group of its own, the core leaves Ctrl-C to the application. */
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
        cause = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
        if (!cause) cause = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
        if (!cause) cause = posix_spawnp(pid, program, &actions, &attributes, arguments, environ);
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

static ktune_error *read_line(int output, const char *program, double seconds, char *line, size_t size) {
    double deadline = ktune_seconds() + seconds;
    for (size_t length = 0; length < size;) {
        if (ktune_seconds() > deadline)
            return ktune_fail("connection", "%s did not listen within %g s.", program, seconds);
        if (poll(&(struct pollfd){.fd = output, .events = POLLIN}, 1, 100) <= 0) continue;
        ssize_t got = read(output, line + length, 1);
        if (got < 0 && errno == EINTR) continue;
        if (got <= 0)
            return ktune_fail("connection", "%s ended before it listened. Its standard error says why.", program);
        if (line[length++] == '\n') {
            line[length - 1] = '\0';
            return NULL;
        }
    }
    return ktune_fail("connection", "%s printed no path of a connection file. Is it ktune-bridge?", program);
}

ktune_error *ktune_start_child(ktune_child *child, const char *program, double seconds, char *path, size_t size) {
    int input[2] = {-1, -1}, output[2] = {-1, -1};
    pid_t pid = 0;
    int cause = private_pipe(input);
    if (!cause) cause = private_pipe(output);
    if (!cause) cause = spawn(&pid, program, input[0], output[1]);
    close(input[0]);
    close(output[1]);
    if (cause) {
        close(input[1]);
        close(output[0]);
        return ktune_fail("connection", "Cannot start %s: %s. Install the Python package kernel-tuner-bridge and "
                          "put its programs on PATH, or set KTUNE_BRIDGE to the connection file of a running core.",
                          program, strerror(cause));
    }
    *child = (ktune_child){pid, input[1], output[0]};
    return read_line(child->output, program, seconds, path, size);
}

/* An application that reaps its own children may have been first, which counts as ended too. */
static bool ends_in_time(pid_t pid) {
    for (double deadline = ktune_seconds() + GRACE_SECONDS; ktune_seconds() < deadline; poll(NULL, 0, 5))
        if (waitpid(pid, NULL, WNOHANG) != 0) return true;
    return false;
}

void ktune_stop_child(ktune_child *child) {
    if (child->pid == 0) return;
    close(child->input);
    /* A process that the application forked may still hold the pipe open. */
    if (!ends_in_time(child->pid) && kill(child->pid, SIGTERM) == 0 && !ends_in_time(child->pid)) {
        kill(-child->pid, SIGKILL);
        while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR) continue;
    }
    close(child->output);
    child->pid = 0;
}
