#include "transport/stream.h"

#include <math.h>

/* A kernel thread that flushes packets soon sleeps, which is an event unless the tracer is off. Nor does it take less
 * to run `lttng stop` and `lttng start`. */
#define PAUSE_NS_MIN (10 * GW_NS_PER_MS)
#define STRAGGLER_NS (500 * GW_NS_PER_MS)  /* How long after a stop an event can still be written. */
#define DESTROY_NS (700 * GW_NS_PER_MS)    /* After its stop, `lttng destroy` asks every 200 ms whether all was sent. */
#define BEACON_DELAY_NS (2 * GW_NS_PER_MS) /* How late the most punctual of a few beacons is. */
#define ROTATION_NS (10 * GW_NS_PER_MS)    /* From the flush that ends a chunk to the packet that opens the next. */
#define RESTART_NS (100 * GW_NS_PER_MS)
#define SHORT_SILENCE_NS (100 * GW_NS_PER_MS)
#define BEAT_JITTER_NS GW_NS_PER_MS
#define BEAT_SCORE_SURE 3
#define BEAT_SCORE_MAX 7

void gw_closings_init(struct gw_closings *closings)
{
    closings->begin_ns = closings->end_ns = closings->before_ns = closings->after_ns = closings->sign_ns = GW_TIME_MIN;
    closings->loss_ns = closings->beat.flush_ns = GW_TIME_MIN;
}

/* Returns whether a flush falls on a beat that several before it have kept. A timer skips a stream that is idle. */
static bool follow_beat(struct gw_beat *beat, int64_t flush_ns)
{
    const int64_t elapsed_ns = flush_ns - beat->tick_ns;
    const int64_t ticks = beat->period_ns > 0 ? gw_whole_ns((double)elapsed_ns / (double)beat->period_ns + 0.5) : 0;
    const bool is_on_beat = ticks > 0 && fabs((double)elapsed_ns - (double)ticks * (double)beat->period_ns) <=
                                             (double)GW_MIN(BEAT_JITTER_NS, beat->period_ns / 8);
    if (is_on_beat) {
        beat->score = GW_MIN(beat->score + 1, BEAT_SCORE_MAX);
        beat->period_ns += (elapsed_ns / ticks - beat->period_ns) / (ticks > 1 ? 1 : beat->score + 1);
        beat->tick_ns = flush_ns;
    } else if (beat->score >= BEAT_SCORE_SURE) {
        beat->score--;
    } else {
        *beat = (struct gw_beat){ beat->flush_ns == GW_TIME_MIN ? 0 : flush_ns - beat->flush_ns, flush_ns };
    }
    beat->flush_ns = flush_ns;
    return is_on_beat && beat->score >= BEAT_SCORE_SURE;
}

static void forget_until(struct gw_stream *stream, int64_t time_ns)
{
    struct gw_closings *closings = &stream->closings;
    size_t old = 0;
    while (old < closings->flush_count && closings->flushes[old].time_ns < time_ns)
        old++;
    closings->flush_count -= old;
    stream->trace->flush_count -= old;
    memmove(closings->flushes, closings->flushes + old, closings->flush_count * sizeof *closings->flushes);
}

/* tick_ns is the timer's next sign, or GW_TIME_MIN. The timer closes one packet a period, and no more. */
static void note_flush(struct gw_stream *stream, int64_t tick_ns, bool precedes_loss, bool ends_folder)
{
    struct gw_closings *closings = &stream->closings;
    const int64_t period_ns = stream->opts.timer_ns;
    const bool is_extra = period_ns && tick_ns != GW_TIME_MIN && closings->sign_ns != GW_TIME_MIN &&
                          tick_ns - closings->sign_ns > period_ns - period_ns / 8 &&
                          tick_ns - closings->sign_ns < period_ns + period_ns / 8;
    const bool has_other_cause = period_ns || stream->trace->has_flush_timer || ends_folder || closings->was_full ||
                                 follow_beat(&closings->beat, closings->end_ns);
    forget_until(stream, stream->trace->now_ns);
    if (closings->flush_count == GW_FLUSHES_MAX) {
        /* Fetching is far ahead. Those that are known to be commanded matter most. */
        size_t at = GW_FLUSHES_MAX - 1;
        while (at && closings->flushes[at].is_commanded)
            at--;
        memmove(closings->flushes + at, closings->flushes + at + 1,
                (--closings->flush_count - at) * sizeof *closings->flushes);
        stream->trace->flush_count--;
    }
    closings->flushes[closings->flush_count++] =
        (struct gw_flush){ closings->end_ns, closings->is_bare || is_extra, has_other_cause, precedes_loss };
    stream->trace->flush_count++;
}

