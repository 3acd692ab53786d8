#include "monitor/analysis/source.h"

#include "monitor/analysis/follower.h"
#include "monitor/analysis/resized.h"
#include "monitor/format/format.h"
#include "monitor/format/words.h"
#include "transport/handover/handover.h"
#include "transport/position.h"

#include <stdlib.h>

void gw_source_fail(struct gw_source *source, const struct gw_error *err)
{
    gw_subscribers_flush(source->analysis->subscribers);
    GW_SOURCE_SAY(source, "%s", err->text);
    GW_TELL(source, on_failure, source, err);
    source->tally.summary.is_complete = false;
}

void gw_source_set_partial(struct gw_source *source, const char *domain)
{
    source->partial_domains |= gw_domain_bit(domain);
    if (!(source->unexplained_domains & ~source->partial_domains))
        GW_TELL(source, on_news, source, GW_SOURCE_HIDES_EVENTS);
    for (size_t i = 0; i < source->followers.len; i++) {
        struct gw_follower *follower = source->followers.at[i];
        if (follower->tracker && gw_domain_bit(follower->info->domain) == gw_domain_bit(domain)) {
            gw_tracker_withdraw(follower->tracker);
            if (follower->described)
                gw_follower_describe(follower);
        }
    }
}

void gw_source_know_settings(struct gw_source *source, const char *domain, bool are_known)
{
    source->known_domains = (source->known_domains & ~gw_domain_bit(domain)) | (are_known ? gw_domain_bit(domain) : 0);
    for (size_t i = 0; i < source->followers.len; i++) {
        const struct gw_follower *follower = source->followers.at[i];
        if (follower->tracker && gw_domain_bit(follower->info->domain) == gw_domain_bit(domain))
            gw_tracker_know_settings(follower->tracker, are_known);
    }
}

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    struct gw_follower *follower = ctx;
    const struct gw_source *source = follower->source;
    struct gw_trace *elder = follower->tracker ? NULL : gw_source_find_elder(source, info);
    if (elder) {
        gw_trace_add_heir(elder, follower->trace);
        return;
    }
    struct gw_tracker_opts opts = source->analysis->settings->tracker;
    opts.is_finished = follower->is_finished;
    opts.withdrawn = follower->withdrawn;
    opts.is_partial |= source->partial_domains & gw_domain_bit(info->domain);
    opts.is_partial |= info->repaired_by != NULL;
    if (info->repaired_by)
        GW_SOURCE_SAY(source,
                      "%s repaired this copy, which may hold guesses or hide loss, so nothing in it is called certain; "
                      "analyse the original for that",
                      info->repaired_by);
    opts.info = follower->info = info;
    opts.listener = gw_follower_listen(follower);
    gw_origin_init(&follower->origin, source->name, info->id);
    if (!follower->tracker) {
        follower->tracker = gw_tracker_new(&opts);
        gw_tracker_know_settings(follower->tracker, source->known_domains & gw_domain_bit(info->domain));
        *sink = gw_tracker_sink(follower->tracker);
        GW_TELL(source, on_sink, follower, sink);
    }
    GW_TELL(source, on_trace_open, follower);
}

static void on_packet_in(void *ctx, const struct gw_stream_status *stream, struct gw_packet *packet)
{
    struct gw_follower *follower = ctx;
    GW_TELL(follower->source, on_packet_in, follower, stream, packet);
}

static void on_packet_done(void *ctx, const struct gw_stream_status *stream, const struct gw_packet_info *packet,
                           uint64_t events)
{
    struct gw_follower *follower = ctx;
    GW_TELL(follower->source, on_packet_done, follower, stream, packet, events);
}

static void on_unobserved(void *ctx, const struct gw_unobserved *stretch)
{
    struct gw_follower *follower = ctx;
    const struct gw_analysis_settings *settings = follower->source->analysis->settings;
    follower->source->tally.summary.is_window_paused |= stretch->begin_ns != GW_TIME_MIN &&
                                                        stretch->begin_ns <= settings->from_ns &&
                                                        stretch->end_ns >= settings->to_ns;
    GW_TELL(follower->source, on_unobserved, follower, stretch);
}

