#include "monitor/session/own_relay.h"

#include "core/alloc.h"
#include "core/file.h"
#include "monitor/session/trace_folder.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define NOT_FOUND 127
#define END_PATIENCE_MS 5000

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){ AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
}

/* On loopback the answer is immediate. */
static bool is_listening(uint16_t port)
{
    const struct sockaddr_in address = loopback(port);
    struct pollfd probe = { socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), POLLOUT };
    if (probe.fd < 0)
        return false;
    const bool is_under_way =
        connect(probe.fd, (const struct sockaddr *)&address, sizeof address) == 0 || errno == EINPROGRESS;
    const bool has_answered = is_under_way && poll(&probe, 1, 50) == 1 && probe.revents == POLLOUT;
    close(probe.fd);
    return has_answered;
}

/* It is out of reach of the terminal's Ctrl-C, so that its last packets can be read, and it dies with gapwatch. */
static void become_relay(char *const *argv, const char *log, pid_t parent)
{
    const int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    const int output = open(log, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (input < 0 || output < 0 || prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent)
        _exit(1);
    setsid();
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execvp(argv[0], argv);
    _exit(NOT_FOUND);
}

static int spawn(struct gw_own_relay *relay, const char *output, struct gw_error *err)
{
    static const char *const names[] = { "control", "data", "live" };
    char *argv[GW_PORT_COUNT + 3] = { gw_strdup("lttng-relayd"), gw_format("--output=%s", output) };
    for (size_t i = 0; i < GW_PORT_COUNT; i++)
        argv[2 + i] = gw_format("--%s-port=tcp://127.0.0.1:%u", names[i], relay->ports[i]);
    char *log = gw_format("%s/log", relay->folder);
    const pid_t parent = getpid(), pid = fork();
    if (pid == 0)
        become_relay(argv, log, parent);
    const int rc = pid < 0 ? GW_FAIL(err, "cannot start lttng-relayd: %s", strerror(errno)) : 0;
    relay->pid = GW_MAX(pid, 0);
    free(log);
    for (size_t i = 0; i < GW_COUNT(argv); i++)
        free(argv[i]);
    return rc;
}

int gw_own_relay_start(struct gw_own_relay *relay, const uint16_t ports[GW_PORT_COUNT], const char *trace_dir,
                       const char *session, struct gw_error *err)
{
    memcpy(relay->ports, ports, sizeof relay->ports);
    /* Only a relay of our own can be told where to write. */
    if (is_listening(ports[GW_PORT_LIVE]))
        return trace_dir
                   ? GW_FAIL(err, "--trace-dir needs a relay of its own, and port %u is taken", ports[GW_PORT_LIVE])
                   : 0;
    if (!(relay->folder = gw_trace_folder_make(NULL, session, err)))
        return -1;
    relay->output = trace_dir ? gw_trace_folder_make(trace_dir, session, err) : gw_format("%s/traces", relay->folder);
    return relay->output ? spawn(relay, relay->output, err) : -1;
}

static int explain_end(const struct gw_own_relay *relay, int status, struct gw_error *err)
{
    if (WIFEXITED(status) && WEXITSTATUS(status) == NOT_FOUND)
        return GW_FAIL(err, "cannot run lttng-relayd; install lttng-tools");
    char *path = gw_format("%s/log", relay->folder);
    char *log = gw_file_load(path, 1 << 20, &(size_t){ 0 }, &(struct gw_error){ 0 });
    const char *said = log && log[0] ? log : "it gave no reason";
    gw_error_add(err, "lttng-relayd has ended: %.*s", (int)strcspn(said, "\n"), said);
    free(log);
    free(path);
    return -1;
}

int gw_own_relay_poll(struct gw_own_relay *relay, struct gw_error *err)
{
    int status;
    if (relay->pid && waitpid(relay->pid, &status, WNOHANG) == relay->pid) {
        relay->pid = 0;
        return explain_end(relay, status, err);
    }
    for (size_t i = 0; !relay->is_ready && i < GW_PORT_COUNT; i++)
        if (!is_listening(relay->ports[i]))
            return 0;
    relay->is_ready = true;
    return 1;
}

void gw_own_relay_end(struct gw_own_relay *relay)
{
    if (relay->pid) {
        kill(relay->pid, SIGTERM);
        for (unsigned waited_ms = 0; waitpid(relay->pid, NULL, WNOHANG) == 0; waited_ms += 10) {
            if (waited_ms >= END_PATIENCE_MS)
                kill(relay->pid, SIGKILL);
            poll(NULL, 0, 10);
        }
    }
    if (relay->folder)
        gw_folder_remove(relay->folder);
    free(relay->folder);
    free(relay->output);
    *relay = (struct gw_own_relay){ 0 };
}