void gw_closings_packet(struct gw_stream *stream, const struct gw_packet *packet, bool reveals_loss)
{
    struct gw_closings *closings = &stream->closings;
    const struct gw_packet_info *info = &packet->info;
    const bool is_bare = gw_packet_is_bare(packet) && gw_channel_has(info->channel, GW_PACKET_END);
    /* `lttng rotate` flushes a stream that has a packet open, and at once opens every new file with a bare one. */
    const bool is_rotation = is_bare && packet->starts_folder && !packet->offset && !reveals_loss;
    if (closings->end_ns == GW_TIME_MIN) {
        /* A channel's timer starts with its first packet. */
        if (closings->sign_ns == GW_TIME_MIN && !info->sequence)
            closings->sign_ns = info->begin_ns;
    } else if (closings->after_ns == GW_TIME_MIN && closings->end_ns != info->begin_ns) {
        if (!closings->is_rotation && !(is_rotation && info->begin_ns - closings->end_ns < ROTATION_NS))
            note_flush(stream, is_bare || gw_packet_may_be_full(info) ? GW_TIME_MIN : info->end_ns, reveals_loss,
                       packet->starts_folder && !is_bare);
        closings->sign_ns = closings->end_ns;
    }
    closings->begin_ns = info->begin_ns;
    closings->end_ns = info->end_ns;
    closings->after_ns = GW_TIME_MIN;
    closings->loss_ns = reveals_loss ? info->end_ns : closings->loss_ns;
    closings->is_bare = is_bare;
    closings->is_rotation = is_rotation;
    closings->was_full = info->content_bits == info->packet_bits;
    closings->is_on_beat = false;
    closings->is_replayed = packet->replayed;
    closings->before_ns = closings->sign_ns;
}

/* A timer can be late, but never early. In a backlog, the ticks next to a packet are not known, so only a close match
 * counts. */
static bool ends_on_beat(const struct gw_closings *closings, int64_t beacon_ns, int64_t period_ns)
{
    if (!period_ns || closings->end_ns == GW_TIME_MIN || beacon_ns <= closings->end_ns)
        return false;
    const int64_t tolerance_ns = period_ns / (closings->is_replayed ? 500 : 20);
    const int64_t early_ns = (beacon_ns - closings->end_ns) % period_ns;
    return early_ns <= GW_MIN(tolerance_ns, BEACON_DELAY_NS) || period_ns - early_ns <= tolerance_ns;
}

void gw_closings_beacon(struct gw_stream *stream, int64_t time_ns)
{
    struct gw_closings *closings = &stream->closings;
    closings->is_on_beat |= ends_on_beat(closings, time_ns, stream->opts.timer_ns);
    if (closings->end_ns != GW_TIME_MIN && closings->after_ns == GW_TIME_MIN) {
        note_flush(stream, time_ns, false, false);
        closings->after_ns = time_ns;
    }
    closings->sign_ns = time_ns;
}

/* Whether a silence is no longer than the trace has anyway, so that a timer's tick may merely have fallen in it. Until
 * a flush has shown that there is a timer, that is only believed of a short one. */
static bool is_ordinary(const struct gw_trace *trace, int64_t silence_ns)
{
    return silence_ns / 2 < trace->longest_silence_ns && (trace->has_shown_timer || silence_ns < SHORT_SILENCE_NS);
}

/* For the flushes before a time, which were no part of a pause. */
static void note_ticks(struct gw_trace *trace, int64_t before_ns)
{
    for (size_t i = 0; i < trace->streams.len && !trace->has_shown_timer; i++) {
        const struct gw_closings *closings = &trace->streams.at[i]->closings;
        const struct gw_flush *flush = closings->flushes;
        trace->has_shown_timer = closings->flush_count && flush->time_ns < before_ns && !flush->is_commanded &&
                                 !flush->has_other_cause && !flush->precedes_loss &&
                                 !trace->decoder.metadata.schema.info.is_snapshot;
    }
}

static bool was_stopped(const struct gw_trace *trace, int64_t end_ns)
{
    bool is_commanded = false, has_scheduler = false, has_loss = false, has_other_cause = false;
    const struct gw_trace_info *info = &trace->decoder.metadata.schema.info;
    /* A snapshot session is not flushed as it stops, but just after it has started again. */
    const int64_t until_ns = end_ns + (info->is_snapshot ? RESTART_NS : 0);
    int64_t first_ns = GW_TIME_MAX;
    for (size_t i = 0; i < trace->streams.len; i++) {
        const struct gw_stream *stream = trace->streams.at[i];
        const struct gw_flush *flush = stream->closings.flushes, *last = flush + stream->closings.flush_count;
        if (flush == last || flush->time_ns > until_ns) {
            if (!stream->is_blind)
                return false;
            continue;
        }
        first_ns = GW_MIN(first_ns, flush->time_ns);
        has_scheduler |= stream->opts.decl->scheduler_bits_max != 0;
        for (; flush < last && flush->time_ns <= until_ns; flush++) {
            is_commanded |= flush->is_commanded && flush->time_ns <= end_ns;
            has_loss |= flush->precedes_loss;
            has_other_cause |= flush->has_other_cause;
        }
    }
    if (is_commanded || has_loss)
        return is_commanded;
    /* If nothing else accounts for a flush of every stream, a stop cannot be ruled out. */
    const bool is_unaccounted = first_ns != GW_TIME_MAX && !has_other_cause && gw_trace_is_lttng(info);
    return (has_scheduler && end_ns - first_ns >= PAUSE_NS_MIN) ||
           (is_unaccounted && end_ns - trace->now_ns >= PAUSE_NS_MIN && !is_ordinary(trace, end_ns - trace->now_ns));
}

