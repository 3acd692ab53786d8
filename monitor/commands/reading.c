#include "monitor/commands/reading.h"

#include "monitor/analysis/first_pass.h"
#include "monitor/analysis/pipeline.h"
#include "transport/babeltrace/reader.h"
#include "transport/handover/handover.h"

#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

#define AHEAD_PER_CORE 2
#define TOGETHER_MAX 32 /* Further traces that overlap in time wait until one has ended. */
#define PIPELINE_BYTES_MIN (2 << 20)
#define PROGRESS_NS (200 * GW_NS_PER_MS)

/* One trace, and whichever reads it. A reader must outlive its trace. */
struct input {
    const struct gw_found_trace *found;
    size_t source;              /* The index of the source's first trace. */
    int64_t start_ns;           /* GW_TIME_MIN for a kernel's, which goes first. */
    struct input *elder, *heir; /* The traces before and after it, if resizes join them. */
    struct gw_ahead *ahead;
    struct gw_trace *trace;
    struct gw_folder *folder;
    struct gw_babeltrace *reader;
    struct gw_pipeline *pipeline;
    const struct gw_backlog_moment *moment; /* Of the pipeline. */
};

struct reading {
    struct gw_app *app;
    struct gw_snapshots *snapshots;
    bool has_timeline, needs_first_pass, shows_progress;
    bool is_together; /* A source's traces are read in time order, and not one after another. */
    uint64_t next_progress_ns;
    struct input *inputs;
    size_t input_count;
    GW_VECTOR(struct input *) order;   /* Those that have no elder. */
    size_t next, next_ahead;           /* In that order. */
    GW_VECTOR(struct input *) waiting; /* They are read ahead, and their turn has not come. */
    GW_VECTOR(struct input *) open;    /* The first sets the pace. */
};

/* Faults are left for the real reading to report. */
static int64_t probe(const struct gw_found_trace *found, bool *is_kernel)
{
    struct gw_trace *trace = gw_trace_new_unread();
    struct gw_folder *folder = gw_folder_open(found, trace);
    gw_trace_run(trace, 1);
    const int64_t start_ns = gw_trace_stats(trace)->first_ns;
    *is_kernel = gw_trace_may_be_kernel(&gw_trace_decoder(trace)->metadata.schema.info);
    gw_trace_free(trace);
    gw_folder_free(folder);
    return start_ns;
}

int64_t gw_first_event_ns(const struct gw_finder *finder)
{
    int64_t first_ns = GW_TIME_MAX;
    for (size_t i = 0; i < finder->traces.len; i++) {
        const int64_t start_ns = probe(&finder->traces.at[i], &(bool){ false });
        first_ns = GW_MIN(first_ns, start_ns);
    }
    return first_ns == GW_TIME_MAX ? 0 : first_ns;
}

static int compare_by_buffers(const void *left, const void *right)
{
    const struct input *a = *(struct input *const *)left, *b = *(struct input *const *)right;
    const struct gw_succession *of_a = &a->found->succession, *of_b = &b->found->succession;
    if (a->source != b->source)
        return GW_ORDER(a->source, b->source);
    return of_a->buffers != of_b->buffers ? GW_ORDER(of_a->buffers, of_b->buffers) : gw_succession_compare(of_a, of_b);
}

static int compare_by_start(const void *left, const void *right)
{
    const struct input *a = *(struct input *const *)left, *b = *(struct input *const *)right;
    if (a->source != b->source)
        return GW_ORDER(a->source, b->source);
    return a->start_ns != b->start_ns ? GW_ORDER(a->start_ns, b->start_ns) : GW_ORDER(a, b);
}

static void choose_order(struct reading *reading, const struct gw_finder *finder)
{
    struct gw_map first_of_source = { 0 };
    for (uint32_t i = 0; i < reading->input_count; i++) {
        const uint64_t name = gw_hash_text(0, finder->traces.at[i].source);
        if (gw_map_get(&first_of_source, name) == GW_NONE)
            gw_map_put(&first_of_source, name, i);
        reading->inputs[i] = (struct input){ &finder->traces.at[i], gw_map_get(&first_of_source, name), GW_TIME_MAX };
        *GW_PUSH(reading->order) = &reading->inputs[i];
    }
    gw_map_fini(&first_of_source);
    struct input **order = reading->order.at;
    qsort(order, reading->input_count, sizeof(struct input *), compare_by_buffers);
    reading->order.len = 0;
    for (size_t i = 0; i < reading->input_count; i++) {
        struct input *input = order[i], *before = i ? order[i - 1] : NULL;
        const bool follows = before && before->source == input->source;
        const bool is_alone = !follows && (i + 1 == reading->input_count || order[i + 1]->source != input->source);
        bool is_kernel = false;
        if (reading->is_together && !is_alone)
            input->start_ns = probe(input->found, &is_kernel);
        input->start_ns = is_kernel ? GW_TIME_MIN : input->start_ns;
        if (follows && gw_may_succeed(&before->found->succession, &input->found->succession)) {
            input->elder = before;
            before->heir = input;
        }
    }
    for (struct input *input = reading->inputs; input < reading->inputs + reading->input_count; input++)
        if (!input->elder)
            order[reading->order.len++] = input;
    qsort(order, reading->order.len, sizeof(struct input *), compare_by_start);
}

