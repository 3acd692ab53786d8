#include "monitor/store/service/settle.h"

#include "core/clock.h"
#include "transport/folder/folder.h"

#include <stdlib.h>

#define EVENTS_PER_TURN 32768

struct session {
    char *source;
    int64_t id;
    bool is_over; /* If not, only some of its traces have ended. */
};

struct gw_settling {
    struct gw_recorder *recorder;
    GW_VECTOR(struct session) sessions;
    size_t done;
    uv_work_t search;
    uv_idle_t work;
    struct gw_finder finder;
    struct gw_error search_fault;
    bool is_stopped;
    enum gw_exit_status status;

    /* For the session at hand. */
    struct gw_source *source;
    char *home; /* Its folder, or NULL. */
    size_t next_found;
    struct gw_trace *trace;
    struct gw_folder *folder;
};

static struct gw_entry *entry_of(const struct gw_settling *settling, const struct gw_found_trace *found)
{
    const struct gw_ledger *ledger = &settling->recorder->ledger;
    return found->uuid ? gw_ledger_find(ledger, gw_trace_identity(found->source, found->uuid)) : NULL;
}

/* A relay puts a session's traces under SESSION/kernel and SESSION/ust, with a chunk's folder between if it rotates. */
static char *home_of(const struct gw_found_trace *found, size_t skipped)
{
    static const char *const parts[] = { "/kernel/", "/ust/", "/archives/" };
    char *path = gw_format("%s/", found->folders.at[0]), *end = NULL;
    for (size_t i = 0; i < GW_COUNT(parts); i++) {
        char *at = strstr(path + GW_MIN(skipped, strlen(path)), parts[i]);
        end = at && (!end || at < end) ? at : end;
    }
    if (end)
        end[1] = '\0';
    return path;
}

static void begin_session(struct gw_settling *settling, const struct session *session)
{
    const char *relay_dir = settling->recorder->opts->settings->relay_dir;
    settling->source = gw_source_new(settling->recorder->opts->analysis, session->source);
    gw_recorder_adopt(settling->recorder, settling->source, session->id);
    settling->next_found = 0;
    for (size_t i = 0; i < settling->finder.traces.len && !settling->home; i++) {
        const struct gw_entry *entry = entry_of(settling, &settling->finder.traces.at[i]);
        if (entry && entry->totals.session == session->id)
            settling->home = home_of(&settling->finder.traces.at[i], strlen(relay_dir) - 1);
    }
    if (settling->home)
        gw_say("%s: reading what ended while gapwatch was away from \"%s\"", session->source, settling->home);
}

/* A trace that began and ended meanwhile is known by its folder alone. */
static bool is_wanted(const struct gw_settling *settling, const struct session *session,
                      const struct gw_found_trace *found)
{
    const struct gw_entry *entry = entry_of(settling, found);
    if (entry)
        return entry->is_left_over && entry->totals.session == session->id;
    return session->is_over && settling->home && strcmp(found->source, session->source) == 0 &&
           strncmp(found->folders.at[0], settling->home, strlen(settling->home)) == 0;
}

static bool open_next(struct gw_settling *settling, const struct session *session)
{
    while (settling->next_found < settling->finder.traces.len) {
        const struct gw_found_trace *found = &settling->finder.traces.at[settling->next_found++];
        if (is_wanted(settling, session, found)) {
            settling->trace = gw_source_open_trace(settling->source);
            settling->folder = gw_folder_open(found, settling->trace);
            return true;
        }
    }
    return false;
}

static void close_trace(struct gw_settling *settling)
{
    gw_source_close_trace(settling->source, settling->trace);
    gw_folder_free(settling->folder);
    settling->trace = NULL;
}

static void report_missed(struct gw_settling *settling, const struct session *session, int64_t begin_ns)
{
    const char *relay_dir = settling->recorder->opts->settings->relay_dir;
    const int64_t now_ns = gw_wall_clock_ns(), end_ns = GW_MAX(now_ns, begin_ns);
    gw_source_gap(settling->source,
                  &(struct gw_gap){ gw_hash((uint64_t)session->id, (uint64_t)begin_ns) | 1, 0, GW_GAP_DETACHED, NULL,
                                    GW_NONE, begin_ns, end_ns, begin_ns, end_ns, GW_COUNT_UNKNOWN, GW_COUNT_UNKNOWN });
    struct gw_error err = settling->search_fault;
    if (!relay_dir)
        gw_error_add(&err, "with --relay-dir, such a session is completed from the relay's folder");
    else if (!err.text[0])
        gw_error_add(&err, "it is not under \"%s\"", relay_dir);
    gw_error_add(&err, "%s ended while gapwatch was away, so the totals are incomplete",
                 session->is_over ? "the session" : "a trace of the session");
    gw_source_fail(settling->source, &err);
}

