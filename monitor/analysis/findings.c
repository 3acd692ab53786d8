/* Counts what a trace's models find, and gives it out as records. */
#include "monitor/analysis/follower.h"
#include "monitor/format/format.h"

#include <stdio.h>
#include <stdlib.h>

struct gw_model_share *gw_follower_share(struct gw_follower *follower, const char *model)
{
    size_t at = 0;
    while (at < follower->in_window.len && follower->in_window.at[at].name != model)
        at++;
    if (at == follower->in_window.len)
        *GW_PUSH(follower->in_window) = (struct gw_model_share){ model };
    return &follower->in_window.at[at];
}

GW_APART void emit_part(struct gw_follower *follower, const struct gw_interval *interval)
{
    struct gw_source *source = follower->source;
    struct gw_interval part;
    if (source->tally.summary.has_window) {
        const int64_t ns = GW_MIN(interval->end_ns, source->analysis->settings->to_ns) -
                           GW_MAX(interval->begin_ns, source->analysis->settings->from_ns);
        if (ns <= 0)
            return;
        struct gw_model_share *share = gw_follower_share(follower, interval->subject.model);
        share->certain_ns += gw_is_known(interval->certainty) ? (double)ns : 0;
        share->total_ns += (double)ns;
        gw_span_widen(&follower->reach, (struct gw_span){ interval->begin_ns, interval->end_ns });
    }
    if (!follower->replay || (interval = gw_replay_interval(follower->replay, follower->tracker, interval, &part)))
        gw_follower_emit(follower, GW_OUT_INTERVAL, interval);
}

static void on_interval(void *ctx, const struct gw_interval *interval)
{
    struct gw_follower *follower = ctx;
    if (GW_UNLIKELY(follower->replay || follower->source->tally.summary.has_window))
        emit_part(follower, interval);
    else
        gw_follower_emit(follower, GW_OUT_INTERVAL, interval);
}

static void on_batch(void *ctx, const struct gw_interval_batch *batch)
{
    struct gw_follower *follower = ctx;
    bool is_whole = !follower->source->tally.summary.has_window;
    for (size_t i = 0; follower->replay && i < batch->len; i++)
        is_whole &= gw_replay_is_new(follower->replay, batch->at[i].begin_ns);
    if (is_whole)
        gw_emit_batch(follower->source->analysis->subscribers, &follower->origin, batch);
    for (size_t i = 0; !is_whole && i < batch->len; i++) {
        struct gw_interval interval;
        batch->expand(batch->ctx, &batch->at[i], &interval);
        emit_part(follower, &interval);
    }
}

static int64_t now_of(const struct gw_follower *follower)
{
    return follower->moment.are_models_ahead ? follower->moment.now_ns : gw_tracker_progress(follower->tracker).now_ns;
}

static void on_incoherence(void *ctx, const struct gw_incoherence *incoherence)
{
    struct gw_follower *follower = ctx;
    struct gw_source *source = follower->source;
    if (!gw_source_touches(source, incoherence->time_ns, incoherence->time_ns))
        return;
    gw_tally_any_repair(&source->tally, &incoherence->subject);
    if (gw_replay_is_repeat(follower->replay, follower->tracker))
        return;
    source->tally.summary.incoherences++;
    source->tally.summary.unexplained += !incoherence->gap;
    if (!incoherence->gap)
        source->unexplained_domains |= gw_domain_bit(follower->info->domain);
    gw_tally_repair(&source->tally, &incoherence->subject);
    gw_held_incoherence(&follower->held, incoherence, now_of(follower));
}

static void on_inferred(void *ctx, const struct gw_inferred *inferred)
{
    struct gw_follower *follower = ctx;
    struct gw_source *source = follower->source;
    if (!gw_source_touches(source, inferred->guess.time_ns, inferred->guess.time_ns))
        return;
    gw_tally_any_repair(&source->tally, &inferred->subject);
    const bool is_repeat = gw_replay_is_repeat(follower->replay, follower->tracker);
    if (!is_repeat) {
        source->tally.summary.inferred++;
        gw_tally_repair(&source->tally, &inferred->subject);
    }
    gw_held_inferred(&follower->held, inferred, now_of(follower), is_repeat);
}

static void give_finding(void *ctx, enum gw_record_type type, const void *record)
{
    struct gw_follower *follower = ctx;
    gw_follower_emit(follower, type, record);
    GW_TELL(follower->source, on_findings, follower->source, type, record, 1);
}

static void on_pause(void *ctx)
{
    gw_held_flush(&((struct gw_follower *)ctx)->held);
}