/* Gives each spare core one of the next traces. */
static void work_ahead(struct reading *reading)
{
    const struct gw_analysis_settings *settings = reading->app->analysis.settings;
    const bool has_window = settings->from_ns != GW_TIME_MIN || settings->to_ns != GW_TIME_MAX;
    reading->next_ahead = GW_MAX(reading->next_ahead, reading->next);
    if (reading->next_ahead == reading->order.len || reading->snapshots || reading->app->options->uses_babeltrace ||
        ((has_window || reading->is_together) && !reading->needs_first_pass))
        return;
    const size_t spare = uv_available_parallelism() - 1;
    size_t busy = 0;
    for (size_t i = 0; i < reading->waiting.len; i++)
        busy += !reading->waiting.at[i]->ahead->is_idle;
    while (reading->next_ahead < reading->order.len && busy < spare && reading->waiting.len < AHEAD_PER_CORE * spare) {
        struct input *input = reading->order.at[reading->next_ahead++];
        if (input->heir || !(input->ahead = gw_ahead_start(settings, input->found, reading->needs_first_pass)))
            continue;
        *GW_PUSH(reading->waiting) = input;
        busy++;
    }
}

static void stop_ahead(struct reading *reading, struct input *input)
{
    for (size_t i = reading->waiting.len; i--;)
        if (reading->waiting.at[i] == input)
            reading->waiting.at[i] = reading->waiting.at[--reading->waiting.len];
    gw_ahead_stop(input->ahead);
}

static void open_reader(const struct reading *reading, struct input *input)
{
    const struct gw_analysis_settings *settings = reading->app->analysis.settings;
    const bool is_resized = input->heir || input->elder;
    /* The twins of a window's events are looked for further out than a margin may reach. */
    if (is_resized || reading->snapshots) {
        input->folder = gw_folder_open(input->found, input->trace);
    } else if (reading->app->options->uses_babeltrace) {
        gw_subscribers_flush(&reading->app->subscribers);
        input->reader = gw_babeltrace_open(input->found, input->trace);
    } else {
        input->folder = gw_folder_open_around(input->found, input->trace, settings->from_ns, settings->to_ns);
    }
}

static void close_reader(struct input *input)
{
    gw_folder_free(input->folder);
    gw_babeltrace_free(input->reader);
    input->folder = NULL;
    input->reader = NULL;
}

static const struct gw_trace_stats *stats_of(const struct input *input)
{
    return input->pipeline ? input->moment->stats : gw_trace_stats(input->trace);
}

/* Handing events over costs CPU time. It is worth it for a large trace whose timeline keeps this thread busy. */
static void try_pipeline(const struct reading *reading, struct input *input, struct gw_backlog_moment *moment)
{
    if (input->pipeline || !reading->has_timeline || reading->snapshots || input->heir || input->elder ||
        !input->folder || gw_folder_bytes(input->folder) < PIPELINE_BYTES_MIN || uv_available_parallelism() == 1)
        return;
    input->pipeline = gw_pipeline_start(input->trace, moment);
    input->moment = moment;
}

static void end_pipeline(struct input *input)
{
    gw_pipeline_free(input->pipeline);
    input->pipeline = NULL;
}

static void show_progress(struct reading *reading, const struct input *input, const char *doing)
{
    const struct gw_trace_stats *stats = stats_of(input);
    if (!reading->shows_progress || !input->folder || !stats->events || uv_hrtime() < reading->next_progress_ns)
        return;
    reading->next_progress_ns = uv_hrtime() + PROGRESS_NS;
    gw_show_status("%s trace %zu of %zu: %.0f%%", doing, reading->next, reading->order.len,
                   100 * (double)stats->bytes / (double)GW_MAX(gw_folder_bytes(input->folder), 1));
}

/* Returns whether the trace has more. */
static bool take_turn(struct reading *reading, const struct input *input, int64_t until_ns)
{
    work_ahead(reading);
    /* libbabeltrace2 may crash in the next turn. */
    if (reading->shows_progress || input->reader)
        gw_subscribers_flush(&reading->app->subscribers);
    if (gw_output_is_gone(&reading->app->output))
        return false;
    if (input->pipeline)
        return gw_pipeline_run(input->pipeline);
    return (input->reader ? gw_babeltrace_run(input->reader, GW_EVENTS_PER_TURN)
                          : gw_trace_run_until(input->trace, GW_EVENTS_PER_TURN, until_ns)) == GW_TRACE_BUSY;
}

static uint32_t first_pass(struct reading *reading, struct input *input)
{
    struct gw_first_pass pass;
    gw_first_pass_start(&pass, &reading->app->analysis.settings->tracker, reading->snapshots);
    input->trace = pass.trace;
    open_reader(reading, input);
    struct gw_backlog_moment moment = { 0 };
    try_pipeline(reading, input, &moment);
    while (!gw_first_pass_is_over(&pass) && take_turn(reading, input, GW_TIME_MAX))
        show_progress(reading, input, "checking");
    end_pipeline(input);
    const uint32_t withdrawn = gw_first_pass_end(&pass);
    close_reader(input);
    return withdrawn;
}

