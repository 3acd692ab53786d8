#include "monitor/advice/adviser.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define INCIDENT_QUIET_NS (60 * GW_NS_PER_S)
#define USUAL_PERIOD_NS (10 * GW_NS_PER_S)
#define SAMPLED_BYTES_FREE (UINT64_C(128) << 10)
#define SAMPLED_ONE_IN 256 /* Beyond those, of the bytes that have come. */
#define IDLE_ONE_IN 20     /* A CPU with less idle time than that has none to spare. */
#define EVIDENCE_NS_MIN (5 * GW_NS_PER_MS)
#define EVENT_BYTES_ASSUMED 32
#define COUNTED_EVENTS_MAX 200000 /* A guess must not cost much memory. */

void gw_adviser_packet(struct gw_source_adviser *adviser, struct gw_trace_adviser *trace,
                       const struct gw_stream_status *stream, struct gw_packet *packet)
{
    while (trace->streams.len <= stream->index)
        *GW_PUSH(trace->streams) = (struct gw_advised_stream){ 0 };
    struct gw_advised_stream *ours = &trace->streams.at[trace->current = stream->index];
    const struct gw_packet_info *info = &packet->info;
    ours->channel = stream->channel;
    gw_flow_packet(&ours->flow, &(struct gw_flow_packet){ info->begin_ns, info->end_ns, info->content_bits / 8 });
    adviser->bytes_seen += packet->len;
    adviser->now_ns = GW_MAX(adviser->now_ns, info->end_ns);
    if (gw_packet_is_empty(packet))
        return;
    gw_packet_unref(ours->before);
    ours->before = ours->latest;
    ours->latest = gw_packet_ref(packet);
}

void gw_adviser_packet_done(struct gw_trace_adviser *trace, const struct gw_stream_status *stream)
{
    if (stream->index >= trace->streams.len)
        return;
    gw_packet_unref(trace->streams.at[stream->index].before);
    trace->streams.at[stream->index].before = NULL;
}

void gw_adviser_sample(struct gw_source_adviser *adviser, struct gw_trace_adviser *trace,
                       const struct gw_follower *follower, const struct gw_packet *packet)
{
    if (gw_packet_is_empty(packet) ||
        (adviser->usual.bytes && packet->info.end_ns - adviser->usual_ns < USUAL_PERIOD_NS))
        return;
    adviser->usual_ns = packet->info.end_ns;
    gw_census_fini(&adviser->usual);
    gw_census_take(&adviser->usual, &trace->sampler, gw_trace_decoder(follower->trace), packet);
}

static struct gw_lossy_channel *channel_named(struct gw_source_adviser *adviser, bool is_kernel, const char *name)
{
    for (size_t i = 0; i < adviser->channels.len; i++)
        if (adviser->channels.at[i].is_kernel == is_kernel && strcmp(adviser->channels.at[i].name, name) == 0)
            return &adviser->channels.at[i];
    if (adviser->channels.len == GW_ADVISER_CHANNELS_MAX || strlen(name) >= GW_ADVICE_NAME_BYTES)
        return NULL;
    struct gw_lossy_channel *channel = GW_PUSH(adviser->channels);
    *channel = (struct gw_lossy_channel){ .is_kernel = is_kernel };
    snprintf(channel->name, sizeof channel->name, "%s", name);
    return channel;
}

/* Streams come late, and one that never had an event may not come at all. */
static void count_buffers(struct gw_lossy_channel *channel, const struct gw_follower *follower)
{
    uint32_t streams = 0;
    for (size_t i = 0; i < gw_trace_stream_count(follower->trace); i++) {
        const struct gw_stream_status *stream = gw_trace_stream_status(follower->trace, i);
        if (strcmp(stream->channel, channel->name) == 0)
            streams = GW_MAX(streams, stream->cpu == GW_NONE ? 1 : stream->cpu + 1);
    }
    channel->buffers = GW_MAX(channel->buffers, GW_MAX(streams, 1));
}

static void sample(struct gw_source_adviser *adviser, struct gw_trace_adviser *trace,
                   const struct gw_follower *follower, struct gw_lossy_channel *channel)
{
    if (channel->census[GW_SPAN_INCIDENT].bytes &&
        adviser->bytes_sampled > SAMPLED_BYTES_FREE + adviser->bytes_seen / SAMPLED_ONE_IN)
        return;
    count_buffers(channel, follower);
    const struct gw_advised_stream *stream = &trace->streams.at[trace->current];
    const struct gw_packet *packets[] = { stream->before, stream->latest };
    struct gw_census census = { 0 };
    for (size_t i = 0; i < GW_COUNT(packets); i++)
        if (packets[i])
            gw_census_take(&census, &trace->sampler, gw_trace_decoder(follower->trace), packets[i]);
    adviser->bytes_sampled += census.bytes;
    for (size_t span = 0; span < GW_SPAN_COUNT; span++)
        gw_census_add(&channel->census[span], &census);
    gw_census_fini(&census);
}

