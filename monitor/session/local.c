/* What the local session daemon knows of a watched session, and what follows from it. */
#include "monitor/format/words.h"
#include "monitor/records/exposition.h"
#include "monitor/session/service.h"
#include "transport/succession.h"

#include <stdio.h>
#include <unistd.h>

#define COUNTERS_MAX 256
#define COUNTER_PATIENCE_MS 5000
/* A session that was merely destroyed before the daemon was asked is read to its end by then. */
#define HIDDEN_MS 2000

const struct gw_local_session *gw_local_session_of(const struct gw_control_service *service,
                                                   const struct gw_controlled *controlled)
{
    const struct gw_local_session *session =
        controlled->created_s ? gw_local_survey_find(&service->survey, controlled->session, controlled->created_s)
                              : NULL;
    return session && session->is_described ? session : NULL;
}

bool gw_local_is_listed(const struct gw_control_service *service, const struct gw_controlled *controlled)
{
    const struct gw_local_session *session =
        gw_local_survey_find(&service->survey, controlled->session, controlled->created_s);
    return session && !session->is_destroyed;
}

static bool is_this_host(const char *name, size_t len)
{
    char host[UV_MAXHOSTNAMESIZE];
    size_t host_len = sizeof host;
    return uv_os_gethostname(host, &host_len) == 0 && host_len == len && memcmp(host, name, len) == 0;
}

const char *gw_local_name_of(const struct gw_source *source)
{
    const size_t len = strcspn(source->name, "/");
    return source->name[len] && is_this_host(source->name, len) ? source->name + len + 1 : NULL;
}

void gw_local_adopt(struct gw_control_service *service, struct gw_controlled *controlled, const char *session,
                    int64_t created_s)
{
    snprintf(controlled->session, sizeof controlled->session, "%s", session);
    controlled->created_s = created_s;
    controlled->described_ms = 0;
    if (service->link)
        gw_daemon_hurry(service);
}

void gw_local_succeed(struct gw_control_service *service, struct gw_controlled *controlled, const char *session,
                      int64_t created_s)
{
    const struct gw_succession present = { 0, controlled->created_s, gw_is_stand_in(controlled->session) };
    if (controlled->created_s && strlen(session) < sizeof controlled->session &&
        gw_succession_compare(&present, &(struct gw_succession){ 0, created_s, gw_is_stand_in(session) }) < 0)
        gw_local_adopt(service, controlled, session, created_s);
}

/* A name recurs, on other hosts and in other daemons. With the host's name and the second of creation, it does not. */
void gw_local_identify(struct gw_control_service *service, struct gw_controlled *controlled,
                       const struct gw_trace_info *info)
{
    if (controlled->session[0] || !info->session || strlen(info->session) >= sizeof controlled->session)
        return;
    const int64_t created_s = gw_succession_of(info).created_s;
    /* A session that was given no name is called after that time, though its traces say only "auto". */
    if (created_s && strcmp(info->session, "auto") == 0)
        snprintf(controlled->session, sizeof controlled->session, "auto-%.8s-%.6s", info->created, info->created + 9);
    else
        snprintf(controlled->session, sizeof controlled->session, "%s", info->session);
    if (!service->link || !info->hostname || !is_this_host(info->hostname, strlen(info->hostname)))
        return;
    controlled->created_s = created_s;
    controlled->described_ms = 0;
    controlled->sought_ms = created_s ? uv_now(service->opts.loop) : 0;
    gw_local_review(service, controlled);
    gw_daemon_hurry(service);
}

void gw_local_tell_hidden(const struct gw_control_service *service, struct gw_controlled *controlled, uint64_t now_ms)
{
    if (!controlled->sought_ms || now_ms - controlled->sought_ms < HIDDEN_MS || gw_daemon_awaited_ms(service))
        return;
    controlled->sought_ms = 0;
    if (controlled->is_local || !controlled->source->followers.len ||
        gw_local_survey_find(&service->survey, controlled->session, controlled->created_s))
        return;
    if (service->survey.has_daemon && geteuid() != 0)
        gw_say("%s: its filters and settings are unknown: " GW_OWN_SESSIONS_ONLY, controlled->source->name);
    else if (service->opts.settings->regenerates_statedump)
        gw_say("%s: cannot regenerate its state dump: %s", controlled->source->name,
               service->survey.has_daemon ? "the session daemon does not list it" : service->survey.err.text);
}

/* A rule that keeps some of the event's occurrences from the trace, unless another lets all of them through. */
static const struct gw_event_rule *rule_hiding(const struct gw_local_channel *channel, const char *event)
{
    const struct gw_event_rule *hiding = NULL;
    for (size_t i = 0; i < channel->rules.len; i++) {
        const struct gw_event_rule *rule = &channel->rules.at[i];
        if (!gw_event_rule_matches(rule, event))
            continue;
        if (rule->is_enabled && !rule->has_filter && !channel->is_disabled)
            return NULL;
        hiding = rule;
    }
    return hiding;
}