static void on_thread(void *ctx, const struct gw_thread_totals *totals)
{
    struct gw_follower *follower = ctx;
    struct gw_source *source = follower->source;
    struct gw_thread_totals part;
    if (follower->replay)
        totals = gw_replay_thread(follower->replay, follower->tracker, totals, &part);
    if (!totals || !gw_source_touches(source, totals->begin_ns, totals->end_ns))
        return;
    if (source->tally.summary.has_window)
        gw_span_widen(&follower->reach, (struct gw_span){ totals->begin_ns, totals->end_ns });
    if (source->analysis->tallies_threads) {
        const struct gw_thread_totals shown = gw_totals_after_sleep(totals);
        gw_tally_thread(&source->tally, &shown);
    }
    gw_follower_emit(follower, GW_OUT_THREAD, totals);
}

void gw_follower_describe(void *ctx)
{
    struct gw_follower *follower = ctx;
    struct gw_source *source = follower->source;
    struct gw_model_status models[GW_MODELS_MAX];
    const struct gw_source_record record = { follower->info, models, gw_tracker_models(follower->tracker, models) };
    struct gw_text line = { 0 };
    gw_format_json(&line, GW_OUT_SOURCE, &follower->origin, &record);
    const uint64_t hash = gw_hash_bytes(line.at, line.len);
    free(line.at);
    if (hash != follower->described)
        gw_follower_emit(follower, GW_OUT_SOURCE, &record);
    follower->described = hash;

    for (size_t i = 0; i < record.model_count; i++) {
        const uint32_t bit = 1U << (record.model_count - 1 - i); /* Users' models come last in every trace. */
        struct gw_error err = { 0 };
        if (!models[i].fault || source->faulty_models & bit)
            continue;
        source->faulty_models |= bit;
        gw_error_add(&err, "%s", models[i].fault);
        gw_source_fail(source, &err);
    }
}

static bool lacks_namespace(struct gw_tracker *tracker, const char *model)
{
    struct gw_model_status models[GW_MODELS_MAX];
    for (size_t i = 0, count = gw_tracker_models(tracker, models); i < count; i++)
        if (models[i].name == model)
            return models[i].lacks_namespace;
    return false;
}

static void on_withdrawn(void *ctx, const char *model)
{
    struct gw_follower *follower = ctx;
    GW_TELL(follower->source, on_withdrawn, follower, model);
    char until[96] = "in this trace";
    if (!follower->is_finished)
        snprintf(until, sizeof until, "until the events have agreed for %d minutes",
                 (int)(GW_AGREEMENT_NS / GW_NS_PER_S / 60));
    if (gw_tracker_counters(follower->tracker)->of[GW_COUNTER_INSTANCES_DROPPED])
        GW_SOURCE_SAY(
            follower->source, "%s",
            "there are more threads than gapwatch can follow, or has memory for, so it will call nothing certain");
    else if (!follower->has_told_withdrawn)
        GW_SOURCE_SAY(follower->source,
                      "the model \"%s\" misses events that no gap explains, so it and the models that rest on it call "
                      "nothing certain %s. If the session has filters or trackers, --partial silences this%s",
                      model, until,
                      lacks_namespace(follower->tracker, model)
                          ? ". If it traces containers, their threads share ids: run \"lttng add-context -u -t pid_ns\""
                          : "");
    follower->has_told_withdrawn = true;
    if (follower->described)
        gw_follower_describe(follower);
}

static void on_restored(void *ctx)
{
    struct gw_follower *follower = ctx;
    GW_SOURCE_SAY(follower->source, "%s",
                  "the events have agreed with the models for long enough, so certainty is given back");
    follower->has_told_withdrawn = false;
    gw_follower_describe(follower);
}

static bool needs_intervals(const struct gw_source *source)
{
    return source->tally.summary.has_window || gw_is_wanted(source->analysis->subscribers, GW_OUT_INTERVAL);
}

struct gw_listener gw_follower_listen(struct gw_follower *follower)
{
    follower->held = (struct gw_held){ give_finding, follower };
    return (struct gw_listener){ .ctx = follower,
                                 .on_interval = needs_intervals(follower->source) ? on_interval : NULL,
                                 .on_incoherence = on_incoherence,
                                 .on_inferred = on_inferred,
                                 .on_thread = on_thread,
                                 .on_withdrawn = on_withdrawn,
                                 .on_restored = on_restored,
                                 .on_pause = on_pause,
                                 .on_batch = on_batch };
}
