#include "monitor/alert/limits.h"
#include "monitor/analysis/resized.h"
#include "monitor/app/app.h"
#include "monitor/commands/commands.h"
#include "monitor/format/words.h"
#include "monitor/records/patterns.h"
#include "transport/babeltrace/reader.h"
#include "transport/folder/folder.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

#define EVENTS_PER_TURN 65536
#define AHEAD_PER_CORE 2
#define PROGRESS_NS (200 * GW_NS_PER_MS)

struct run {
    struct gw_app app;
    struct gw_finder finder;
    struct gw_snapshots snapshots;
    enum gw_exit_status status;
    bool *is_matched; /* For each --comm, and then each --tid. */
    bool meets_window, shows_progress;
    uint64_t next_progress_ns;
    bool *is_read; /* These two are by trace. */
    struct gw_ahead **ahead;
    GW_VECTOR(struct gw_ahead *) waiting; /* Those whose turn has not come. */
    size_t next_ahead;
    /* The trace at hand, and whichever reads it. */
    size_t index;
    struct gw_folder *folder;
    struct gw_babeltrace *reader;
};

static void fail(void *ctx, const struct gw_error *err)
{
    gw_say("%s", err->text);
    ((struct run *)ctx)->status = GW_EXIT_FAILED;
}

/* The time of the first event of all the traces. Faults are left for the real reading to report. */
static int64_t find_start(const struct gw_finder *finder)
{
    int64_t start_ns = GW_TIME_MAX;
    for (size_t i = 0; i < finder->traces.len; i++) {
        struct gw_trace *trace = gw_trace_new_unread();
        struct gw_folder *folder = gw_folder_open(&finder->traces.at[i], trace);
        gw_trace_run(trace, 1);
        start_ns = GW_MIN(start_ns, gw_trace_stats(trace)->first_ns);
        gw_trace_free(trace);
        gw_folder_free(folder);
    }
    return start_ns == GW_TIME_MAX ? 0 : start_ns;
}

static int choose_window(struct run *run, struct gw_options *options, int64_t *start_ns, struct gw_error *err)
{
    if (!options->selection.from.kind && !options->selection.to.kind)
        return 0;
    *start_ns = find_start(&run->finder);
    options->analysis.from_ns =
        options->selection.from.kind ? gw_moment_resolve(&options->selection.from, *start_ns) : GW_TIME_MIN;
    options->analysis.to_ns =
        options->selection.to.kind ? gw_moment_resolve(&options->selection.to, *start_ns) : GW_TIME_MAX;
    return options->analysis.from_ns < options->analysis.to_ns ? 0 : GW_FAIL(err, "--from must be earlier than --to");
}

static int open_recorder(struct run *run, const struct gw_options *options, struct gw_error *err)
{
    if (!run->finder.traces.len)
        return 0;
    if (options->analysis.recorder && options->uses_babeltrace)
        return GW_FAIL(err, "--recorder needs gapwatch's own reader; leave out --reader");
    return gw_snapshots_open(&run->snapshots, options->analysis.recorder, &run->finder, err);
}

static void show_progress(struct run *run, const struct gw_trace *trace, const char *doing)
{
    if (!run->shows_progress || uv_hrtime() < run->next_progress_ns)
        return;
    const struct gw_trace_stats *stats = gw_trace_stats(trace);
    run->next_progress_ns = uv_hrtime() + PROGRESS_NS;
    gw_show_status("%s trace %zu of %zu: %.0f%%", doing, run->index + 1, run->finder.traces.len,
                   100 * (double)stats->bytes / (double)GW_MAX(gw_folder_bytes(run->folder), 1));
}

static bool goes_on(struct run *run, const struct gw_first_pass *pass)
{
    return !gw_output_is_gone(&run->app.output) && !(pass && gw_first_pass_is_over(pass));
}

/* Gives each spare core one of the next traces. */
static void work_ahead(struct run *run)
{
    const struct gw_analysis *analysis = &run->app.analysis;
    const bool is_first_pass = gw_analysis_needs_first_pass(analysis);
    const bool has_window = analysis->settings->from_ns != GW_TIME_MIN || analysis->settings->to_ns != GW_TIME_MAX;
    if (run->next_ahead == run->finder.traces.len || run->snapshots.traces.len || run->app.options->uses_babeltrace ||
        (has_window && !is_first_pass))
        return;
    const size_t spare = uv_available_parallelism() - 1;
    size_t busy = 0;
    for (size_t i = 0; i < run->waiting.len; i++)
        busy += !run->waiting.at[i]->is_idle;
    for (; run->next_ahead < run->finder.traces.len && busy < spare && run->waiting.len < AHEAD_PER_CORE * spare;
         run->next_ahead++) {
        const size_t next = run->next_ahead;
        if (next == run->index || run->is_read[next] ||
            !(run->ahead[next] = gw_ahead_start(analysis->settings, &run->finder.traces.at[next], is_first_pass)))
            continue;
        *GW_PUSH(run->waiting) = run->ahead[next];
        busy++;
    }
}