static void on_error(void *ctx, const struct gw_error *err)
{
    gw_source_fail(((struct gw_follower *)ctx)->source, err);
}

static void on_notice(void *ctx, const char *text)
{
    GW_SOURCE_SAY(((struct gw_follower *)ctx)->source, "%s", text);
}

struct gw_source *gw_source_new(struct gw_analysis *analysis, const char *name)
{
    return gw_source_new_live(analysis, name, NULL);
}

struct gw_source *gw_source_new_live(struct gw_analysis *analysis, const char *name, const struct gw_live_status *live)
{
    struct gw_source *source = GW_NEW(struct gw_source);
    source->analysis = analysis;
    source->live = live;
    source->last_ns = GW_TIME_MIN;
    source->name = gw_strdup(name);
    gw_origin_init(&source->origin, source->name, NULL);
    gw_tally_init(&source->tally);
    source->tally.keeps_all = analysis->tallies_all_threads;
    source->tally.summary.has_window =
        analysis->settings->from_ns != GW_TIME_MIN || analysis->settings->to_ns != GW_TIME_MAX;
    source->tally.summary.loss_max = analysis->settings->loss_max;
    *GW_PUSH(analysis->sources) = source;
    GW_TELL(source, on_source_open, source);
    return source;
}

static size_t index_of(const struct gw_source *source, const struct gw_trace *trace)
{
    size_t at = 0;
    while (source->followers.at[at]->trace != trace)
        at++;
    return at;
}

struct gw_follower *gw_source_follower(const struct gw_source *source, const struct gw_trace *trace)
{
    return source->followers.at[index_of(source, trace)];
}

/* The follower with the models takes the heir, and the heir's own is left with the old trace, to be closed. */
static void on_handover(void *ctx, struct gw_trace *heir)
{
    struct gw_follower *follower = ctx, *other = gw_source_follower(follower->source, heir);
    other->trace = follower->trace;
    other->splice = NULL;
    other->snapshots = NULL;
    follower->trace = heir;
    if (follower->snapshots)
        gw_follower_splice(follower, follower->snapshots);
    GW_TELL(follower->source, on_handover, follower);
}

static struct gw_trace_opts callbacks_of(struct gw_follower *follower)
{
    const struct gw_analysis_settings *settings = follower->source->analysis->settings;
    return (struct gw_trace_opts){ settings->from_ns, settings->to_ns,      follower,
                                   on_open,           gw_follower_describe, gw_follower_take_gaps,
                                   on_error,          on_packet_in,         on_packet_done,
                                   on_notice,         on_unobserved,        on_handover };
}

static struct gw_follower *add_follower(struct gw_source *source)
{
    struct gw_follower *follower = *GW_PUSH(source->followers) = GW_NEW(struct gw_follower);
    follower->source = source;
    follower->reach = GW_NO_SPAN;
    return follower;
}

struct gw_trace *gw_source_open_trace(struct gw_source *source)
{
    struct gw_follower *follower = add_follower(source);
    const struct gw_trace_opts callbacks = callbacks_of(follower);
    follower->trace = gw_trace_new(&callbacks);
    if (source->snapshots)
        gw_follower_splice(follower, source->snapshots);
    return follower->trace;
}

struct gw_trace *gw_source_resume_trace(struct gw_source *source, const void *position, size_t len)
{
    struct gw_trace *trace = gw_source_open_trace(source);
    struct gw_error err = { 0 };
    if (position && gw_position_resume(trace, position, len, &err) < 0)
        gw_source_fail(source, &err);
    return trace;
}