static const struct gw_event_rule *rule_hiding_from_models(const struct gw_local_channel *channel,
                                                           const struct gw_tracker_opts *models)
{
    static const char *const kernel_events[] = {
        "sched_switch",      "sched_waking",     "sched_wakeup",      "sched_wakeup_new",
        "irq_handler_entry", "irq_handler_exit", "irq_softirq_entry", "irq_softirq_exit",
    };
    const struct gw_event_rule *hiding = NULL;
    for (size_t i = 0; i < channel->rules.len; i++)
        if (channel->rules.at[i].is_syscall && channel->rules.at[i].is_enabled && channel->rules.at[i].has_filter)
            hiding = &channel->rules.at[i];
    for (size_t i = 0; !hiding && channel->is_kernel && i < GW_COUNT(kernel_events); i++)
        hiding = rule_hiding(channel, kernel_events[i]);
    for (size_t i = 0; i < models->machine_count; i++)
        for (size_t k = 0; !hiding && k < models->machines[i]->transition_count; k++)
            hiding = rule_hiding(channel, models->machines[i]->transitions[k].event);
    return hiding;
}

static void learn_filters(struct gw_controlled *controlled, const struct gw_local_channel *channel)
{
    const struct gw_tracker_opts *models = &controlled->source->analysis->settings->tracker;
    if (controlled->is_partial[channel->is_kernel] || models->is_partial ||
        !(channel->is_kernel || models->machine_count))
        return;
    const struct gw_event_rule *rule = rule_hiding_from_models(channel, models);
    if (!rule && !channel->has_trackers)
        return;
    controlled->is_partial[channel->is_kernel] = true;
    gw_say("%s: the session %s%s, so its %s models will call nothing certain", controlled->source->name,
           !rule                  ? "tracks only some processes"
           : channel->is_disabled ? "has disabled the channel "
           : rule->is_enabled     ? "has a filter on "
                                  : "has disabled ",
           !rule                  ? ""
           : channel->is_disabled ? channel->name
           : rule->is_syscall     ? "system calls"
                                  : rule->pattern,
           channel->is_kernel ? "kernel" : "user-space");
    gw_source_set_partial(controlled->source, channel->is_kernel ? "kernel" : "ust");
}

static struct gw_counter_pair *find_pair(const struct gw_controlled *controlled, bool is_kernel, const char *channel)
{
    for (size_t i = 0; i < controlled->counters.len; i++)
        if (controlled->counters.at[i].is_kernel == is_kernel &&
            strcmp(controlled->counters.at[i].channel, channel) == 0)
            return &controlled->counters.at[i];
    return NULL;
}

struct gw_counter_pair *gw_counter_pair(struct gw_controlled *controlled, bool is_kernel, const char *channel)
{
    struct gw_counter_pair *pair = find_pair(controlled, is_kernel, channel);
    if (pair || controlled->counters.len == COUNTERS_MAX)
        return pair;
    *(pair = GW_PUSH(controlled->counters)) = (struct gw_counter_pair){ .is_kernel = is_kernel };
    snprintf(pair->channel, sizeof pair->channel, "%s", channel);
    return pair;
}

/* Both counters start with the stream, however late gapwatch came. */
void gw_local_count(struct gw_controlled_trace *trace, const struct gw_follower *follower,
                    const struct gw_stream_status *stream, const struct gw_packet_info *packet)
{
    /* The kernel also traces each survey, so there a trickle is no news. */
    const uint64_t bytes = (packet->content_bits - packet->header_bits) / 8;
    trace->owner->news_bytes += bytes && !gw_is_kernel_trace(follower->info) ? GW_NEWS_BYTES : bytes;
    while (trace->streams.len <= stream->index)
        *GW_PUSH(trace->streams) = (struct gw_counted_stream){ .pair = GW_NONE };
    struct gw_counted_stream *counted = &trace->streams.at[stream->index];
    if (counted->pair == GW_NONE) {
        const struct gw_counter_pair *pair =
            gw_counter_pair(trace->owner, gw_is_kernel_trace(follower->info), stream->channel);
        if (!pair)
            return;
        counted->pair = (uint32_t)(pair - trace->owner->counters.at);
    }
    if (!packet->discarded)
        return; /* It can be falsely so. */
    trace->owner->counters.at[counted->pair].in_streams +=
        gw_extend(packet->discarded - counted->discarded, packet->channel->discarded_bits, false);
    counted->discarded = packet->discarded;
}