static void forget(struct gw_source_adviser *adviser, enum gw_advice_span span)
{
    for (size_t i = 0; i < adviser->channels.len; i++) {
        adviser->channels.at[i].overflow[span] = (struct gw_overflow){ 0 };
        adviser->channels.at[i].told = GW_PATTERN_NONE;
        gw_census_fini(&adviser->channels.at[i].census[span]);
    }
    adviser->in_loss[span] = (struct gw_consumers){ 0 };
}

static void note_time(struct gw_source_adviser *adviser, const struct gw_gap *gap)
{
    if (gap->begin_ns - adviser->last_loss_ns > INCIDENT_QUIET_NS)
        forget(adviser, GW_SPAN_INCIDENT);
    adviser->last_loss_ns = GW_MAX(adviser->last_loss_ns, gap->end_ns);
    adviser->has_lost_since |= !gap->replayed;
}

void gw_adviser_note_time(struct gw_source_adviser *adviser, const struct gw_trace *trace)
{
    for (size_t i = 0; i < gw_trace_stream_count(trace); i++)
        adviser->now_ns = GW_MAX(adviser->now_ns, gw_trace_stream_status(trace, i)->heard_ns);
}

/* The stand-in has the new buffers already. Each of a session's traces hands over by itself, and the first counts. */
void gw_adviser_note_handover(struct gw_source_adviser *adviser, const struct gw_trace_info *heir)
{
    const struct gw_succession session = gw_succession_of(heir);
    if (!session.is_stand_in || gw_succession_compare(&session, &adviser->resized) <= 0)
        return;
    adviser->resized = session;
    adviser->has_old_loss |= adviser->channels.len > 0;
    adviser->has_present_gap = adviser->has_lost_since = false;
    forget(adviser, GW_SPAN_INCIDENT);
    forget(adviser, GW_SPAN_WHOLE);
}

static bool has_old_buffers(const struct gw_source_adviser *adviser, const struct gw_trace *trace)
{
    if (!adviser->resized.is_stand_in)
        return false;
    const struct gw_succession session = gw_succession_of(&gw_trace_decoder(trace)->metadata.schema.info);
    return gw_succession_compare(&session, &adviser->resized) < 0;
}

void gw_adviser_consumers(struct gw_source_adviser *adviser, const struct gw_consumers *consumers)
{
    const struct gw_consumers *before = &adviser->consumers;
    const bool are_same = consumers->ran_ns >= before->ran_ns && consumers->waited_ns >= before->waited_ns;
    for (size_t span = 0; adviser->has_lost_since && are_same && span < GW_SPAN_COUNT; span++) {
        adviser->in_loss[span].ran_ns += consumers->ran_ns - before->ran_ns;
        adviser->in_loss[span].waited_ns += consumers->waited_ns - before->waited_ns;
    }
    adviser->consumers = *consumers;
    adviser->has_lost_since = false;
}

static struct gw_buffer_settings settings_of(const struct gw_source_adviser *adviser,
                                             const struct gw_local_session *local, const struct gw_local_channel *known)
{
    return known ? (struct gw_buffer_settings){ known->subbuf_bytes, known->subbuf_count, known->read_timer_us,
                                                local->live_timer_us }
                 : (struct gw_buffer_settings){ .live_timer_us = adviser->live_timer_us };
}

static struct gw_overflow judge(const struct gw_source_adviser *adviser, struct gw_flow *flow,
                                const struct gw_lossy_channel *channel, const struct gw_gap *gap,
                                const struct gw_local_session *local, bool is_snapshot)
{
    const struct gw_census *census = &channel->census[GW_SPAN_INCIDENT];
    const double event_bytes =
        census->event_count ? (double)census->bytes / (double)census->event_count : EVENT_BYTES_ASSUMED;
    if (gap->cause == GW_GAP_PACKETS_MISSING) {
        const double events = (double)gap->packets_lost * (double)flow->largest_bytes / GW_MAX(event_bytes, 1);
        struct gw_overflow overflow = { 0 };
        overflow.events_of[is_snapshot ? GW_PATTERN_OVERWRITTEN : GW_PATTERN_REMOVED] =
            (uint64_t)GW_CLAMP(events, 1, 0x1p60);
        return overflow;
    }
    const struct gw_local_channel *known = gw_local_channel_find(local, channel->is_kernel, channel->name);
    return gw_flow_loss(flow, &(struct gw_flow_loss){ .begin_ns = gap->begin_ns,
                                                      .end_ns = gap->end_ns,
                                                      .events = gap->events_lost,
                                                      .event_bytes = event_bytes,
                                                      .is_kernel = channel->is_kernel,
                                                      .present = settings_of(adviser, local, known),
                                                      .are_settings_known = known != NULL,
                                                      .follows_silence = adviser->was_just_silent });
}