bool gw_analysis_has_timeline(const struct gw_analysis *analysis)
{
    return gw_is_wanted(analysis->subscribers, GW_OUT_INTERVAL) || gw_is_wanted(analysis->subscribers, GW_OUT_THREAD);
}

bool gw_analysis_can_withhold(const struct gw_analysis *analysis)
{
    static const enum gw_record_type types[] = { GW_OUT_INTERVAL, GW_OUT_THREAD };
    for (size_t i = 0; i < GW_COUNT(types); i++)
        for (size_t k = 0; k < analysis->subscribers->of[types[i]].len; k++)
            if (!analysis->subscribers->of[types[i]].at[k].can_withhold)
                return false;
    return gw_analysis_has_timeline(analysis);
}

struct gw_trace *gw_source_open_finished_trace(struct gw_source *source, uint32_t withdrawn)
{
    struct gw_trace *trace = gw_source_open_trace(source);
    struct gw_follower *follower = source->followers.at[source->followers.len - 1];
    follower->is_finished = true;
    follower->withdrawn = withdrawn;
    return trace;
}

struct gw_trace *gw_source_open_trace_ahead(struct gw_source *source, struct gw_ahead *ahead)
{
    if (!ahead->trace)
        return gw_source_open_finished_trace(source, ahead->withdrawn);
    struct gw_follower *follower = add_follower(source);
    const struct gw_trace_opts callbacks = callbacks_of(follower);
    const struct gw_listener listener = gw_follower_listen(follower);
    follower->is_finished = true;
    follower->trace = ahead->trace;
    follower->tracker = ahead->tracker;
    ahead->trace = NULL;
    ahead->tracker = NULL;
    gw_trace_redirect(follower->trace, &callbacks, NULL);
    if (follower->tracker)
        gw_tracker_redirect(follower->tracker, &listener);
    gw_backlog_give(&ahead->backlog, &(struct gw_backlog_takers){ &callbacks, NULL, &listener }, &follower->moment);
    return follower->trace;
}

static void add_up(struct gw_source *source, struct gw_follower *follower)
{
    const struct gw_trace_stats *stats = gw_trace_stats(follower->trace);
    struct gw_summary *summary = &source->tally.summary;
    summary->events += stats->events;
    source->last_ns = GW_MAX(source->last_ns, stats->last_ns);
    if (stats->first_ns <= stats->last_ns && gw_source_touches(source, stats->first_ns, stats->last_ns + 1)) {
        summary->begin_ns = GW_MIN(summary->begin_ns, GW_MAX(stats->first_ns, source->analysis->settings->from_ns));
        summary->end_ns = GW_MAX(summary->end_ns, GW_MIN(stats->last_ns, source->analysis->settings->to_ns));
    }
    gw_tally_counters(&source->tally, &stats->counters);
    gw_doubts_add(&summary->doubts, &stats->doubts);
    gw_source_note_short_count(source, follower);
    if (!follower->tracker)
        return;
    gw_tracker_finish(follower->tracker, GW_MAX(stats->last_ns, stats->unread_until_ns));
    source->has_overclaimed |= gw_tracker_has_overclaimed(follower->tracker);
    struct gw_doubts doubts = gw_tracker_doubts(follower->tracker);
    if (stats->read_from_ns != GW_TIME_MIN || stats->last_ns > stats->read_until_ns) {
        summary->is_excerpt = true;
        doubts.found &= ~(1U << GW_DOUBT_SWITCHES_ABSENT);
    }
    gw_doubts_add(&summary->doubts, &doubts);
    const unsigned domain = gw_domain_bit(follower->info->domain);
    if (source->partial_domains & domain || source->analysis->settings->tracker.is_partial)
        summary->is_partial = true;
    else
        *(source->known_domains & domain ? &summary->assumes_unchanged : &summary->assumes_unfiltered) = true;
    const struct gw_counters *counters = gw_tracker_counters(follower->tracker);
    gw_tally_counters(&source->tally, counters);
    if (counters->of[GW_COUNTER_INSTANCES_DROPPED])
        GW_SOURCE_SAY(source, "%s of threads or instances past the limit went unchecked",
                      gw_words_counted(counters->of[GW_COUNTER_INSTANCES_DROPPED], "event").text);
    struct gw_model_status models[GW_MODELS_MAX];
    for (size_t i = 0, count = gw_tracker_models(follower->tracker, models); i < count; i++) {
        if (summary->has_window) {
            const struct gw_model_share *share = gw_follower_share(follower, models[i].name);
            models[i].certain_ns = models[i].is_withdrawn ? 0 : share->certain_ns;
            models[i].total_ns = share->total_ns;
        }
        gw_tally_time(&source->tally, models[i].name, models[i].certain_ns, models[i].total_ns);
        if (follower->is_finished && models[i].is_used && models[i].is_withdrawn && models[i].bounds_threads)
            gw_tally_unbound_threads(&source->tally);
    }
}