/* With its heirs, since a contradiction in one counts against them all. */
static void open_next(struct reading *reading, struct gw_source *source)
{
    struct input *first = *GW_PUSH(reading->open) = reading->order.at[reading->next++];
    if (first->ahead) {
        stop_ahead(reading, first);
        first->trace = gw_source_open_trace_ahead(source, first->ahead);
        if (!first->ahead->folder)
            open_reader(reading, first);
        else
            first->folder = first->ahead->folder;
        first->ahead->folder = NULL;
        return;
    }
    uint32_t withdrawn = 0;
    for (struct input *input = first; reading->needs_first_pass && input; input = input->heir)
        withdrawn |= first_pass(reading, input);
    for (struct input *input = first; input; input = input->heir) {
        input->trace = gw_source_open_finished_trace(source, withdrawn);
        if (input->heir)
            gw_trace_expect_heir(input->trace);
        open_reader(reading, input);
    }
}

/* Closes an open trace, and puts its heir in its place. */
static void close_trace(struct reading *reading, struct gw_source *source, size_t at)
{
    struct input **open = reading->open.at, *input = open[at];
    end_pipeline(input);
    if (input->heir || input->elder)
        gw_trace_abandon(input->trace);
    gw_source_close_trace(source, input->trace);
    gw_ahead_free(input->ahead);
    open[at] = input->heir;
    if (input->heir)
        return;
    memmove(open + at, open + at + 1, (--reading->open.len - at) * sizeof(struct input *));
    /* Observers may have kept an elder's packets until now. */
    for (; input; input = input->elder)
        close_reader(input);
}

static bool has_next(const struct reading *reading, size_t source)
{
    return reading->next < reading->order.len && reading->order.at[reading->next]->source == source;
}

/* Brings the source's other traces up to the time of the first. */
static void catch_up(struct reading *reading, struct gw_source *source, int64_t until_ns)
{
    for (size_t at = 1; reading->is_together && at < TOGETHER_MAX;) {
        if (at == reading->open.len) {
            if (!has_next(reading, reading->open.at[0]->source))
                return;
            open_next(reading, source);
        }
        const struct input *input = reading->open.at[at];
        if (!take_turn(reading, input, until_ns))
            close_trace(reading, source, at);
        else if (gw_trace_next_ns(input->trace) > until_ns)
            at++;
    }
}

static void read_source(struct reading *reading, struct gw_source *source, size_t index)
{
    while (reading->open.len || has_next(reading, index)) {
        if (!reading->open.len)
            open_next(reading, source);
        struct input *leader = reading->open.at[0];
        catch_up(reading, source, stats_of(leader)->last_ns);
        try_pipeline(reading, leader, &gw_source_follower(source, leader->trace)->moment);
        show_progress(reading, leader, "reading");
        if ((leader->ahead && leader->ahead->is_done) || !take_turn(reading, leader, GW_TIME_MAX))
            close_trace(reading, source, 0);
    }
}

struct gw_read_result gw_read_sources(struct gw_app *app, const struct gw_finder *finder,
                                      struct gw_snapshots *snapshots)
{
    struct gw_read_result result = { GW_EXIT_CLEAN, .last_ns = GW_TIME_MIN };
    struct reading reading = { .app = app,
                               .snapshots = snapshots,
                               .has_timeline = gw_analysis_has_timeline(&app->analysis),
                               .shows_progress = isatty(STDERR_FILENO),
                               .inputs = gw_alloc(finder->traces.len, sizeof *reading.inputs),
                               .input_count = finder->traces.len };
    reading.needs_first_pass = reading.has_timeline && !app->analysis.is_unchecked;
    /* A program's late work is explained from the kernel's recent intervals, and an incident keeps every trace's
     * packets. Nothing else joins traces, and one that is read whole leaves the next to another core. */
    reading.is_together = (reading.has_timeline || app->options->incidents.folder) && !app->options->uses_babeltrace;
    if (reading.input_count)
        choose_order(&reading, finder);
    while (reading.next < reading.order.len) {
        const struct input *first = reading.order.at[reading.next];
        struct gw_source *source = gw_source_new(&app->analysis, first->found->source);
        source->snapshots = snapshots;
        read_source(&reading, source, first->source);
        result.meets_window |= gw_source_meets_window(source);
        result.last_ns = GW_MAX(result.last_ns, source->last_ns);
        for (size_t i = 0; app->analysis.is_unchecked && source->has_overclaimed && i < reading.input_count; i++)
            if (reading.inputs[i].source == first->source)
                *GW_PUSH(result.again.traces) = *reading.inputs[i].found;
        const enum gw_exit_status status = gw_source_finish(source);
        result.status = GW_MAX(result.status, status);
    }
    free(reading.open.at);
    free(reading.waiting.at);
    free(reading.order.at);
    free(reading.inputs);
    return result;
}