/* NULL if nothing has been done for the trace yet. */
static struct gw_ahead *take_ahead(struct run *run, size_t index)
{
    struct gw_ahead *ahead = run->ahead[index];
    for (size_t i = run->waiting.len; i--;)
        if (run->waiting.at[i] == ahead)
            run->waiting.at[i] = run->waiting.at[--run->waiting.len];
    if (ahead)
        gw_ahead_stop(ahead);
    run->ahead[index] = NULL;
    return ahead;
}

static void read_on(struct run *run, struct gw_trace *trace, const struct gw_first_pass *pass)
{
    do {
        work_ahead(run);
        if (run->shows_progress)
            gw_subscribers_flush(&run->app.subscribers);
        if (gw_trace_stats(trace)->events)
            show_progress(run, trace, pass ? "checking" : "reading");
    } while (goes_on(run, pass) && gw_trace_run(trace, EVENTS_PER_TURN) == GW_TRACE_BUSY);
}

/* In both feeds, `pass` is NULL for the real reading. A reader must outlive its trace. */
static void feed_natively(void *ctx, struct gw_trace *trace, const struct gw_first_pass *pass)
{
    struct run *run = ctx;
    gw_folder_free(run->folder);
    const struct gw_analysis_settings *settings = run->app.analysis.settings;
    /* The twins of a window's events are looked for further out than a margin may reach. */
    run->folder = run->snapshots.traces.len ? gw_folder_open(&run->finder.traces.at[run->index], trace)
                                            : gw_folder_open_around(&run->finder.traces.at[run->index], trace,
                                                                    settings->from_ns, settings->to_ns);
    read_on(run, trace, pass);
}

static void on_crash(int signal_number)
{
    (void)signal_number;
    static const char message[] = "gapwatch: libbabeltrace2 has crashed on this trace; try without --reader\n";
    const ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    (void)written;
    _exit(GW_EXIT_FAILED);
}

static void feed_with_babeltrace(void *ctx, struct gw_trace *trace, const struct gw_first_pass *pass)
{
    struct run *run = ctx;
    gw_subscribers_flush(&run->app.subscribers);
    gw_babeltrace_free(run->reader);
    run->reader = gw_babeltrace_open(&run->finder.traces.at[run->index], trace);
    while (goes_on(run, pass) && gw_babeltrace_run(run->reader, EVENTS_PER_TURN) == GW_TRACE_BUSY)
        gw_subscribers_flush(&run->app.subscribers);
}

static void read_trace(struct run *run, struct gw_source *source, size_t index)
{
    const bool uses_babeltrace = run->app.options->uses_babeltrace;
    gw_feed *feed = uses_babeltrace ? feed_with_babeltrace : feed_natively;
    /* The library asserts much of what it expects of a trace. */
    const sighandler_t previous = uses_babeltrace ? signal(SIGABRT, on_crash) : SIG_ERR;
    run->index = index;
    struct gw_ahead *ahead = take_ahead(run, index);
    struct gw_trace *trace =
        ahead ? gw_source_open_trace_ahead(source, ahead) : gw_source_open_finished_trace(source, feed, run);
    if (ahead && ahead->folder) {
        run->folder = ahead->folder;
        ahead->folder = NULL;
        if (!ahead->is_done)
            read_on(run, trace, NULL);
    } else {
        feed(run, trace, NULL);
    }
    gw_source_close_trace(source, trace);
    gw_ahead_free(ahead);
    gw_folder_free(run->folder);
    gw_babeltrace_free(run->reader);
    run->folder = NULL;
    run->reader = NULL;
    if (uses_babeltrace)
        signal(SIGABRT, previous);
}

