#include "monitor/app/app.h"
#include "monitor/commands/commands.h"

#include "monitor/alert/service.h"
#include "monitor/analysis/presence.h"
#include "monitor/fleet/forward.h"
#include "monitor/fleet/intake.h"
#include "monitor/fleet/roster.h"
#include "monitor/format/words.h"
#include "monitor/records/exposition.h"
#include "monitor/store/spool.h"

#include <inttypes.h>
#include <stdlib.h>

#define UNPASSED "unpassed/"
#define WIND_DOWN_MS 700
#define RECONNECT_MS 10000 /* What a host may need to find the bus again. */
#define BACKLOG_MESSAGES_MAX (10 * GW_CONSUMER_MESSAGES_MAX)

struct collector {
    struct gw_app *app;
    const char *urls;
    struct gw_intake intake;
    struct gw_roster roster;
    struct gw_forwarder forwarder;
    uv_async_t on_round;
    struct gw_round *round;    /* While it is borrowed. */
    size_t offered, unsettled; /* Its arrivals that have been looked at, and those that the store still has. */
    uint64_t waiting, applied, repeated, missing, refused;
    uint64_t deadline_ms; /* After a signal. */
    bool is_stopped, is_crowded;
};

static void on_silence(void *ctx, const struct gw_host *host, uint64_t silent_ms)
{
    const struct collector *collector = ctx;
    if (host->is_silent)
        gw_presence_set_host(collector->app->presence, host->name, false);
    if (host->is_silent)
        gw_alerts_raise(collector->app->alerts, GW_RULE_HOST_SILENT, host->name, NULL,
                        "nothing has come from this host for %s, and it promised a heartbeat every %s",
                        gw_words_duration((int64_t)silent_ms * GW_NS_PER_MS).text,
                        gw_words_duration(host->heartbeat_ms * GW_NS_PER_MS).text);
    else
        gw_alerts_clear(collector->app->alerts, GW_RULE_HOST_SILENT, host->name, NULL);
}

static void refuse(struct collector *collector, const struct gw_arrival *arrival, const char *why)
{
    collector->refused++;
    if (arrival->is_from_host)
        GW_ALERTS_PULSE(collector->app->alerts, GW_RULE_BATCHES_MISSING, arrival->host, NULL,
                        "batch %" PRIu64 " was refused: %s", arrival->number, why);
    else
        GW_ALERTS_PULSE(collector->app->alerts, GW_RULE_BATCHES_MISSING, collector->intake.bus_thread.bus.name, NULL,
                        "a message on %s was refused: %s", arrival->host, why);
}

/* A batch's findings are kept under this name from when it is stored until they have been passed on. */
static char *name_unpassed(const struct gw_arrival *arrival)
{
    return gw_format(UNPASSED "%016" PRIx64 "/%016" PRIx64 "/%s", arrival->origin, arrival->number, arrival->host);
}

/* Takes the name. */
static void pass_on(struct collector *collector, const char *host, const struct gw_text *batch, char *kept_as)
{
    struct gw_error err = { 0 };
    if (gw_forward_batch(&collector->forwarder, host, batch, &err) < 0)
        gw_say("cannot pass on a batch of %s: %s", host, err.text);
    gw_store_keep(collector->app->store, kept_as, NULL);
    free(kept_as);
}

static void on_unpassed(void *ctx, const char *rest, const struct gw_text *batch)
{
    const char *host = strrchr(rest, '/');
    pass_on(ctx, host ? host + 1 : rest, batch, gw_format(UNPASSED "%s", rest));
}

static void note_applied(struct collector *collector, const struct gw_arrival *arrival, uint64_t previous)
{
    collector->applied++;
    /* What had expired before a host was first collected is where its history starts. */
    if (previous && arrival->number > previous + 1) {
        collector->missing = gw_add_saturated(collector->missing, arrival->number - previous - 1);
        GW_ALERTS_PULSE(collector->app->alerts, GW_RULE_BATCHES_MISSING, arrival->host, NULL,
                        "batches %" PRIu64 " to %" PRIu64 " never came: their records are missing here, and later "
                        "batches put the totals right",
                        previous + 1, arrival->number - 1);
    }
    pass_on(collector, arrival->host, &arrival->batch, name_unpassed(arrival));
}

