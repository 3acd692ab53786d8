#include "monitor/fleet/intake.h"

#include "core/clock.h"
#include "core/invariant.h"
#include "monitor/fleet/roster.h"
#include "monitor/store/spool.h"

#include <stdlib.h>

#define JOIN_MS 300                /* It was asked to stop a while before. */
#define ROUND_BYTES_MAX (32 << 20) /* And one batch. */
#define LISTENED_MS_MAX 1500       /* Per fetch. One that took longer was not spent listening. */

static void clear_round(struct gw_round *round)
{
    for (size_t i = 0; i < round->arrivals.len; i++) {
        free(round->arrivals.at[i].host);
        free(round->arrivals.at[i].batch.at);
        free(round->arrivals.at[i].alert);
        free(round->arrivals.at[i].refusal);
    }
    round->arrivals.len = round->bytes = 0;
    round->listened_ms = 0;
}

/* Returns false if the loop has stopped. */
static bool tell_loop(struct gw_intake *intake, bool has_ended)
{
    pthread_mutex_lock(&intake->lock);
    const bool is_there = !intake->is_abandoned;
    intake->has_ended = has_ended;
    if (is_there)
        uv_async_send(intake->on_round);
    pthread_mutex_unlock(&intake->lock);
    return is_there;
}

/* Returns false if the loop has stopped without it. */
static bool lend_round(struct gw_intake *intake)
{
    gw_queue_push(&intake->lent, &intake->round, 1);
    const bool is_back = tell_loop(intake, false) && gw_queue_await_size(&intake->lent, 0, GW_NEVER);
    if (is_back) {
        clear_round(&intake->round);
        intake->round.follows_outage = false;
    }
    return is_back;
}

static struct gw_arrival *add_arrival(struct gw_intake *intake, const struct gw_message *message)
{
    struct gw_arrival *arrival = GW_PUSH(intake->round.arrivals);
    *arrival = (struct gw_arrival){ .kind = message->kind,
                                    .host = gw_strndup(message->host, GW_HOST_BYTES_MAX),
                                    .heartbeat_ms = message->heartbeat_ms,
                                    .origin = message->origin,
                                    .number = message->number,
                                    .is_from_host = message->heartbeat_ms != 0 };
    return arrival;
}

static int take_message(struct gw_intake *intake, const natsMsg *received, struct gw_error *err)
{
    struct gw_message message;
    struct gw_error cause = { 0 };
    if (gw_bus_decode(received, &message, &cause) < 0)
        message = (struct gw_message){ .kind = GW_MESSAGE_KIND_COUNT, .host = natsMsg_GetSubject(received) };
    struct gw_arrival *arrival = add_arrival(intake, &message);
    if (message.kind == GW_MESSAGE_BATCH &&
        gw_consumer_assemble(&intake->consumer, &message, &arrival->batch, &cause) < 0) {
        *err = cause;
        return -1;
    }
    if (message.kind == GW_MESSAGE_HEARTBEAT && message.len)
        arrival->alert = gw_strndup(message.bytes, message.len);
    intake->round.bytes += arrival->alert ? message.len : arrival->batch.len;
    if (cause.text[0]) {
        arrival->refusal = gw_strdup(cause.text);
        arrival->batch.len = 0;
    }
    return 0;
}

/* Returns 0 if the loop has stopped, and else 1. */
static int take_fetch(struct gw_intake *intake, struct gw_error *err)
{
    struct gw_consumer *consumer = &intake->consumer;
    const uint64_t begin_ms = gw_monotonic_ms();
    if (gw_consumer_fetch(consumer, err) < 0)
        return -1;
    struct gw_traffic traffic = { .messages = (uint64_t)consumer->messages.Count };
    intake->round.waiting = consumer->waiting;
    for (int i = 0; i < consumer->messages.Count; i++) {
        traffic.bytes += (uint64_t)natsMsg_GetDataLength(consumer->messages.Msgs[i]);
        if (take_message(intake, consumer->messages.Msgs[i], err) < 0) {
            gw_consumer_rewind(consumer);
            return -1;
        }
        if (intake->round.bytes > ROUND_BYTES_MAX && !lend_round(intake))
            return 0;
    }
    const uint64_t elapsed_ms = gw_monotonic_ms() - begin_ms;
    if (consumer->waiting < GW_CONSUMER_MESSAGES_MAX)
        intake->round.listened_ms = GW_MIN(elapsed_ms, LISTENED_MS_MAX);
    gw_bus_thread_succeed(&intake->bus_thread, traffic);
    if (!lend_round(intake))
        return 0;
    gw_consumer_acknowledge(consumer);
    return 1;
}

