#include "monitor/alert/limits.h"
#include "monitor/commands/commands.h"
#include "monitor/commands/reading.h"
#include "monitor/format/words.h"
#include "monitor/records/patterns.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

struct run {
    struct gw_app app;
    struct gw_finder finder;
    struct gw_snapshots *snapshots;
    enum gw_exit_status status;
    bool *is_matched; /* For each --comm, and then each --tid. */
    struct gw_read_result read;
    bool is_repeat;
};

static void fail(void *ctx, const struct gw_error *err)
{
    gw_say("%s", err->text);
    ((struct run *)ctx)->status = GW_EXIT_FAILED;
}

static int choose_window(struct run *run, struct gw_options *options, int64_t *start_ns, struct gw_error *err)
{
    if (!options->selection.from.kind && !options->selection.to.kind)
        return 0;
    *start_ns = gw_first_event_ns(&run->finder);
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
    return gw_snapshots_open(run->snapshots, options->analysis.recorder, &run->finder, err);
}

static void on_crash(int signal_number)
{
    (void)signal_number;
    static const char message[] = "gapwatch: libbabeltrace2 has crashed on this trace; try without --reader\n";
    const ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    (void)written;
    _exit(GW_EXIT_FAILED);
}

static void read_sources(struct run *run)
{
    const bool uses_babeltrace = run->app.options->uses_babeltrace;
    struct gw_analysis *analysis = &run->app.analysis;
    analysis->is_quiet = run->is_repeat;
    /* An incident is named in the summary, and would not be in that of a repeat. */
    analysis->is_unchecked = !run->is_repeat && !run->app.incidents && gw_analysis_can_withhold(analysis);
    /* The library asserts much of what it expects of a trace. */
    const sighandler_t previous = uses_babeltrace ? signal(SIGABRT, on_crash) : SIG_ERR;
    run->read = gw_read_sources(&run->app, &run->finder,
                                run->snapshots->traces.len && !uses_babeltrace ? run->snapshots : NULL);
    if (uses_babeltrace)
        signal(SIGABRT, previous);
    run->status = GW_MAX(run->status, run->read.status);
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

/* Few traces contradict themselves, so a store takes each with no first pass. One that does is stored again, with one,
 * and that replaces it. Everything else has been said already. */
static void store_again(struct run *run, const struct gw_options *options)
{
    struct gw_options own = *options; /* It borrows everything. */
    struct run repeat = { .finder = run->read.again, .snapshots = run->snapshots, .is_repeat = true };
    own.output = (struct gw_output_opts){ .is_json = true, .records = GW_NO_RECORDS, .style = options->output.style };
    if (repeat.finder.traces.len)
        read_all(&repeat, &own);
    run->status = GW_MAX(run->status, repeat.status);
    free(repeat.finder.traces.at);
}

enum gw_exit_status gw_analyze(struct gw_options *options)
{
    struct gw_snapshots snapshots = { 0 };
    struct run run = { .finder = { .ctx = &run, .on_error = fail }, .snapshots = &snapshots };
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
    } else if (read_all(&run, options) && has_window && !run.read.meets_window && run.finder.traces.len) {
        const bool is_after = start_ns <= run.read.last_ns && run.read.last_ns < options->analysis.from_ns;
        gw_error_add(&err, "the window lies outside the trace, which %s at %s", is_after ? "ends" : "starts",
                     gw_words_date(is_after ? run.read.last_ns : start_ns).text);
        fail(&run, &err);
    }
    store_again(&run, options);
    gw_snapshots_fini(&snapshots);
    gw_finder_fini(&run.finder);
    return run.status;
}