static void read_sources(struct run *run)
{
    const struct gw_found_trace *traces = run->finder.traces.at;
    const size_t count = run->finder.traces.len;
    bool *is_read = run->is_read = gw_alloc(count, sizeof *is_read);
    run->ahead = gw_alloc(count, sizeof(struct gw_ahead *));
    for (size_t first = 0; first < count; first++) {
        if (is_read[first])
            continue;
        struct gw_source *source = gw_source_new(&run->app.analysis, traces[first].source);
        source->snapshots = run->snapshots.traces.len && !run->app.options->uses_babeltrace ? &run->snapshots : NULL;
        for (size_t i = first; i < count; i++) {
            if (!is_read[i] && strcmp(traces[i].source, traces[first].source) == 0) {
                if (!gw_source_read_resized(source, &run->finder, i, is_read))
                    read_trace(run, source, i);
                is_read[i] = true;
            }
        }
        run->meets_window |= gw_source_meets_window(source);
        const enum gw_exit_status status = gw_source_finish(source);
        run->status = GW_MAX(run->status, status);
    }
    /* Those of a resized session were read together instead. */
    for (size_t i = 0; i < count; i++)
        gw_ahead_free(take_ahead(run, i));
    free(run->waiting.at);
    free(run->ahead);
    free(is_read);
}

static void note_thread(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    (void)type, (void)origin;
    const struct run *run = ctx;
    const struct gw_selection *named = &run->app.options->selection;
    const struct gw_thread_totals *totals = record;
    char comm[GW_COMM_BYTES + 1] = "";
    if (totals->comm)
        strncpy(comm, totals->comm, GW_COMM_BYTES);
    for (size_t i = 0; i < named->comms.len; i++)
        run->is_matched[i] |= gw_comm_matches(named->comms.at[i], comm);
    for (size_t i = 0; i < named->tids.len; i++)
        run->is_matched[named->comms.len + i] |= named->tids.at[i] == totals->tid;
}

/* A misspelt name must not pass for a thread with nothing to report. */
static void read_and_match(struct run *run, const struct gw_selection *named)
{
    const size_t count = named->comms.len + named->tids.len;
    run->is_matched = gw_alloc(count, sizeof *run->is_matched);
    if (count)
        gw_subscribe(&run->app.subscribers, &(struct gw_subscriber){ 1U << GW_OUT_THREAD, run, note_thread });
    read_sources(run);
    gw_subscribers_flush(&run->app.subscribers);
    const bool is_read = run->status != GW_EXIT_FAILED;
    for (size_t i = 0; is_read && i < count; i++) {
        struct gw_error err = { 0 };
        if (run->is_matched[i])
            continue;
        if (i < named->comms.len)
            gw_error_add(&err, "--comm: no thread's name matches \"%s\"", named->comms.at[i]);
        else
            gw_error_add(&err, "--tid: no thread has the id %jd", (intmax_t)named->tids.at[i - named->comms.len]);
        fail(run, &err);
    }
    const enum gw_exit_status of_limits = is_read ? gw_limits_conclude(run->app.alerts) : GW_EXIT_CLEAN;
    run->status = GW_MAX(run->status, of_limits);
    free(run->is_matched);
}

/* Returns whether reading could start. */
static bool read_all(struct run *run, struct gw_options *options)
{
    struct gw_error err = { 0 };
    const bool has_started = gw_app_start(&run->app, options, NULL, &err) == 0;
    run->shows_progress = isatty(STDERR_FILENO);
    if (has_started)
        read_and_match(run, &options->selection);
    else
        fail(run, &err);
    gw_clear_status();
    gw_app_stop(&run->app);
    if (!gw_app_finish(&run->app))
        run->status = GW_EXIT_FAILED;
    return has_started;
}

enum gw_exit_status gw_analyze(struct gw_options *options)
{
    struct run run = { .finder = { .ctx = &run, .on_error = fail } };
    for (size_t i = 0; i < options->args.operands.len; i++) {
        const char *path = options->args.operands.at[i];
        struct gw_error err = { 0 };
        if (strncmp(path, "net", 3) == 0 && strstr(path, "://"))
            gw_error_add(&err, "\"%s\" is a relay, and analyze reads folders; use \"gapwatch watch\"", path);
        if (err.text[0] || gw_finder_search(&run.finder, path, &err) < 0)
            fail(&run, &err);
    }

    struct gw_error err = { 0 };
    int64_t start_ns = 0;
    const bool has_window = options->selection.from.kind || options->selection.to.kind;
    options->output.style.has_tables = !options->output.is_json && !has_window;
    if (open_recorder(&run, options, &err) < 0 || choose_window(&run, options, &start_ns, &err) < 0) {
        fail(&run, &err);
    } else if (read_all(&run, options) && has_window && !run.meets_window && run.finder.traces.len) {
        gw_error_add(&err, "the window lies outside the trace, which starts at %s", gw_words_date(start_ns).text);
        fail(&run, &err);
    }
    gw_snapshots_fini(&run.snapshots);
    gw_finder_fini(&run.finder);
    return run.status;
}