static void on_applied(void *ctx, enum gw_applied result, uint64_t previous, const char *why)
{
    const struct gw_arrival *arrival = ctx;
    struct collector *collector = arrival->owner;
    if (collector->is_stopped || result == GW_APPLY_ABANDONED)
        return;
    if (result == GW_APPLIED)
        note_applied(collector, arrival, previous);
    else if (result == GW_APPLY_INVALID)
        refuse(collector, arrival, why);
    else
        collector->repeated++;
    if (!--collector->unsettled)
        uv_async_send(&collector->on_round);
}

static void hear(struct collector *collector, const struct gw_arrival *arrival)
{
    if (arrival->refusal)
        refuse(collector, arrival, arrival->refusal);
    /* The roster does not know that the last run had missed this host. */
    if (arrival->is_from_host && !arrival->is_recalled)
        gw_alerts_clear(collector->app->alerts, GW_RULE_HOST_SILENT, arrival->host, NULL);
    if (arrival->is_from_host)
        gw_presence_set_host(collector->app->presence, arrival->host, arrival->kind != GW_MESSAGE_GOODBYE);
    if (arrival->kind == GW_MESSAGE_GOODBYE) {
        gw_roster_remove(&collector->roster, arrival->host);
    } else if (arrival->is_from_host && !gw_roster_hear(&collector->roster, arrival->host, arrival->heartbeat_ms) &&
               !collector->is_crowded) {
        collector->is_crowded = true;
        gw_say("there are more than %d hosts; the rest are collected, but not missed if they go silent", GW_HOSTS_MAX);
    }
}

/* Stops where the store's queue is full. */
static void offer_arrivals(struct collector *collector)
{
    const size_t unsettled = collector->unsettled;
    for (; collector->offered < collector->round->arrivals.len; collector->offered++) {
        struct gw_arrival *arrival = &collector->round->arrivals.at[collector->offered];
        arrival->owner = collector;
        char *kept_as = name_unpassed(arrival);
        const struct gw_delivery delivery = { .store_id = arrival->origin,
                                              .number = arrival->number,
                                              .bytes = arrival->batch.at,
                                              .len = arrival->batch.len,
                                              .ctx = arrival,
                                              .on_done = on_applied,
                                              .kept_as = kept_as };
        const bool is_taken = !delivery.len || gw_store_apply(collector->app->store, &delivery);
        free(kept_as);
        if (!is_taken)
            break;
        collector->unsettled += delivery.len != 0;
        hear(collector, arrival);
    }
    if (collector->unsettled != unsettled)
        gw_store_flush(collector->app->store);
}

static void end_round(struct collector *collector)
{
    const struct gw_round *round = collector->round;
    const char *bus = collector->intake.bus_thread.bus.name;
    /* After the round's batches, which may hold older records of the same alerts. */
    for (size_t i = 0; i < round->arrivals.len; i++) {
        const struct gw_arrival *arrival = &round->arrivals.at[i];
        if (arrival->alert && !gw_forward_early_alert(&collector->forwarder, arrival->host, arrival->alert))
            gw_say("%s sent an alert that this gapwatch cannot read", arrival->host);
    }
    if (round->follows_outage)
        gw_roster_resume(&collector->roster, RECONNECT_MS);
    if (round->listened_ms)
        gw_roster_listen(&collector->roster, round->listened_ms);
    collector->waiting = round->waiting;
    if (round->waiting > (uint64_t)BACKLOG_MESSAGES_MAX)
        gw_alerts_raise(collector->app->alerts, GW_RULE_MONITOR_BEHIND, bus, NULL,
                        "%s wait on the bus for the collector, which cannot tell meanwhile whether a host is silent",
                        gw_words_counted(round->waiting, "message").text);
    else
        gw_alerts_clear(collector->app->alerts, GW_RULE_MONITOR_BEHIND, bus, NULL);
    collector->round = NULL;
    collector->offered = 0;
    gw_intake_give_back(&collector->intake);
}

