#include "monitor/analysis/source.h"

#include "monitor/analysis/resized.h"
#include "monitor/format/format.h"
#include "monitor/format/words.h"
#include "transport/handover/handover.h"
#include "transport/position.h"

#include <stdio.h>
#include <stdlib.h>

#define TELL(source, callback, ...)                                                                      \
    for (const struct gw_observer *observer = (source)->analysis->observers.at,                          \
                                  *end = observer ? observer + (source)->analysis->observers.len : NULL; \
         observer != end; observer++)                                                                    \
        if (observer->callback)                                                                          \
    observer->callback(observer->ctx, __VA_ARGS__)

static void emit(const struct gw_follower *follower, enum gw_record_type type, const void *record)
{
    gw_emit(follower->source->analysis->subscribers, type, &follower->origin, record);
}

/* An empty stretch touches the window if its instant lies in it. */
static bool touches(const struct gw_source *source, int64_t begin_ns, int64_t end_ns)
{
    return begin_ns < source->analysis->settings->to_ns &&
           GW_MAX(end_ns, begin_ns + 1) > source->analysis->settings->from_ns;
}

void gw_source_fail(struct gw_source *source, const struct gw_error *err)
{
    gw_subscribers_flush(source->analysis->subscribers);
    gw_say("%s: %s", source->name, err->text);
    source->tally.summary.is_complete = false;
}

static struct gw_model_share *share_in_window(struct gw_follower *follower, const char *model)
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
        struct gw_model_share *share = share_in_window(follower, interval->subject.model);
        share->certain_ns += gw_is_known(interval->certainty) ? (double)ns : 0;
        share->total_ns += (double)ns;
    }
    if (!follower->replay || (interval = gw_replay_interval(follower->replay, follower->tracker, interval, &part)))
        emit(follower, GW_OUT_INTERVAL, interval);
}

static void on_interval(void *ctx, const struct gw_interval *interval)
{
    struct gw_follower *follower = ctx;
    if (GW_UNLIKELY(follower->replay || follower->source->tally.summary.has_window))
        emit_part(follower, interval);
    else
        emit(follower, GW_OUT_INTERVAL, interval);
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
        batch->spell_out(batch->ctx, &batch->at[i], &interval);
        emit_part(follower, &interval);
    }
}

static unsigned domain_bit(const char *domain)
{
    return domain && strcmp(domain, "kernel") == 0 ? 1 : 2;
}

static int64_t now_of(const struct gw_follower *follower)
{
    return follower->moment.doubts ? follower->moment.now_ns : gw_tracker_progress(follower->tracker).now_ns;
}

static void on_incoherence(void *ctx, const struct gw_incoherence *incoherence)
{
    struct gw_follower *follower = ctx;
    struct gw_source *source = follower->source;
    if (!touches(source, incoherence->time_ns, incoherence->time_ns) ||
        gw_replay_is_repeat(follower->replay, follower->tracker))
        return;
    source->tally.summary.incoherences++;
    source->tally.summary.unexplained += !incoherence->gap;
    if (!incoherence->gap)
        source->unexplained_domains |= domain_bit(follower->info->domain);
    gw_tally_repair(&source->tally, &incoherence->subject);
    gw_held_incoherence(&follower->held, incoherence, now_of(follower));
}

static void on_inferred(void *ctx, const struct gw_inferred *inferred)
{
    struct gw_follower *follower = ctx;
    struct gw_source *source = follower->source;
    if (!touches(source, inferred->guess.time_ns, inferred->guess.time_ns))
        return;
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
    emit(follower, type, record);
    TELL(follower->source, on_findings, follower->source, type, record, 1);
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
    if (!totals || !touches(source, totals->begin_ns, totals->end_ns))
        return;
    if (source->analysis->tallies_threads) {
        const struct gw_thread_totals shown = gw_totals_after_sleep(totals);
        gw_tally_thread(&source->tally, &shown);
    }
    emit(follower, GW_OUT_THREAD, totals);
}

static void describe(void *ctx)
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
        emit(follower, GW_OUT_SOURCE, &record);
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
    const char *name = follower->source->name;
    char until[96] = "in this trace";
    if (!follower->is_finished)
        snprintf(until, sizeof until, "until the events have agreed for %d minutes",
                 (int)(GW_AGREEMENT_NS / GW_NS_PER_S / 60));
    if (gw_tracker_counters(follower->tracker)->of[GW_COUNTER_INSTANCES_DROPPED])
        gw_say(
            "%s: there are more threads than gapwatch can follow, or has memory for, so it will call nothing certain",
            name);
    else if (!follower->has_told_withdrawn)
        gw_say("%s: the model \"%s\" misses events that no gap explains, so it and the models that rest on it call "
               "nothing certain %s. If the session has filters or trackers, --partial silences this%s",
               name, model, until,
               lacks_namespace(follower->tracker, model)
                   ? ". If it traces containers, their threads share ids: run \"lttng add-context -u -t pid_ns\""
                   : "");
    follower->has_told_withdrawn = true;
    if (follower->described)
        describe(follower);
}