/* A host that fell silent while no collector ran must be missed all the same. */
static bool recall_host(void *ctx, const struct gw_message *last)
{
    struct gw_intake *intake = ctx;
    if (last->kind != GW_MESSAGE_GOODBYE) {
        struct gw_arrival *arrival = add_arrival(intake, last);
        arrival->kind = GW_MESSAGE_HEARTBEAT;
        arrival->is_recalled = true;
    }
    return intake->round.arrivals.len < GW_HOSTS_MAX && !gw_bus_thread_is_stopping(&intake->bus_thread);
}

static void *take_in(void *ctx)
{
    struct gw_intake *intake = ctx;
    bool has_roll = false;
    for (int rc = 1; rc && !gw_bus_thread_is_stopping(&intake->bus_thread);) {
        struct gw_error err = { 0 };
        if (has_roll)
            rc = take_fetch(intake, &err);
        else
            rc = gw_consumer_list_hosts(&intake->consumer, recall_host, intake, &err) < 0 ? -1 : lend_round(intake);
        has_roll |= rc > 0;
        if (rc < 0) {
            clear_round(&intake->round);
            intake->round.follows_outage = true;
            gw_bus_thread_fail(&intake->bus_thread, &err);
        }
    }
    gw_consumer_fini(&intake->consumer);
    tell_loop(intake, true);
    return NULL;
}

int gw_intake_start(struct gw_intake *intake, const struct gw_fleet_opts *opts, const char *urls, uv_async_t *on_round,
                    struct gw_error *err)
{
    const struct gw_fleet_settings *settings = opts->settings;
    *intake = (struct gw_intake){ .on_round = on_round, .lock = PTHREAD_MUTEX_INITIALIZER };
    gw_queue_init(&intake->lent, &(struct gw_queue_opts){ 1, GW_FULL_WAITS });
    gw_consumer_init(&intake->consumer, &intake->bus_thread.bus, gw_store_id(opts->store), settings->share,
                     settings->shares);
    if (gw_bus_thread_start(&intake->bus_thread, opts, urls, intake->consumer.name, err) < 0)
        return -1;
    return gw_bus_thread_run(&intake->bus_thread, take_in, intake, err);
}

struct gw_round *gw_intake_borrow(struct gw_intake *intake)
{
    return gw_queue_peek(&intake->lent, 0);
}

bool gw_intake_has_ended(struct gw_intake *intake)
{
    pthread_mutex_lock(&intake->lock);
    const bool has_ended = intake->has_ended;
    pthread_mutex_unlock(&intake->lock);
    return has_ended;
}

void gw_intake_give_back(struct gw_intake *intake)
{
    const struct gw_round *round = gw_queue_pop(&intake->lent);
    GW_ASSERT(round);
}

void gw_intake_abandon(struct gw_intake *intake)
{
    gw_bus_thread_stop(&intake->bus_thread);
    pthread_mutex_lock(&intake->lock);
    intake->is_abandoned = true;
    pthread_mutex_unlock(&intake->lock);
    gw_queue_wake_producer(&intake->lent);
}

void gw_intake_fini(struct gw_intake *intake)
{
    if (!gw_bus_thread_join(&intake->bus_thread, gw_monotonic_ms() + JOIN_MS) ||
        !gw_bus_thread_fini(&intake->bus_thread))
        return;
    gw_queue_fini(&intake->lent);
    clear_round(&intake->round);
    free(intake->round.arrivals.at);
}