static void advance(struct collector *collector)
{
    if (!collector->round && !(collector->round = gw_intake_borrow(&collector->intake)))
        return;
    offer_arrivals(collector);
    if (collector->offered == collector->round->arrivals.len && !collector->unsettled)
        end_round(collector);
}

static void on_round(uv_async_t *handle)
{
    advance(handle->data);
}

static void write_metrics(void *ctx, struct gw_text *out)
{
    const struct collector *collector = ctx;
    const char *name = "gapwatch_fleet_batches_total";
    gw_metric_family(out, name, "Batches, by what became of them.");
    gw_metric_count(out, name, GW_LABELS("result", "applied"), collector->applied);
    gw_metric_count(out, name, GW_LABELS("result", "repeated"), collector->repeated);
    gw_metric_count(out, name, GW_LABELS("result", "missing"), collector->missing);
    gw_metric_count(out, name, GW_LABELS("result", "refused"), collector->refused);
    name = "gapwatch_fleet_hosts";
    gw_metric_family(out, name, "Hosts that are expected to speak.");
    const size_t silent = collector->roster.silent_count;
    gw_metric_count(out, name, GW_LABELS("state", "heard"), collector->roster.hosts.len - silent);
    gw_metric_count(out, name, GW_LABELS("state", "silent"), silent);
    name = "gapwatch_fleet_waiting_messages";
    gw_metric_family(out, name, "Messages on the bus that the collector has yet to read.");
    gw_metric_count(out, name, NULL, collector->waiting);
}

static int start(void *ctx, struct gw_app *app, struct gw_error *err)
{
    struct collector *collector = ctx;
    collector->app = app;
    collector->forwarder.subscribers = &app->subscribers;
    collector->forwarder.printed = app->output.opts.records | app->output.opts.log_records;
    collector->forwarder.presence = app->presence;
    collector->on_round.data = collector;
    uv_async_init(app->loop, &collector->on_round, on_round);
    gw_metrics_add_writer(app->alerts, write_metrics, collector);
    gw_store_recall(app->store, UNPASSED, on_unpassed, collector);
    const struct gw_fleet_opts opts = { &app->options->fleet, app->store, app->alerts, &app->subscribers };
    return gw_intake_start(&collector->intake, &opts, collector->urls, &collector->on_round, err);
}

static void tick(void *ctx)
{
    struct collector *collector = ctx;
    gw_bus_thread_tick(&collector->intake.bus_thread);
    advance(collector);
}

/* The round in hand is finished first if it can be, so that the bus need not send it again. */
static bool on_signal(void *ctx)
{
    struct collector *collector = ctx;
    collector->deadline_ms = uv_now(collector->app->loop) + WIND_DOWN_MS;
    gw_bus_thread_stop(&collector->intake.bus_thread);
    return true;
}

static bool is_done(void *ctx)
{
    struct collector *collector = ctx;
    return collector->deadline_ms &&
           (gw_intake_has_ended(&collector->intake) || uv_now(collector->app->loop) > collector->deadline_ms);
}

static void stop(void *ctx)
{
    struct collector *collector = ctx;
    collector->is_stopped = true;
    gw_intake_abandon(&collector->intake);
    uv_close((uv_handle_t *)&collector->on_round, NULL);
}

enum gw_exit_status gw_collect(struct gw_options *options)
{
    static struct collector collector;
    collector = (struct collector){ .urls = options->fleet.collect_url, .roster = { on_silence, &collector } };
    const struct gw_work work = {
        .ctx = &collector, .start = start, .tick = tick, .is_done = is_done, .stop = stop, .on_signal = on_signal
    };
    const enum gw_exit_status status = gw_app_run(options, &work);
    /* Only now has the store answered for the last of the arrivals. */
    if (collector.app)
        gw_intake_fini(&collector.intake);
    gw_forwarder_fini(&collector.forwarder);
    gw_roster_fini(&collector.roster);
    return status;
}