static void on_restored(void *ctx)
{
    struct gw_follower *follower = ctx;
    gw_say("%s: the events have agreed with the models for long enough, so certainty is given back",
           follower->source->name);
    follower->has_told_withdrawn = false;
    describe(follower);
}

void gw_source_set_partial(struct gw_source *source, const char *domain)
{
    source->partial_domains |= domain_bit(domain);
    if (!(source->unexplained_domains & ~source->partial_domains))
        TELL(source, on_news, source, GW_SOURCE_HIDES_EVENTS);
    for (size_t i = 0; i < source->followers.len; i++) {
        struct gw_follower *follower = source->followers.at[i];
        if (follower->tracker && domain_bit(follower->info->domain) == domain_bit(domain)) {
            gw_tracker_withdraw(follower->tracker);
            if (follower->described)
                describe(follower);
        }
    }
}

void gw_source_know_settings(struct gw_source *source, const char *domain, bool are_known)
{
    source->known_domains = (source->known_domains & ~domain_bit(domain)) | (are_known ? domain_bit(domain) : 0);
    for (size_t i = 0; i < source->followers.len; i++) {
        const struct gw_follower *follower = source->followers.at[i];
        if (follower->tracker && domain_bit(follower->info->domain) == domain_bit(domain))
            gw_tracker_know_settings(follower->tracker, are_known);
    }
}

static bool needs_intervals(const struct gw_source *source)
{
    return source->tally.summary.has_window || gw_is_wanted(source->analysis->subscribers, GW_OUT_INTERVAL);
}

static struct gw_listener listener_of(struct gw_follower *follower)
{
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
    opts.is_partial |= source->partial_domains & domain_bit(info->domain);
    opts.is_partial |= info->repaired_by != NULL;
    if (info->repaired_by)
        gw_say("%s: this copy holds events that %s inferred, so nothing in it is called certain; analyse the original "
               "for that",
               source->name, info->repaired_by);
    opts.info = follower->info = info;
    opts.listener = listener_of(follower);
    follower->held = (struct gw_held){ give_finding, follower };
    gw_origin_init(&follower->origin, source->name, info->id);
    if (!follower->tracker) {
        follower->tracker = gw_tracker_new(&opts);
        gw_tracker_know_settings(follower->tracker, source->known_domains & domain_bit(info->domain));
        *sink = gw_tracker_sink(follower->tracker);
    }
    TELL(source, on_trace_open, follower);
}

static void on_packet_in(void *ctx, const struct gw_stream_status *stream, struct gw_packet *packet)
{
    struct gw_follower *follower = ctx;
    TELL(follower->source, on_packet_in, follower, stream, packet);
}

static void on_packet_done(void *ctx, const struct gw_stream_status *stream, const struct gw_packet_info *packet,
                           uint64_t events)
{
    struct gw_follower *follower = ctx;
    TELL(follower->source, on_packet_done, follower, stream, packet, events);
}

static void note_short_count(struct gw_source *source, const struct gw_follower *follower)
{
    const struct gw_doubts *doubts = gw_follower_doubts(follower);
    source->is_count_short |=
        gw_doubts_have(doubts, GW_DOUBT_ENDED_FULL) || gw_doubts_have(doubts, GW_DOUBT_COUNTER_NARROW);
}

static void on_gaps(void *ctx, const struct gw_gap *gaps, size_t count)
{
    struct gw_follower *follower = ctx;
    struct gw_source *source = follower->source;
    /* The windows of one rise share a count, so they are in the window together or not at all. */
    bool is_inside = false, is_nearby = false;
    for (size_t i = 0; i < count; i++) {
        is_inside |= touches(source, gaps[i].begin_ns, gaps[i].end_ns);
        is_nearby |= touches(source, gaps[i].outer_begin_ns, gaps[i].outer_end_ns);
    }
    source->tally.summary.nearby_gaps += is_nearby && !is_inside;
    if (!is_inside)
        return;
    struct gw_gap *told = memcpy(gw_alloc(count, sizeof *told), gaps, count * sizeof *told);
    TELL(source, on_gaps, follower, told, count);
    size_t losses = 0;
    for (size_t i = 0; i < count; i++) {
        emit(follower, GW_OUT_GAP, &told[i]);
        if (told[i].cause != GW_GAP_CLEARED) {
            gw_tally_gap(&source->tally, &told[i]);
            told[losses++] = told[i];
        }
    }
    note_short_count(source, follower);
    if (losses)
        TELL(source, on_findings, source, GW_OUT_GAP, told, losses);
    free(told);
}

