#include "monitor/alert/outputs.h"

#include "monitor/alert/state.h"
#include "monitor/format/words.h"
#include "monitor/records/exposition.h"

#include <stdlib.h>

#define DROPPING_MS 3000 /* How long a drop counts as a failure. Longer than output_failing holds, so each is told. */
#define STEP_MS_MAX 500  /* A longer step between two reports is gapwatch's own pause, and not the output's. */

static const struct kind {
    const char *label; /* In metrics. */
    const char *word;  /* In /healthz. */
    enum gw_rule rule; /* GW_RULE_COUNT if it never counts as failing. */
    const char *lead;  /* Of the alert's message. */
    const char *unit;
    bool is_said; /* On standard error, from here. The others' owners do that. */
} kinds[] = {
    [GW_OUTPUT_STDOUT] = { "stdout", "output", GW_RULE_OUTPUT_FAILING, "cannot write to standard output", "record",
                           true },
    [GW_OUTPUT_STDERR] = { "stderr", "output", GW_RULE_OUTPUT_FAILING, "cannot write to standard error", "line", true },
    [GW_OUTPUT_LOG] = { "log", "output", GW_RULE_OUTPUT_FAILING, "cannot write the log", "record", true },
    [GW_OUTPUT_STORE] = { "store", "store_full", GW_RULE_STORE_FULL, "cannot write the store", "record" },
    [GW_OUTPUT_DESTINATION] = { "destination", "destination", GW_RULE_OUTPUT_FAILING, "cannot notify this destination",
                                "notification" },
    [GW_OUTPUT_BUS] = { "bus", "bus_unreachable", GW_RULE_BUS_UNREACHABLE, "the bus is out of reach", "record" },
    /* A browser that sleeps is no fault of gapwatch's, and the client is told what it missed. */
    [GW_OUTPUT_PAGE] = { "page", NULL, GW_RULE_COUNT },
};

struct gw_output_state {
    const struct kind *kind;
    char *name;
    char *cause;                      /* NULL while it works. */
    uint64_t dropped, dropped_before; /* In all, and when it last worked. */
    uint64_t progress, tick;
    uint64_t reported_ms, stalled_ms, dropping_until_ms, failed_ms;
};

static struct gw_output_state *state_of(struct gw_outputs *outputs, const struct gw_output_report *report)
{
    for (size_t i = 0; i < outputs->all.len; i++)
        if (outputs->all.at[i].kind == &kinds[report->kind] && strcmp(outputs->all.at[i].name, report->name) == 0)
            return &outputs->all.at[i];
    struct gw_output_state *state = GW_PUSH(outputs->all);
    *state = (struct gw_output_state){ &kinds[report->kind], gw_strdup(report->name) };
    return state;
}

/* Returns NULL if it works. */
static char *find_cause(struct gw_output_state *state, const struct gw_output_report *report, uint64_t now_ms)
{
    const bool is_stalled = report->has_backlog && report->progress == state->progress;
    state->stalled_ms = is_stalled ? state->stalled_ms + GW_MIN(now_ms - state->reported_ms, STEP_MS_MAX) : 0;
    state->dropping_until_ms = report->dropped > state->dropped ? now_ms + DROPPING_MS : state->dropping_until_ms;
    state->reported_ms = now_ms;
    state->progress = report->progress;
    state->dropped = report->dropped;

    const char *cause = report->fault && report->fault[0] ? report->fault
                        : report->patience_ms && state->stalled_ms >= report->patience_ms
                            ? "it has stopped taking anything"
                        : now_ms < state->dropping_until_ms ? "it is not keeping up"
                                                            : NULL;
    if (!cause || state->kind->rule == GW_RULE_COUNT)
        return NULL;
    if (state->dropped <= state->dropped_before)
        return gw_strdup(cause);
    return gw_format("%s; %s dropped", cause,
                     gw_words_counted(state->dropped - state->dropped_before, state->kind->unit).text);
}

void gw_outputs_report(struct gw_alert_service *service, const struct gw_output_report *report)
{
    const uint64_t now_ms = gw_alert_service_now_ms(service);
    struct gw_output_state *state = state_of(&service->outputs, report);
    const struct kind *kind = state->kind;
    char *cause = find_cause(state, report, now_ms);
    if (kind->is_said && cause && !state->cause)
        gw_say("cannot write to %s: %s", state->name, cause);
    if (kind->is_said && !cause && state->cause)
        gw_say("%s works again, and missed %s", state->name,
               gw_words_counted(state->dropped - state->dropped_before, kind->unit).text);
    state->failed_ms = state->cause ? state->failed_ms : now_ms;
    state->dropped_before = cause ? state->dropped_before : state->dropped;
    state->tick = service->outputs.ticks;
    free(state->cause);
    state->cause = cause;
    if (cause)
        gw_alerts_raise(service, kind->rule, state->name, NULL, "%s: %s", kind->lead, cause);
    else if (kind->rule != GW_RULE_COUNT)
        gw_alerts_clear(service, kind->rule, state->name, NULL);
}

bool gw_outputs_is_failing(struct gw_alert_service *service, enum gw_output_kind kind)
{
    for (size_t i = 0; i < service->outputs.all.len; i++)
        if (service->outputs.all.at[i].kind == &kinds[kind] && service->outputs.all.at[i].cause)
            return true;
    return false;
}

static void release(const struct gw_output_state *state)
{
    free(state->name);
    free(state->cause);
}

void gw_outputs_tick(struct gw_alert_service *service)
{
    struct gw_outputs *outputs = &service->outputs;
    for (size_t i = outputs->all.len; i--;) {
        const struct gw_output_state *state = &outputs->all.at[i];
        if (state->tick == outputs->ticks)
            continue;
        if (state->cause)
            gw_alerts_clear(service, state->kind->rule, state->name, NULL);
        release(state);
        outputs->all.at[i] = outputs->all.at[--outputs->all.len];
    }
    outputs->ticks++;
}

void gw_outputs_write_metrics(const struct gw_outputs *outputs, struct gw_text *out)
{
    static const char *const families[][2] = {
        { "gapwatch_output_up", "1 while the output works." },
        { "gapwatch_output_dropped_total", "Records that the output has missed. No loss in the tracer." },
    };
    for (size_t i = 0; i < GW_COUNT(families); i++) {
        gw_metric_family(out, families[i][0], families[i][1]);
        for (size_t k = 0; k < outputs->all.len; k++) {
            const struct gw_output_state *state = &outputs->all.at[k];
            gw_metric_count(out, families[i][0], GW_LABELS("output", state->kind->label, "name", state->name),
                            i ? state->dropped : !state->cause);
        }
    }
}

void gw_outputs_list_faults(struct gw_alert_service *service,
                            void (*add)(void *ctx, const char *kind, const char *name, const char *cause), void *ctx)
{
    for (size_t i = 0; i < service->outputs.all.len; i++) {
        const struct gw_output_state *state = &service->outputs.all.at[i];
        /* Nothing is missed while the bus elects a leader, so it has the time that its rule allows. */
        const enum gw_rule rule = state->kind->rule;
        const uint64_t grace_ms = rule == GW_RULE_BUS_UNREACHABLE ? gw_alerts_rule(service, rule)->hold_ms : 0;
        if (state->cause && state->reported_ms - state->failed_ms >= grace_ms)
            add(ctx, state->kind->word, state->name, state->cause);
    }
}

void gw_outputs_fini(struct gw_outputs *outputs)
{
    for (size_t i = 0; i < outputs->all.len; i++)
        release(&outputs->all.at[i]);
    free(outputs->all.at);
}
