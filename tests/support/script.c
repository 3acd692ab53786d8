#include "tests/support/script.h"

#include "core/alloc.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIELDS_MAX 8

struct line {
    int64_t time_ns;
    uint32_t cpu;
    const char *name;
    struct gw_field fields[FIELDS_MAX];
    struct gw_value values[FIELDS_MAX];
    size_t count;
    struct gw_binding binding;
};

struct player {
    const struct script_opts *opts;
    struct script_result *result;
    struct gw_sink sink;
};

static GW_PRINTF(3, 4) void append(char *text, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(text + strlen(text), size - strlen(text), format, args);
    va_end(args);
}

#define APPEND(array, ...) append(array, sizeof(array), __VA_ARGS__)

static int64_t id_of(const struct gw_subject *subject)
{
    return subject->key.kind == GW_FIELD_SIGNED ? subject->key.value.i : subject->tid;
}

static void describe_causes(struct script_result *result, const struct gw_interval *interval)
{
    static const char *const waits[] = { "", " wakeup", " doubted", " first", " preempted" };
    static const char *const wakers[] = { "", "thread", "irq", "softirq", "timer", "unknown" };
    static const char *const devices[] = { "", " disk", " network" };
    const struct gw_causes *causes = interval->causes ? interval->causes : &GW_NO_CAUSES;
    const struct gw_waker *waker = &causes->waker;
    if (!interval->wait && !waker->kind && !interval->has_result && !interval->name)
        return;
    APPEND(result->causes, "%s%c%" PRId64 "-%" PRId64 "%c%s", result->causes[0] ? ", " : "",
           interval->edges & GW_STAY_BEGINS ? '[' : '(', interval->begin_ns, interval->end_ns,
           interval->edges & GW_STAY_ENDS ? ']' : ')', waits[interval->wait]);
    if (causes->target_cpu != GW_NONE)
        APPEND(result->causes, " for %" PRIu32, causes->target_cpu);
    for (size_t i = 0; i < causes->migration_count; i++)
        APPEND(result->causes, " to %" PRIu32 " at %" PRId64, causes->migrations[i].cpu, causes->migrations[i].time_ns);
    if (waker->kind)
        APPEND(result->causes, " by %s%s %s%s%" PRId64 "%s", wakers[waker->kind],
               gw_is_known(waker->certainty) ? "" : "?", waker->name ? waker->name : "", waker->name ? " over " : "",
               waker->tid, devices[waker->device]);
    if (interval->name)
        APPEND(result->causes, " %s", interval->name);
    if (interval->has_result)
        APPEND(result->causes, " = %" PRId64, interval->result);
}

static void on_interval(void *ctx, const struct gw_interval *interval)
{
    const struct player *player = ctx;
    struct script_result *result = player->result;
    if (strcmp(interval->subject.model, player->opts->model) != 0 || id_of(&interval->subject) != player->opts->id)
        return;
    APPEND(result->timeline, "%s%s%s %" PRId64 "-%" PRId64, result->timeline[0] ? ", " : "",
           interval->state ? interval->state : "unknown", interval->certainty == GW_INFERRED ? "?" : "",
           interval->begin_ns, interval->end_ns);
    describe_causes(result, interval);
}

static void on_batch(void *ctx, const struct gw_interval_batch *batch)
{
    for (size_t i = 0; i < batch->len; i++) {
        struct gw_interval interval;
        batch->expand(batch->ctx, &batch->at[i], &interval);
        on_interval(ctx, &interval);
    }
}

static void on_incoherence(void *ctx, const struct gw_incoherence *found)
{
    const struct player *player = ctx;
    struct script_result *result = player->result;
    if (strcmp(found->subject.model, player->opts->model) == 0 || !found->gap)
        APPEND(result->findings, "%s%s %" PRId64 ": %s cannot take %s%s", result->findings[0] ? "; " : "",
               found->subject.model, id_of(&found->subject), found->state, found->event, found->gap ? "" : " (no gap)");
}

static void on_inferred(void *ctx, const struct gw_inferred *inferred)
{
    const struct player *player = ctx;
    struct script_result *result = player->result;
    if (strcmp(inferred->subject.model, player->opts->model) != 0)
        return;
    APPEND(result->findings, "%sinfer %s", result->findings[0] ? "; " : "", inferred->name);
    for (const struct gw_datum *field = inferred->fields; field < inferred->fields + inferred->field_count; field++) {
        if (field->kind <= GW_FIELD_SIGNED)
            APPEND(result->findings, " %s=%" PRId64, field->name, field->value.i);
        else if (field->candidates)
            APPEND(result->findings, " %s=one of %zu", field->name, field->candidates->value_count);
    }
    APPEND(result->findings, " at %" PRId64, inferred->guess.time_ns);
}

static void on_thread(void *ctx, const struct gw_thread_totals *totals)
{
    const struct player *player = ctx;
    if (totals->tid == player->opts->id)
        APPEND(player->result->totals, "cpu %" PRId64 "..%" PRId64 "..%" PRId64 " latency %" PRId64 "..%" PRId64,
               totals->cpu_min_ns, totals->cpu_estimate_ns, totals->cpu_max_ns, totals->latency_certain_ns,
               totals->latency_possible_ns);
}

static void on_withdrawn(void *ctx, const char *model)
{
    (void)model;
    ((const struct player *)ctx)->result->withdrawals++;
}