static void give_up_rest(struct gw_settling *settling, const struct session *session)
{
    struct gw_recorder *recorder = settling->recorder;
    int64_t begin_ns = GW_TIME_MAX, heard_ns = GW_TIME_MIN;
    for (size_t i = 0; i < recorder->ledger.entries.len; i++) {
        struct gw_entry *entry = recorder->ledger.entries.at[i];
        struct gw_stored_trace *totals = &entry->totals;
        if (totals->session != session->id)
            continue;
        heard_ns = GW_MAX(heard_ns, totals->end_ns);
        if (!entry->is_left_over)
            continue;
        begin_ns = GW_MIN(begin_ns, totals->events ? totals->end_ns : totals->updated_ns);
        entry->is_left_over = totals->is_complete = false;
        totals->state = GW_STORED_ENDED;
        gw_outbox_touch(&recorder->outbox, entry);
    }
    /* With a trace for each process, all that were known may have ended before, and others have come since. */
    if (begin_ns == GW_TIME_MAX && session->is_over && !settling->home && heard_ns != GW_TIME_MIN)
        begin_ns = heard_ns;
    if (begin_ns != GW_TIME_MAX)
        report_missed(settling, session, begin_ns);
}

static void end_session(struct gw_settling *settling)
{
    const enum gw_exit_status status = gw_source_finish(settling->source);
    settling->status = GW_MAX(settling->status, status);
    free(settling->home);
    settling->source = NULL;
    settling->home = NULL;
    settling->done++;
}

static void on_work(uv_idle_t *work)
{
    struct gw_settling *settling = work->data;
    const struct session *session = &settling->sessions.at[settling->done];
    if (!settling->source) {
        begin_session(settling, session);
    } else if (settling->trace) {
        if (gw_trace_run(settling->trace, EVENTS_PER_TURN) != GW_TRACE_BUSY)
            close_trace(settling);
    } else if (!open_next(settling, session)) {
        give_up_rest(settling, session);
        end_session(settling);
    }
    if (!gw_settling_is_busy(settling))
        uv_idle_stop(work);
}

static void on_unreadable(void *ctx, const struct gw_error *err)
{
    ((struct gw_settling *)ctx)->search_fault = *err;
}

static void search(uv_work_t *request)
{
    struct gw_settling *settling = request->data;
    struct gw_error err = { 0 };
    const char *relay_dir = settling->recorder->opts->settings->relay_dir;
    if (relay_dir && gw_finder_search(&settling->finder, relay_dir, &err) < 0)
        on_unreadable(settling, &err);
}

static void on_searched(uv_work_t *request, int status)
{
    (void)status;
    struct gw_settling *settling = request->data;
    if (!settling->is_stopped)
        uv_idle_start(&settling->work, on_work);
}

static void note_session(struct gw_settling *settling, const struct gw_stored_trace *totals)
{
    for (size_t i = 0; i < settling->sessions.len; i++)
        if (settling->sessions.at[i].id == totals->session)
            return;
    const struct gw_entry *session =
        gw_ledger_find(&settling->recorder->ledger, gw_session_identity(totals->source, totals->session));
    *GW_PUSH(settling->sessions) =
        (struct session){ gw_strdup(totals->source), totals->session, !session || !session->users };
}

/* A session whose processes each have a trace may be there with none, and nothing then tells it from a new one. */
static bool may_go_on(const struct gw_recorder *recorder, const struct gw_entry *entry)
{
    for (size_t i = 0; !entry->totals.trace && i < recorder->recordings.len; i++) {
        const struct gw_recording *recording = &recorder->recordings.at[i];
        if (!recording->session && strcmp(recording->source->name, entry->totals.source) == 0)
            return true;
    }
    return false;
}

struct gw_settling *gw_settling_start(struct gw_recorder *recorder, bool (*is_watched)(void *ctx, const char *source),
                                      void *ctx)
{
    struct gw_settling *settling = GW_NEW(struct gw_settling);
    *settling = (struct gw_settling){ recorder, .search.data = settling, .work.data = settling,
                                      .finder = { .ctx = settling, .on_error = on_unreadable } };
    for (size_t i = 0; i < recorder->ledger.entries.len; i++) {
        const struct gw_entry *entry = recorder->ledger.entries.at[i];
        if (entry->is_left_over && !may_go_on(recorder, entry) && is_watched(ctx, entry->totals.source))
            note_session(settling, &entry->totals);
    }
    if (!settling->sessions.len) {
        gw_settling_free(settling);
        return NULL;
    }
    uv_idle_init(recorder->opts->loop, &settling->work);
    uv_queue_work(recorder->opts->loop, &settling->search, search, on_searched);
    return settling;
}

bool gw_settling_is_busy(const struct gw_settling *settling)
{
    return settling && settling->done < settling->sessions.len;
}

enum gw_exit_status gw_settling_status(const struct gw_settling *settling)
{
    return settling ? settling->status : GW_EXIT_CLEAN;
}

void gw_settling_stop(struct gw_settling *settling)
{
    if (!settling || settling->is_stopped)
        return;
    if (settling->trace)
        close_trace(settling);
    if (settling->source)
        end_session(settling);
    settling->is_stopped = true;
    uv_close((uv_handle_t *)&settling->work, NULL);
}

void gw_settling_free(struct gw_settling *settling)
{
    if (!settling)
        return;
    for (size_t i = 0; i < settling->sessions.len; i++)
        free(settling->sessions.at[i].source);
    free(settling->sessions.at);
    gw_finder_fini(&settling->finder);
    free(settling);
}