static void compare_counters(const struct gw_controlled *controlled, struct gw_counter_pair *pair, uint64_t in_daemon,
                             uint64_t now_ms)
{
    pair->in_daemon = GW_MAX(pair->in_daemon, in_daemon);
    if (pair->in_streams >= pair->awaited) {
        pair->awaited = pair->in_daemon;
        pair->awaited_since_ms = now_ms;
        pair->has_told &= pair->in_streams < pair->in_daemon;
    } else if (!pair->has_told && now_ms - pair->awaited_since_ms >= COUNTER_PATIENCE_MS) {
        pair->has_told = true;
        gw_say("%s: the session daemon counts %s discarded in %s, and the packets read so far show %s; the rest is in "
               "packets that gapwatch has not read",
               controlled->source->name, gw_words_counted(pair->in_daemon, "event").text, pair->channel,
               gw_words_count(pair->in_streams).text);
    }
}

void gw_local_review(struct gw_control_service *service, struct gw_controlled *controlled)
{
    const struct gw_local_session *session = gw_local_session_of(service, controlled);
    if (!session || service->opts.settings->counters)
        return;
    controlled->is_local = gw_alerts_of(service->opts.alerts, controlled->source)->has_daemon = true;
    /* Each tick of record's switch timer uses up a sub-buffer, as a live timer's does, and --live sets either. */
    if (service->opts.command == GW_FOR_RECORD)
        ((struct gw_local_session *)session)->live_timer_us = service->opts.settings->live_timer_us;
    if (session->without_rules.text[0] && !controlled->has_told_without_rules) {
        controlled->has_told_without_rules = true;
        gw_say("%s: cannot learn its filters and settings: %s; if it has any filter, pass --partial",
               controlled->source->name, session->without_rules.text);
    }
    for (size_t i = 0; i < session->channels.len; i++) {
        const struct gw_local_channel *channel = &session->channels.at[i];
        learn_filters(controlled, channel);
        struct gw_counter_pair *pair = find_pair(controlled, channel->is_kernel, channel->name);
        if (pair && service->opts.settings->compares_counters)
            compare_counters(controlled, pair, channel->events_discarded, uv_now(service->opts.loop));
    }
    for (int is_kernel = 0; is_kernel < 2; is_kernel++)
        gw_source_know_settings(controlled->source, is_kernel ? "kernel" : "ust",
                                !session->without_rules.text[0] && !controlled->is_partial[is_kernel]);
}

void gw_local_gaps(struct gw_control_service *service, struct gw_controlled *controlled,
                   const struct gw_follower *follower, struct gw_gap *gaps, size_t count)
{
    const struct gw_local_session *session = gw_local_session_of(service, controlled);
    for (struct gw_gap *gap = gaps; session && gap < gaps + count; gap++) {
        const struct gw_local_channel *channel =
            gap->channel ? gw_local_channel_find(session, gw_is_kernel_trace(follower->info), gap->channel) : NULL;
        /* Nothing else takes packets from a channel that neither overwrites them nor rotates its files. */
        if (gap->cause == GW_GAP_PACKETS_MISSING && channel && !channel->is_overwrite && !channel->tracefile_count) {
            gap->cause = GW_GAP_CLEARED;
            gap->packets_lost = GW_COUNT_UNKNOWN;
        }
        if (!gap->replayed && gw_gap_is_tracers(gap))
            controlled->loss_ms = uv_now(service->opts.loop);
        gw_enlarge_note_loss(controlled, gap, uv_now(service->opts.loop));
    }
}

void gw_local_write_metrics(void *ctx, struct gw_text *out)
{
    const struct gw_control_service *service = ctx;
    static const char discarded[] = "gapwatch_daemon_events_discarded_total", dumps[] = "gapwatch_statedumps_total";
    const struct gw_control_settings *settings = service->opts.settings;
    gw_metric_family(out, discarded, "Events discarded, as the local session daemon counts them.");
    for (size_t i = 0; (settings->counters || settings->compares_counters) && i < service->sources.len; i++) {
        const struct gw_controlled *controlled = service->sources.at[i];
        for (size_t k = 0; controlled->is_local && k < controlled->counters.len; k++) {
            const struct gw_counter_pair *pair = &controlled->counters.at[k];
            gw_metric_count(out, discarded,
                            GW_LABELS("source", controlled->source->name, "domain", pair->is_kernel ? "kernel" : "ust",
                                      "channel", pair->channel),
                            pair->in_daemon);
        }
    }
    gw_metric_family(out, dumps, "State dumps that gapwatch has asked for after a loss.");
    gw_metric_count(out, dumps, NULL, service->statedumps);
}