void gw_adviser_note_doubts(struct gw_source_adviser *adviser, const struct gw_follower *follower)
{
    adviser->is_count_short |= gw_doubts_have(&gw_follower_stats(follower)->doubts, GW_DOUBT_ENDED_FULL);
}

void gw_adviser_gaps(struct gw_source_adviser *adviser, struct gw_trace_adviser *trace,
                     const struct gw_follower *follower, const struct gw_gap *gaps, size_t count,
                     const struct gw_local_session *local)
{
    gw_adviser_note_doubts(adviser, follower);
    if (has_old_buffers(adviser, follower->trace)) {
        adviser->has_old_loss |= count > 0;
        return;
    }
    adviser->has_present_gap |= count > 0;
    struct gw_advised_stream *stream = trace->streams.len ? &trace->streams.at[trace->current] : NULL;
    for (const struct gw_gap *gap = gaps; stream && gap < gaps + count; gap++) {
        const bool is_counted = gap->cause == GW_GAP_DISCARDED && gap->events_lost != GW_COUNT_UNKNOWN;
        if (!is_counted && gap->cause != GW_GAP_PACKETS_MISSING)
            continue;
        note_time(adviser, gap);
        struct gw_lossy_channel *channel = channel_named(adviser, gw_is_kernel_trace(follower->info), stream->channel);
        if (!channel)
            return;
        sample(adviser, trace, follower, channel);
        const struct gw_overflow overflow =
            judge(adviser, &stream->flow, channel, gap, local, follower->info->is_snapshot);
        for (size_t span = 0; span < GW_SPAN_COUNT; span++)
            gw_overflow_add(&channel->overflow[span], &overflow);
    }
}

void gw_adviser_counted(struct gw_source_adviser *adviser, const struct gw_local_channel *known,
                        const struct gw_gap *gap)
{
    note_time(adviser, gap);
    struct gw_lossy_channel *channel = channel_named(adviser, known->is_kernel, known->name);
    if (!channel)
        return;
    channel->buffers = (uint32_t)GW_MAX(sysconf(_SC_NPROCESSORS_CONF), 1);
    const uint64_t lost_bytes = EVENT_BYTES_ASSUMED * GW_MIN(gw_known_count(gap->events_lost), COUNTED_EVENTS_MAX);
    struct gw_overflow overflow = { .backlog_bytes = known->subbuf_bytes * known->subbuf_count + lost_bytes,
                                    .subbuf_bytes = known->subbuf_bytes,
                                    .subbuf_count = known->subbuf_count };
    overflow.events_of[known->is_overwrite ? GW_PATTERN_REMOVED : GW_PATTERN_UNKNOWN] =
        known->is_overwrite ? gap->packets_lost : gap->events_lost;
    for (size_t span = 0; span < GW_SPAN_COUNT; span++)
        gw_overflow_add(&channel->overflow[span], &overflow);
}

/* The schedule is what the models rest on, so it is never offered. LTTng can disable an event only under the very
 * pattern that enabled it, which a trace does not tell. */
static void choose_event_to_disable(struct gw_channel_advice *advice, const struct gw_census *census,
                                    const struct gw_local_channel *known)
{
    struct gw_busy top[GW_ADVICE_TOP];
    const size_t count = gw_census_top(census, &census->events, top);
    size_t at = 0;
    while (at < count && strncmp(top[at].name, "sched_", 6) == 0)
        at++;
    if (at == count)
        return;
    memcpy(advice->disable, top[at].name, sizeof advice->disable);
    size_t matching = 0;
    for (size_t i = 0; known && i < known->rules.len; i++) {
        const struct gw_event_rule *rule = &known->rules.at[i];
        if (rule->is_enabled && gw_event_rule_matches(rule, advice->disable))
            advice->can_disable = !matching++ && strcmp(rule->pattern, advice->disable) == 0;
    }
}

/* A consumer that is paced by a timer, or held up by its way out, gains nothing from a CPU. */
static enum gw_starvation find_starvation(const struct gw_source_adviser *adviser, enum gw_advice_span span,
                                          const struct gw_lossy_channel *channel, enum gw_loss_pattern pattern,
                                          bool is_local)
{
    const struct gw_census *census = &channel->census[span];
    /* A wait explains a loss only if it is a good part of the time that was lost. */
    const int64_t least_ns = GW_MAX(channel->overflow[span].lost_ns / GW_MAX(channel->buffers, 1) / 4, EVIDENCE_NS_MIN);
    const struct gw_consumers *in_loss = &adviser->in_loss[span];
    if ((pattern != GW_PATTERN_BURST && pattern != GW_PATTERN_STEADY && pattern != GW_PATTERN_OVERLOAD) ||
        (is_local && adviser->consumers.ran_ns && !adviser->consumers.can_be_raised))
        return GW_STARVED_NOT;
    if (is_local && in_loss->ran_ns)
        return in_loss->waited_ns >= GW_MAX(in_loss->ran_ns, (uint64_t)least_ns) ? GW_STARVED_WAITED : GW_STARVED_NOT;
    const bool is_busy =
        census->scheduled_ns >= EVIDENCE_NS_MIN && census->idle_ns < census->scheduled_ns / IDLE_ONE_IN;
    return is_busy ? GW_STARVED_CPUS_BUSY : GW_STARVED_NOT;
}

