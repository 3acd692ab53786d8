#include "transport/control/helper.h"

#include "transport/control/flight.h"
#include "transport/control/recording.h"
#include "transport/control/resizing.h"
#include "transport/control/triggers.h"

#include <errno.h>
#include <fcntl.h>
#include <lttng/lttng.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The library exports this, and prints its own messages unless it is set. */
extern int lttng_opt_quiet;

/* Comes before the bytes of a request or of a reply. Both ends are one program. */
struct header {
    enum gw_helper_call call;
    int rc;
    struct gw_error err;
    size_t len;
};

static struct {
    const char *group;
    pid_t pid; /* 0 unless it runs. */
    int fd;
} helper;

#define JOIN_GROUP "run as root, or join the group \"tracing\" (\"sudo usermod -aG tracing $USER\", then log in again)"

int gw_lttng_fail(struct gw_error *err, int code)
{
    switch (abs(code)) {
    case LTTNG_ERR_NO_SESSIOND:
        return GW_FAIL(err,
                       "no session daemon answers; install lttng-tools and start one with \"lttng-sessiond "
                       "--daemonize\"%s",
                       geteuid() ? ", or to use root's, " JOIN_GROUP : "");
    case LTTNG_ERR_NEED_ROOT_SESSIOND:
        return GW_FAIL(err, "only root's session daemon can trace the kernel; start it, and " JOIN_GROUP);
    case LTTNG_ERR_EPERM:
        return GW_FAIL(err, "permission denied; " JOIN_GROUP);
    case LTTNG_ERR_KERN_NA:
    case LTTNG_ERR_KERN_VERSION:
        return GW_FAIL(err, "the session daemon has no kernel tracer that it can use; install lttng-modules-dkms and "
                            "this kernel's headers, then restart lttng-sessiond without --no-kernel");
    default:
        return GW_FAIL(err, "%s", lttng_strerror(-abs(code)));
    }
}

/* Neither end takes signals, but a suspension still cuts a transfer short. */
static bool send_all(int fd, const void *bytes, size_t len)
{
    for (size_t at = 0; at < len;) {
        const ssize_t count = send(fd, (const char *)bytes + at, len - at, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR)
            return false;
        at += (size_t)GW_MAX(count, 0);
    }
    return true;
}

static bool receive_all(int fd, void *bytes, size_t len)
{
    for (size_t at = 0; at < len;) {
        const ssize_t count = recv(fd, (char *)bytes + at, len - at, MSG_WAITALL);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        at += (size_t)GW_MAX(count, 0);
    }
    return true;
}

static bool send_message(int fd, const struct header *header, const void *bytes)
{
    return send_all(fd, header, sizeof *header) && send_all(fd, bytes, header->len);
}

static bool receive_message(int fd, struct header *header, struct gw_text *message)
{
    if (!receive_all(fd, header, sizeof *header))
        return false;
    GW_RESERVE(*message, header->len + 1);
    if (!receive_all(fd, message->at, header->len))
        return false;
    message->len = header->len;
    return true;
}

int gw_helper_main(const char *group)
{
    static __typeof__(gw_serve_list) *const servers[] = {
#define X(id, function) function,
        GW_HELPER_CALLS(X)
#undef X
    };
    /* It ends when gapwatch has, and so not by a signal that is sent to both. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    closefrom(STDERR_FILENO + 1);
    prctl(PR_SET_NAME, GW_HELPER_NAME);
    lttng_opt_quiet = 1;
    if (group)
        lttng_set_tracing_group(group);
    struct gw_text request = { 0 }, reply = { 0 };
    for (struct header header; receive_message(STDIN_FILENO, &header, &request);) {
        reply.len = 0;
        header.rc = servers[header.call](request.at, request.len, &reply, &header.err);
        header.len = reply.len;
        if (!send_message(STDIN_FILENO, &header, reply.at))
            break;
    }
    gw_triggers_remove_all();
    gw_flight_abandon();
    gw_resize_settle();
    gw_recording_abandon();
    free(request.at);
    free(reply.at);
    return 0;
}

void gw_helper_set_group(const char *group)
{
    helper.group = group;
}

/* Returns an errno, or 0. The helper must not keep gapwatch's outputs open. */
static int spawn(int fd)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    char *argv[] = { (char *)GW_HELPER_NAME, (char *)helper.group, NULL };
    int fault = posix_spawn_file_actions_adddup2(&files, fd, STDIN_FILENO);
    for (int output = STDOUT_FILENO; !fault && output <= STDERR_FILENO; output++)
        fault = posix_spawn_file_actions_addopen(&files, output, "/dev/null", O_WRONLY, 0);
    if (!fault)
        fault = posix_spawn(&helper.pid, "/proc/self/exe", &files, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return fault;
}

static int start(struct gw_error *err)
{
    int ends[2], fault;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        fault = errno;
    } else {
        fault = spawn(ends[1]);
        close(ends[1]);
        helper.fd = ends[0];
        if (!fault)
            return 0;
        close(ends[0]);
    }
    helper.pid = 0;
    return GW_FAIL(err, "cannot start a process to talk to the session daemon: %s", strerror(fault));
}

int gw_helper_call(enum gw_helper_call call, const void *request, size_t len, struct gw_text *reply,
                   struct gw_error *err)
{
    if (!helper.pid && start(err) < 0)
        return -1;
    struct header header = { .call = call, .len = len };
    struct gw_text unwanted = { 0 };
    const bool is_answered =
        send_message(helper.fd, &header, request) && receive_message(helper.fd, &header, reply ? reply : &unwanted);
    free(unwanted.at);
    if (is_answered)
        return header.rc < 0 ? GW_FAIL(err, "%s", header.err.text) : 0;
    gw_helper_end();
    return GW_FAIL(err, GW_HELPER_NAME ", the process that talks to the session daemon, has ended");
}

int gw_helper_ask(enum gw_helper_call call, const void *request, size_t len, void *answer, size_t answer_len,
                  struct gw_error *err)
{
    struct gw_text reply = { 0 };
    const int rc = gw_helper_call(call, request, len, &reply, err);
    if (reply.len)
        memcpy(answer, reply.at, answer_len);
    free(reply.at);
    return rc;
}

void gw_helper_end(void)
{
    if (!helper.pid)
        return;
    close(helper.fd);
    waitpid(helper.pid, NULL, 0);
    helper.pid = 0;
}
