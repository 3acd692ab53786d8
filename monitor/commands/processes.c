#include "monitor/commands/processes.h"

#include "core/clock.h"
#include "transport/folder/scanner.h"
#include "transport/status.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#define PROCESSES "ust/pid"
#define DATE_PATTERN "-[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]-[0-9][0-9][0-9][0-9][0-9][0-9]"
#define SEARCH_PERIOD_MS 2000
#define ATTACH_DELAY_S 5 /* The most that a new session may have run before it is attached to. */
#define WORK_NS_PER_TICK (50 * GW_NS_PER_MS)

struct gw_processes {
    struct gw_source *source;
    char *root; /* The relay's folder, or NULL. */
    bool from_now, is_root_given;
    bool is_out_of_reach; /* Some process has been left to the relay, so all are. */
    int64_t opened_s;
    uint64_t next_search_ms;
    struct gw_scanner *scanner; /* NULL until there is a process to read. */
};

/* Where a relay that `lttng create --live` has started writes. */
static char *default_root(void)
{
    const char *home = getenv("LTTNG_HOME") ? getenv("LTTNG_HOME") : getenv("HOME");
    return home ? gw_format("%s/lttng-traces", home) : NULL;
}

struct gw_processes *gw_processes_new(struct gw_source *source, const struct gw_options *options)
{
    struct gw_processes *processes = GW_NEW(struct gw_processes);
    const char *relay_dir = options->store.relay_dir;
    *processes = (struct gw_processes){ .source = source,
                                        .root = relay_dir ? gw_strdup(relay_dir) : default_root(),
                                        .is_root_given = relay_dir,
                                        .from_now = options->from_now,
                                        .opened_s = gw_wall_clock_ns() / GW_NS_PER_S };
    return processes;
}

static void *on_found(void *ctx, const char *source, const char *uuid)
{
    (void)source, (void)uuid;
    return ((struct gw_processes *)ctx)->source;
}

static struct gw_trace *open_trace(void *owner, const void *position, size_t len)
{
    return gw_source_resume_trace(owner, position, len);
}

static void close_trace(void *owner, struct gw_trace *trace)
{
    gw_source_close_trace(owner, trace);
}

static void ignore_gone(void *owner)
{
    (void)owner;
}

static void ignore_notice(void *ctx, enum gw_scanner_notice notice, const char *folder)
{
    (void)ctx, (void)notice, (void)folder;
}

static void on_error(void *ctx, const struct gw_error *err)
{
    gw_source_fail(((struct gw_processes *)ctx)->source, err);
}

static void follow(struct gw_processes *processes, const char *folder, bool from_now)
{
    if (access(folder, R_OK | X_OK) < 0)
        return;
    gw_say("%s has per-process buffers, which are read from \"%s\"", processes->source->name, folder);
    processes->scanner =
        gw_scanner_new(&(struct gw_scanner_opts){ .from_now = from_now,
                                                  .ctx = processes,
                                                  .on_found = on_found,
                                                  .open_trace = open_trace,
                                                  .close_trace = close_trace,
                                                  .on_gone = ignore_gone,
                                                  .on_notice = ignore_notice,
                                                  .on_error = on_error,
                                                  .flush_ns = processes->source->live->timer_us * INT64_C(1000) },
                       folder);
}

/* The relay writes to HOST/SESSION-DATE-TIME. Returns the folder of processes in the newest, or NULL. */
static char *find_newest(const struct gw_processes *processes)
{
    const char *name = processes->source->name, *session = strrchr(name, '/');
    char *host =
        session && !strstr(name, "..") ? gw_format("%s/%.*s", processes->root, (int)(session - name), name) : NULL;
    DIR *dir = host ? opendir(host) : NULL;
    char newest[NAME_MAX + 1] = "";
    const size_t len = session ? strlen(session) - 1 : 0;
    for (const struct dirent *entry; dir && (entry = readdir(dir));)
        if (strncmp(entry->d_name, session + 1, len) == 0 && fnmatch(DATE_PATTERN, entry->d_name + len, 0) == 0 &&
            strcmp(entry->d_name, newest) > 0)
            memcpy(newest, entry->d_name, strlen(entry->d_name) + 1);
    if (dir)
        closedir(dir);
    char *folder = newest[0] ? gw_format("%s/%s/" PROCESSES, host, newest) : NULL;
    free(host);
    return folder;
}

bool gw_processes_take(struct gw_processes *processes, const char *path)
{
    if (processes->scanner || processes->is_out_of_reach)
        return processes->scanner != NULL;
    /* A process's folder is named after its id and its time, so finding it there settles which session that is. */
    char *folder = processes->root ? find_newest(processes) : NULL;
    char *own = folder ? gw_format("%s%s", folder, strstr(path, PROCESSES) + strlen(PROCESSES)) : NULL;
    if (own && access(own, F_OK) == 0)
        follow(processes, folder, processes->from_now);
    free(own);
    free(folder);
    processes->is_out_of_reach = !processes->scanner;
    if (processes->is_out_of_reach) {
        gw_doubts_note(&processes->source->tally.summary.doubts, GW_DOUBT_PROCESSES_UNREAD);
        char *remedy =
            processes->is_root_given
                ? gw_format("\"%s\" has no readable folder of this session, so check --relay-dir", processes->root)
                : gw_strdup("pass --relay-dir");
        gw_say("%s has per-process buffers, and a relay before LTTng 2.14 withholds what a process records just before "
               "it exits, so the verdict cannot be clean; %s, or use per-user buffers",
               processes->source->name, remedy);
        free(remedy);
    }
    return !processes->is_out_of_reach;
}

/* For processes that the relay never lists. A folder that has not changed since may be an earlier session's. */
static void search(struct gw_processes *processes)
{
    if (processes->scanner || processes->is_out_of_reach || !processes->root)
        return;
    char *folder = find_newest(processes);
    struct stat status;
    if (folder && stat(folder, &status) == 0 && status.st_mtime >= processes->opened_s - ATTACH_DELAY_S)
        follow(processes, folder, false);
    free(folder);
}

void gw_processes_tick(struct gw_processes *processes, uint64_t now_ms)
{
    if (now_ms >= processes->next_search_ms) {
        if (processes->next_search_ms)
            search(processes);
        processes->next_search_ms = now_ms + SEARCH_PERIOD_MS;
    }
    const uint64_t until_ns = uv_hrtime() + WORK_NS_PER_TICK;
    while (processes->scanner && !gw_scanner_work(processes->scanner, now_ms, gw_wall_clock_ns()) &&
           uv_hrtime() < until_ns)
        continue;
}

void gw_processes_free(struct gw_processes *processes, uint64_t now_ms)
{
    if (!processes)
        return;
    search(processes);
    if (processes->scanner && processes->source->live->state >= GW_LIVE_ENDED) {
        const struct gw_scanner_status *status = gw_scanner_status(processes->scanner);
        gw_scanner_finish(processes->scanner);
        /* Nothing more will be written, so its pauses need not be waited out. */
        do
            now_ms += gw_scanner_work(processes->scanner, now_ms, gw_wall_clock_ns());
        while (!status->is_surveyed || status->unfinished);
    } else if (processes->scanner) {
        gw_scanner_catch_up(processes->scanner, now_ms, gw_wall_clock_ns());
    }
    if (processes->scanner)
        gw_scanner_free(processes->scanner);
    free(processes->root);
    free(processes);
}