static void on_spliced(void *ctx, const struct gw_spliced *spliced)
{
    struct gw_follower *follower = ctx;
    struct gw_source *source = follower->source;
    struct gw_recovery *told = gw_alloc(spliced->gap_count, sizeof *told);
    bool is_inside = false;
    size_t carrier = 0;
    for (size_t i = 0; i < spliced->gap_count; i++) {
        const struct gw_gap *gap = &spliced->gaps[i];
        is_inside |= touches(source, gap->begin_ns, gap->end_ns);
        carrier = gap->events_lost == GW_COUNT_UNKNOWN ? carrier : i;
        told[i] = (struct gw_recovery){ gap->id, gap->cpu, gap->begin_ns, gap->end_ns, spliced->result };
    }
    told[carrier].events_recovered = spliced->events_recovered;
    for (size_t i = 0; is_inside && i < spliced->gap_count; i++) {
        source->tally.summary.recoveries[spliced->result]++;
        source->tally.summary.events_recovered += told[i].events_recovered;
        emit(follower, GW_OUT_RECOVERY, &told[i]);
    }
    if (is_inside)
        TELL(source, on_spliced, source, spliced);
    free(told);
}

void gw_follower_splice(struct gw_follower *follower, struct gw_snapshots *snapshots)
{
    follower->snapshots = snapshots;
    follower->splice = gw_splice_new(follower->trace, &(struct gw_splice_opts){ snapshots, follower, on_spliced });
}

static void on_unobserved(void *ctx, const struct gw_unobserved *stretch)
{
    struct gw_follower *follower = ctx;
    TELL(follower->source, on_unobserved, follower, stretch);
}

static void on_error(void *ctx, const struct gw_error *err)
{
    gw_source_fail(((struct gw_follower *)ctx)->source, err);
}

static void on_notice(void *ctx, const char *text)
{
    gw_say("%s: %s", ((struct gw_follower *)ctx)->source->name, text);
}

void gw_source_gap(struct gw_source *source, const struct gw_gap *gap)
{
    gw_tally_gap(&source->tally, gap);
    gw_emit(source->analysis->subscribers, GW_OUT_GAP, &source->origin, gap);
    TELL(source, on_findings, source, GW_OUT_GAP, gap, 1);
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
    source->name = gw_strdup(name);
    gw_origin_init(&source->origin, source->name, NULL);
    gw_tally_init(&source->tally);
    source->tally.keeps_all = analysis->tallies_all_threads;
    source->tally.summary.has_window =
        analysis->settings->from_ns != GW_TIME_MIN || analysis->settings->to_ns != GW_TIME_MAX;
    source->tally.summary.loss_max = analysis->settings->loss_max;
    *GW_PUSH(analysis->sources) = source;
    TELL(source, on_source_open, source);
    return source;
}

/* The follower with the models takes the heir, and the heir's own is left with the old trace, to be closed. */
static void on_handover(void *ctx, struct gw_trace *heir)
{
    struct gw_follower *follower = ctx, **other = follower->source->followers.at;
    while ((*other)->trace != heir)
        other++;
    (*other)->trace = follower->trace;
    (*other)->splice = NULL;
    (*other)->snapshots = NULL;
    follower->trace = heir;
    if (follower->snapshots)
        gw_follower_splice(follower, follower->snapshots);
    TELL(follower->source, on_handover, follower);
}

static struct gw_trace_opts callbacks_of(struct gw_follower *follower)
{
    const struct gw_analysis_settings *settings = follower->source->analysis->settings;
    return (struct gw_trace_opts){ settings->from_ns, settings->to_ns, follower,      on_open,
                                   describe,          on_gaps,         on_error,      on_packet_in,
                                   on_packet_done,    on_notice,       on_unobserved, on_handover };
}