static void on_restored(void *ctx)
{
    ((const struct player *)ctx)->result->restorations++;
}

static void parse(char *text, struct line *line)
{
    static const char *const switch_fields[] = { "prev_tid", "prev_state", "next_tid" };
    *line = (struct line){ .time_ns = strtoll(text, &text, 10) };
    line->cpu = (uint32_t)strtoul(text, &text, 10);
    line->name = strtok_r(NULL, " ", &text);
    const bool is_switch = strcmp(line->name, "switch") == 0, is_wake = strcmp(line->name, "wake") == 0;
    line->name = is_switch ? "sched_switch" : is_wake ? "sched_wakeup" : line->name;
    for (char *word; line->count < FIELDS_MAX && (word = strtok_r(NULL, " ", &text)); line->count++) {
        char *equals = strchr(word, '='), *value = equals ? equals + 1 : word, *end;
        const char *name = equals ? word + (*word == '$') : is_switch ? switch_fields[line->count % 3] : "tid";
        struct gw_value number = { .i = strtoll(value, &end, 0) };
        if (equals)
            *equals = '\0';
        line->fields[line->count] = (struct gw_field){ name, *end ? GW_FIELD_TEXT : GW_FIELD_SIGNED, *word == '$' };
        line->values[line->count] = *end ? (struct gw_value){ .text = value, .len = strlen(value) } : number;
    }
}

static bool is_hole(const struct line *line)
{
    return strcmp(line->name, "lose") == 0 || strcmp(line->name, "late") == 0;
}

static bool is_same_class(const struct line *a, const struct line *b)
{
    bool is_same = strcmp(a->name, b->name) == 0 && a->count == b->count;
    for (size_t i = 0; is_same && i < a->count; i++)
        is_same = strcmp(a->fields[i].name, b->fields[i].name) == 0 && a->fields[i].kind == b->fields[i].kind;
    return is_same;
}

static void give_hole(const struct gw_sink *sink, const struct line *line)
{
    const uint64_t count = line->values[1].u;
    const struct gw_hole hole = { line->time_ns, line->values[0].i, count ? (uint64_t)line->time_ns : 0,
                                  count,         line->cpu,         UINT32_MAX };
    sink->on_hole_begin(sink->ctx, &hole);
    sink->on_hole_end(sink->ctx, &hole);
}

static void give_event(const struct gw_sink *sink, const struct line *line)
{
    struct gw_value slots[GW_SLOTS_MAX] = { 0 };
    for (uint32_t slot = 0; slot < line->binding.slot_count; slot++)
        if (line->binding.field_of_slot[slot] != GW_NONE)
            slots[slot] = line->values[line->binding.field_of_slot[slot]];
    if (line->binding.wanted && line->time_ns >= 0)
        sink->on_events(sink->ctx, &(struct gw_event){ line->time_ns, line->binding.handler, line->cpu, slots }, 1);
}

static int64_t play_lines(const struct gw_sink *sink, struct line *lines, size_t count)
{
    int64_t end_ns = 0;
    for (struct line *line = lines; line < lines + count; line++) {
        const struct line *twin = lines;
        while (twin < line && !is_same_class(twin, line))
            twin++;
        if (twin < line && !is_hole(line))
            line->binding = twin->binding;
        else if (!is_hole(line))
            sink->bind(sink->ctx, &(struct gw_event_class){ line->name, 0, line->fields, line->count }, &line->binding);
        else if (strcmp(line->name, "lose") == 0)
            give_hole(sink, line);
    }
    for (const struct line *line = lines; line < lines + count; line++) {
        if (strcmp(line->name, "late") == 0)
            give_hole(sink, line);
        if (is_hole(line))
            continue;
        give_event(sink, line);
        end_ns = GW_MAX(end_ns, line->time_ns);
        sink->on_progress(sink->ctx, end_ns);
    }
    return end_ns;
}

void script_play(const struct script_opts *opts, struct script_result *result)
{
    *result = (struct script_result){ 0 };
    struct player player = { opts, result };
    const struct gw_trace_info info = { .domain = opts->machine ? "ust" : "kernel",
                                        .kernel_release = opts->kernel_release,
                                        .tracer_major = 2,
                                        .tracer_minor = 13,
                                        .has_cpu = true };
    struct gw_tracker *tracker = gw_tracker_new(
        &(struct gw_tracker_opts){ &info, &opts->machine, opts->machine != NULL, opts->strategy, opts->is_partial,
                                   .listener = { &player, on_interval, on_incoherence, on_inferred, on_thread,
                                                 on_withdrawn, on_restored, .on_batch = on_batch } });
    gw_tracker_know_settings(tracker, !opts->doubts_settings);
    player.sink = gw_tracker_sink(tracker);

    GW_VECTOR(struct line) lines = { 0 };
    char *text = gw_strdup(opts->script), *rest = NULL;
    for (char *line = strtok_r(text, ";", &rest); line; line = strtok_r(NULL, ";", &rest))
        parse(line, GW_PUSH(lines));
    gw_tracker_finish(tracker, play_lines(&player.sink, lines.at, lines.len));

    struct gw_model_status models[GW_MODELS_MAX];
    const size_t count = gw_tracker_models(tracker, models);
    if (models[count - 1].fault)
        APPEND(result->fault, "%s", models[count - 1].fault);
    gw_tracker_free(tracker);
    free(lines.at);
    free(text);
}