/* On disk the verdict is a moment away, so there only a loss that is heavy from its start waits for its name. */
static enum gw_loss_pattern diagnose(const struct gw_source_adviser *adviser, struct gw_lossy_channel *channel,
                                     enum gw_advice_span span)
{
    const struct gw_overflow *overflow = &channel->overflow[span];
    const bool is_heavy = overflow->backlog_bytes >= 2 * overflow->subbuf_bytes * overflow->subbuf_count;
    const bool can_wait = !adviser->is_over && (adviser->is_live || is_heavy);
    const enum gw_loss_pattern pattern =
        gw_overflow_diagnose(overflow, channel->told, can_wait ? adviser->now_ns : GW_TIME_MAX);
    channel->told = span == GW_SPAN_INCIDENT ? pattern : channel->told;
    return pattern;
}

static size_t rank(const struct gw_source_adviser *adviser, enum gw_advice_span span,
                   struct gw_lossy_channel *worst[GW_ADVICE_CHANNELS + 1])
{
    size_t found = 0;
    for (size_t i = 0; i < adviser->channels.len; i++) {
        const uint64_t lost = gw_overflow_events(&adviser->channels.at[i].overflow[span]);
        if (!lost)
            continue;
        size_t at = found;
        for (; at && gw_overflow_events(&worst[at - 1]->overflow[span]) < lost; at--)
            worst[at] = worst[at - 1];
        worst[at] = &adviser->channels.at[i];
        found += found < GW_ADVICE_CHANNELS;
    }
    return found;
}

void gw_adviser_advise(struct gw_source_adviser *adviser, enum gw_advice_span span,
                       const struct gw_local_session *local, struct gw_advice *advice)
{
    struct gw_lossy_channel *worst[GW_ADVICE_CHANNELS + 1];
    const size_t count = rank(adviser, span, worst);
    *advice = (struct gw_advice){ .channel_count = count };
    advice->is_cured = adviser->has_old_loss && !adviser->has_present_gap && !adviser->is_count_short && !count;
    for (size_t i = 0; i < count; i++) {
        const struct gw_local_channel *known = gw_local_channel_find(local, worst[i]->is_kernel, worst[i]->name);
        struct gw_channel_advice *channel = &advice->channels[i];
        *channel = (struct gw_channel_advice){ .is_kernel = worst[i]->is_kernel,
                                               .buffers = worst[i]->buffers,
                                               .present = settings_of(adviser, local, known) };
        memcpy(channel->name, worst[i]->name, sizeof channel->name);
        channel->pattern = adviser->is_count_short ? GW_PATTERN_UNMEASURED : diagnose(adviser, worst[i], span);
        if (!adviser->is_count_short)
            gw_overflow_advise(&worst[i]->overflow[span], channel);
        if (channel->pattern == GW_PATTERN_OVERLOAD || channel->pattern == GW_PATTERN_STEADY)
            choose_event_to_disable(channel, &worst[i]->census[span],
                                    channel->pattern == GW_PATTERN_OVERLOAD ? known : NULL);
    }
    const struct gw_census *census = count ? &worst[0]->census[span] : &adviser->usual;
    advice->starved =
        count ? find_starvation(adviser, span, worst[0], advice->channels[0].pattern, local) : GW_STARVED_NOT;
    advice->event_count = gw_census_top(census, &census->events, advice->events);
    advice->program_count = gw_census_top(census, &census->programs, advice->programs);
}

void gw_trace_adviser_fini(struct gw_trace_adviser *trace)
{
    for (size_t i = 0; i < trace->streams.len; i++) {
        gw_packet_unref(trace->streams.at[i].latest);
        gw_packet_unref(trace->streams.at[i].before);
    }
    free(trace->streams.at);
    gw_sampler_fini(&trace->sampler);
}

void gw_source_adviser_fini(struct gw_source_adviser *adviser)
{
    for (size_t i = 0; i < adviser->channels.len; i++)
        for (size_t span = 0; span < GW_SPAN_COUNT; span++)
            gw_census_fini(&adviser->channels.at[i].census[span]);
    free(adviser->channels.at);
    gw_census_fini(&adviser->usual);
}