static struct gw_follower *add_follower(struct gw_source *source)
{
    struct gw_follower *follower = *GW_PUSH(source->followers) = GW_NEW(struct gw_follower);
    follower->source = source;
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

bool gw_analysis_needs_first_pass(const struct gw_analysis *analysis)
{
    return gw_is_wanted(analysis->subscribers, GW_OUT_INTERVAL) || gw_is_wanted(analysis->subscribers, GW_OUT_THREAD);
}

uint32_t gw_source_first_pass(const struct gw_source *source, gw_feed *feed, void *ctx)
{
    const struct gw_analysis *analysis = source->analysis;
    return gw_analysis_needs_first_pass(analysis)
               ? gw_first_pass_run(&analysis->settings->tracker, source->snapshots, feed, ctx)
               : 0;
}

static struct gw_trace *open_finished(struct gw_source *source, uint32_t withdrawn)
{
    struct gw_trace *trace = gw_source_open_trace(source);
    struct gw_follower *follower = source->followers.at[source->followers.len - 1];
    follower->is_finished = true;
    follower->withdrawn = withdrawn;
    return trace;
}

struct gw_trace *gw_source_open_finished_trace(struct gw_source *source, gw_feed *feed, void *ctx)
{
    return open_finished(source, gw_source_first_pass(source, feed, ctx));
}

struct gw_trace *gw_source_open_trace_ahead(struct gw_source *source, struct gw_ahead *ahead)
{
    if (!ahead->trace)
        return open_finished(source, ahead->withdrawn);
    struct gw_follower *follower = add_follower(source);
    const struct gw_trace_opts callbacks = callbacks_of(follower);
    const struct gw_listener listener = listener_of(follower);
    follower->is_finished = true;
    follower->trace = ahead->trace;
    follower->tracker = ahead->tracker;
    ahead->trace = NULL;
    ahead->tracker = NULL;
    gw_trace_redirect(follower->trace, &callbacks);
    if (follower->tracker)
        gw_tracker_redirect(follower->tracker, &listener);
    gw_backlog_give(&ahead->backlog, &callbacks, &listener, &follower->moment);
    return follower->trace;
}

static void add_up(struct gw_source *source, struct gw_follower *follower)
{
    const struct gw_trace_stats *stats = gw_trace_stats(follower->trace);
    struct gw_summary *summary = &source->tally.summary;
    summary->events += stats->events;
    if (stats->first_ns <= stats->last_ns && touches(source, stats->first_ns, stats->last_ns + 1)) {
        summary->begin_ns = GW_MIN(summary->begin_ns, GW_MAX(stats->first_ns, source->analysis->settings->from_ns));
        summary->end_ns = GW_MAX(summary->end_ns, GW_MIN(stats->last_ns, source->analysis->settings->to_ns));
    }
    gw_tally_counters(&source->tally, &stats->counters);
    gw_doubts_add(&summary->doubts, &stats->doubts);
    note_short_count(source, follower);
    if (!follower->tracker)
        return;
    gw_tracker_finish(follower->tracker, GW_MAX(stats->last_ns, stats->unread_until_ns));
    struct gw_doubts doubts = gw_tracker_doubts(follower->tracker);
    if (stats->read_from_ns != GW_TIME_MIN || stats->last_ns > stats->read_until_ns) {
        summary->is_excerpt = true;
        doubts.found &= ~(1U << GW_DOUBT_SWITCHES_ABSENT);
    }
    gw_doubts_add(&summary->doubts, &doubts);
    const unsigned domain = domain_bit(follower->info->domain);
    if (source->partial_domains & domain || source->analysis->settings->tracker.is_partial)
        summary->is_partial = true;
    else
        *(source->known_domains & domain ? &summary->assumes_unchanged : &summary->assumes_unfiltered) = true;
    const struct gw_counters *counters = gw_tracker_counters(follower->tracker);
    gw_tally_counters(&source->tally, counters);
    if (counters->of[GW_COUNTER_INSTANCES_DROPPED])
        gw_say("%s: %s of threads or instances past the limit went unchecked", source->name,
               gw_words_counted(counters->of[GW_COUNTER_INSTANCES_DROPPED], "event").text);
    struct gw_model_status models[GW_MODELS_MAX];
    for (size_t i = 0, count = gw_tracker_models(follower->tracker, models); i < count; i++) {
        if (summary->has_window) {
            const struct gw_model_share *share = share_in_window(follower, models[i].name);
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
    size_t at = 0;
    while (source->followers.at[at]->trace != trace)
        at++;
    struct gw_follower *follower = source->followers.at[at];
    source->followers.at[at] = source->followers.at[--source->followers.len];
    add_up(source, follower);
    if (follower->tracker)
        TELL(source, on_trace_close, follower);
    if (gw_trace_is_outlived(trace))
        TELL(source, on_outlived, follower);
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
    TELL(source, on_source_close, source);
    TELL(source, on_news, source, GW_SOURCE_ENDED);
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
    TELL(source, on_news, source, GW_SOURCE_CAUGHT_UP);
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
    TELL(source, on_tick, source, now_ms);
}