void gw_source_close_trace(struct gw_source *source, struct gw_trace *trace)
{
    const size_t at = index_of(source, trace);
    struct gw_follower *follower = source->followers.at[at];
    source->followers.at[at] = source->followers.at[--source->followers.len];
    add_up(source, follower);
    if (follower->tracker)
        GW_TELL(source, on_trace_close, follower);
    if (gw_trace_is_outlived(trace))
        GW_TELL(source, on_outlived, follower);
    gw_tracker_free(follower->tracker);
    gw_held_fini(&follower->held);
    gw_trace_free(trace);
    gw_origin_fini(&follower->origin);
    free(follower->in_window.at);
    free(follower);
}

bool gw_source_meets_window(const struct gw_source *source)
{
    return !gw_summary_is_outside(&source->tally.summary);
}

enum gw_exit_status gw_source_finish(struct gw_source *source)
{
    GW_TELL(source, on_source_close, source);
    GW_TELL(source, on_news, source, GW_SOURCE_ENDED);
    size_t at = 0;
    while (source->analysis->sources.at[at] != source)
        at++;
    source->analysis->sources.at[at] = source->analysis->sources.at[--source->analysis->sources.len];
    const struct gw_summary *summary = gw_tally_close(&source->tally);
    gw_emit(source->analysis->subscribers, GW_OUT_SUMMARY, &source->origin, summary);
    const enum gw_exit_status status = !gw_summary_whole(summary).is_complete ? GW_EXIT_FAILED
                                       : gw_summary_is_trusted(summary) || gw_summary_is_outside(summary)
                                           ? GW_EXIT_CLEAN
                                           : GW_EXIT_FOUND;
    gw_tally_fini(&source->tally);
    gw_origin_fini(&source->origin);
    free(source->followers.at);
    free(source->name);
    free(source);
    return status;
}

void gw_analysis_fini(struct gw_analysis *analysis)
{
    free(analysis->observers.at);
    free(analysis->sources.at);
    free(analysis->relays.at);
}

void gw_source_caught_up(struct gw_source *source)
{
    GW_TELL(source, on_news, source, GW_SOURCE_CAUGHT_UP);
}

void gw_source_tick(struct gw_source *source, uint64_t now_ms)
{
    /* Beacons move the window on in a quiet session. This is for one that has gone silent altogether. */
    for (size_t i = 0; i < source->followers.len; i++) {
        struct gw_follower *follower = source->followers.at[i];
        const int64_t last_ns = gw_trace_stats(follower->trace)->last_ns;
        if (last_ns != follower->last_ns_at_tick)
            follower->moved_ms = now_ms;
        else if (follower->tracker && (int64_t)(now_ms - follower->moved_ms) * GW_NS_PER_MS >=
                                          source->analysis->settings->tracker.horizon_ns * 3 / 4)
            gw_tracker_drain(follower->tracker);
        follower->last_ns_at_tick = last_ns;
    }
    GW_TELL(source, on_tick, source, now_ms);
}
