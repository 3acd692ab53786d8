#include "transport/control/consumers.h"

#include "core/alloc.h"
#include "core/file.h"

#include <glob.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define ROOT_FOLDER "/var/run/lttng"
#define FILE_BYTES_MAX 4096
#define NICE_MIN (-20)

/* Empty if it cannot be read. The caller frees it. */
static char *load(const char *folder, const char *name)
{
    char *path = gw_format("%s/%s", folder, name);
    char *text = gw_file_load(path, FILE_BYTES_MAX, &(size_t){ 0 }, &(struct gw_error){ 0 });
    free(path);
    return text ? text : gw_strdup("");
}

static long daemon_in(const char *folder)
{
    char *text = load(folder, "lttng-sessiond.pid");
    const long pid = strtol(text, NULL, 10);
    free(text);
    return pid;
}

/* lttng-ctl prefers root's, where it may use that. */
static long find_daemon(void)
{
    const char *home = getenv(getenv("LTTNG_HOME") ? "LTTNG_HOME" : "HOME");
    if (!home || access(ROOT_FOLDER "/client-lttng-sessiond", W_OK) == 0 || geteuid() == 0)
        return daemon_in(ROOT_FOLDER);
    char *folder = gw_format("%s/.lttng", home);
    const long pid = daemon_in(folder);
    free(folder);
    return pid;
}

static void each_thread(long pid, void (*visit)(struct gw_consumers *consumers, const char *folder),
                        struct gw_consumers *consumers)
{
    char *pattern = gw_format("/proc/%ld/task/*", pid);
    glob_t found = { 0 };
    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        visit(consumers, found.gl_pathv[i]);
    globfree(&found);
    free(pattern);
}

static void add_thread(struct gw_consumers *consumers, const char *folder)
{
    char *status = load(folder, "stat"), *times = load(folder, "schedstat"), *rest;
    const char *state = strstr(status, "(lttng-consumerd) ");
    if (state) {
        const pid_t tid = (pid_t)strtol(status, NULL, 10);
        const int policy = sched_getscheduler(tid);
        consumers->is_paused |= strchr("Tt", strchr(state, ' ')[1]) != NULL;
        consumers->can_be_raised |=
            getpriority(PRIO_PROCESS, (id_t)tid) > NICE_MIN && policy != SCHED_FIFO && policy != SCHED_RR;
        consumers->ran_ns += strtoull(times, &rest, 10);
        consumers->waited_ns += strtoull(rest, NULL, 10);
    }
    free(status);
    free(times);
}

static void add_children(struct gw_consumers *consumers, const char *folder)
{
    char *children = load(folder, "children"), *rest = children;
    for (long pid; (pid = strtol(rest, &rest, 10)) > 0;)
        each_thread(pid, add_thread, consumers);
    free(children);
}

struct gw_consumers gw_consumers_read(void)
{
    struct gw_consumers consumers = { 0 };
    each_thread(find_daemon(), add_children, &consumers);
    return consumers;
}