void gw_closings_silence(struct gw_trace *trace, int64_t end_ns)
{
    /* Skipped events make no silence. */
    const int64_t silence_ns =
        trace->now_ns == GW_TIME_MIN || end_ns <= trace->skip_until_ns ? 0 : end_ns - trace->now_ns;
    if (!trace->flush_count) {
        trace->longest_silence_ns = GW_MAX(trace->longest_silence_ns, silence_ns);
        return;
    }
    note_ticks(trace, trace->now_ns);
    for (size_t i = 0; i < trace->streams.len; i++)
        forget_until(trace->streams.at[i], trace->now_ns);
    const bool is_pause = silence_ns && was_stopped(trace, end_ns);
    if (!is_pause) {
        note_ticks(trace, end_ns);
        trace->longest_silence_ns = GW_MAX(trace->longest_silence_ns, silence_ns);
    }
    trace->stats.counters.of[GW_COUNTER_TRACER_PAUSES] +=
        is_pause && end_ns > trace->opts.count_from_ns && trace->now_ns < trace->opts.count_to_ns;
    if (is_pause && trace->opts.on_unobserved)
        trace->opts.on_unobserved(trace->opts.ctx, &(struct gw_unobserved){ trace->now_ns + 1, end_ns, GW_NONE });
    for (size_t i = 0; i < trace->streams.len; i++) {
        struct gw_stream *stream = trace->streams.at[i];
        forget_until(stream, end_ns);
        if (is_pause && !stream->is_blind) {
            gw_stream_blind(stream, trace->now_ns + 1);
            gw_stream_unblind(stream, end_ns);
        }
    }
}

/* A stop just before a tick looks the same if that tick's beacon is missed, as it is when something lags. So the
 * beacons must be prompt, and go on for longer than `lttng destroy` takes. */
static bool was_closed_by_timer(const struct gw_stream *stream)
{
    const struct gw_closings *closings = &stream->closings;
    const int64_t period_ns = stream->opts.timer_ns;
    if (!closings->is_on_beat || closings->before_ns == GW_TIME_MIN ||
        closings->sign_ns - closings->end_ns < DESTROY_NS)
        return false;
    const int64_t wait_ns = closings->after_ns - closings->end_ns;
    return closings->end_ns - closings->before_ns > period_ns / 2 && wait_ns > period_ns / 2 &&
           (closings->is_replayed || wait_ns < period_ns + period_ns / 2);
}

/* It may then have had no room for a closing packet. */
static bool was_overflowing(const struct gw_closings *closings)
{
    return closings->end_ns != GW_TIME_MIN && closings->loss_ns >= closings->end_ns - STRAGGLER_NS;
}

/* The consumer's own work is in the schedule, so beacons on every CPU mean that the tracer is off. */
static bool has_scheduler_stopped(const struct gw_trace *trace)
{
    bool has_scheduler = false;
    for (size_t i = 0; i < trace->streams.len; i++) {
        const struct gw_stream *stream = trace->streams.at[i];
        if (stream->closings.end_ns == GW_TIME_MIN || !stream->opts.decl || !stream->opts.decl->scheduler_bits_max)
            continue;
        if (stream->closings.after_ns == GW_TIME_MIN)
            return false;
        has_scheduler = true;
    }
    return has_scheduler;
}

bool gw_trace_was_cut_short(const struct gw_trace *trace)
{
    if (trace->has_given_way || has_scheduler_stopped(trace))
        return false;
    int64_t first_end_ns = GW_TIME_MAX;
    for (size_t i = 0; i < trace->streams.len; i++) {
        const struct gw_closings *closings = &trace->streams.at[i]->closings;
        if (closings->end_ns == GW_TIME_MIN)
            continue;
        if (closings->is_bare && closings->end_ns >= trace->stats.last_ns - STRAGGLER_NS)
            return false;
        if (!was_overflowing(closings))
            first_end_ns = GW_MIN(first_end_ns, closings->end_ns);
    }
    bool is_cut_short = first_end_ns < trace->stats.last_ns - STRAGGLER_NS;
    for (size_t i = 0; i < trace->streams.len; i++) {
        const struct gw_stream *stream = trace->streams.at[i];
        is_cut_short |= (!was_overflowing(&stream->closings) && was_closed_by_timer(stream)) ||
                        (stream->closings.begin_ns < first_end_ns && stream->last_event_ns > first_end_ns);
    }
    return is_cut_short;
}
