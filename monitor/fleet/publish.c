#include "monitor/fleet/publish.h"

#include "core/clock.h"
#include "monitor/alert/outputs.h"
#include "monitor/fleet/bypass.h"
#include "monitor/store/spool.h"

#include <stdlib.h>
#include <unistd.h>

#define DRAIN_MS 10000 /* How long an exit waits for the bus, unless a signal allows less. */
#define DRAIN_FAILURES_MAX 3

struct gw_fleet_service {
    struct gw_courier courier;
    struct gw_bypass bypass;
    char host[GW_HOST_BYTES_MAX + 1];
    uint64_t spooled; /* The loop's: the last batch that the thread was woken for. */

    /* Under the lock, since a thread that is given up on outlives the store. */
    pthread_mutex_t store_lock;
    struct gw_store_service *store;
    struct gw_store_reader *reader;

    /* The thread's. */
    struct gw_message blank; /* What all messages have in common. */
    struct gw_text batch;
    struct gw_bypass_alert *alert; /* Being sent. */
    uint64_t published, sent_ms;
    bool has_left;
};

static int send_message(struct gw_fleet_service *fleet, const struct gw_message *message, uint64_t *place,
                        struct gw_error *err)
{
    if (gw_bus_publish(&fleet->courier.bus, message, place, err) < 0)
        return -1;
    fleet->sent_ms = gw_monotonic_ms();
    gw_courier_succeed(&fleet->courier, (struct gw_traffic){ 1, GW_MESSAGE_HEAD_BYTES + message->len });
    return 0;
}

static int send_sign(struct gw_fleet_service *fleet, enum gw_message_kind kind, struct gw_error *err)
{
    struct gw_message message = fleet->blank;
    message.kind = kind;
    return send_message(fleet, &message, &(uint64_t){ 0 }, err);
}

static int read_batch(struct gw_fleet_service *fleet, uint64_t *number, struct gw_error *err)
{
    pthread_mutex_lock(&fleet->store_lock);
    if (fleet->store && !fleet->reader)
        fleet->reader = gw_store_open(gw_store_path(fleet->store), err);
    const int found = fleet->reader ? gw_spool_next(fleet->reader, fleet->published, number, &fleet->batch, err) : -1;
    pthread_mutex_unlock(&fleet->store_lock);
    return found;
}

/* Returns 1 if it sent a batch, and 0 if the spool had none. */
static int send_batch(struct gw_fleet_service *fleet, struct gw_error *err)
{
    struct gw_message message = fleet->blank;
    const int found = read_batch(fleet, &message.number, err);
    if (found <= 0)
        return found;
    const size_t room = gw_bus_room(&fleet->courier.bus, err);
    if (!room)
        return -1;
    for (size_t at = 0; at < fleet->batch.len; at += message.len) {
        message.offset = at;
        message.bytes = fleet->batch.at + at;
        message.len = GW_MIN(room, fleet->batch.len - at);
        message.kind = at + message.len < fleet->batch.len ? GW_MESSAGE_PIECE : GW_MESSAGE_BATCH;
        if (send_message(fleet, &message, &message.previous, err) < 0)
            return -1;
    }
    fleet->published = message.number;
    pthread_mutex_lock(&fleet->store_lock);
    if (fleet->store)
        gw_spool_forget(fleet->store, message.number);
    pthread_mutex_unlock(&fleet->store_lock);
    return 1;
}

/* Returns 1 if it sent an alert or a batch, and 0 if nothing was waiting. */
static int send_next(struct gw_fleet_service *fleet, struct gw_error *err)
{
    if (!fleet->alert && !(fleet->alert = gw_queue_pop(&fleet->bypass.leaving)))
        return send_batch(fleet, err);
    struct gw_message message = fleet->blank;
    message.kind = GW_MESSAGE_HEARTBEAT;
    message.bytes = fleet->alert->line;
    message.len = strlen(message.bytes);
    const size_t room = gw_bus_room(&fleet->courier.bus, err);
    /* One that is too large for a message waits for its batch. */
    if (!room || (message.len <= room && send_message(fleet, &message, &(uint64_t){ 0 }, err) < 0))
        return -1;
    free(fleet->alert);
    fleet->alert = NULL;
    return 1;
}

static void take_leave(struct gw_fleet_service *fleet)
{
    const uint64_t until_ms = gw_monotonic_ms() + DRAIN_MS;
    for (unsigned failures = 0; !fleet->has_left && failures < DRAIN_FAILURES_MAX && gw_monotonic_ms() < until_ms;) {
        struct gw_error err = { 0 };
        const int sent = send_next(fleet, &err);
        fleet->has_left = sent == 0 && send_sign(fleet, GW_MESSAGE_GOODBYE, &err) == 0;
        if (sent <= 0 && !fleet->has_left) {
            gw_courier_fail(&fleet->courier, &err);
            failures++;
        }
    }
}

static void *publish(void *ctx)
{
    struct gw_fleet_service *fleet = ctx;
    while (!gw_courier_is_stopping(&fleet->courier)) {
        struct gw_error err = { 0 };
        int rc = send_next(fleet, &err);
        const uint64_t due_ms = fleet->sent_ms + fleet->blank.heartbeat_ms, now_ms = gw_monotonic_ms();
        if (rc == 0 && fleet->sent_ms && now_ms < due_ms)
            gw_courier_wait(&fleet->courier, due_ms - now_ms);
        else if (rc == 0)
            rc = send_sign(fleet, GW_MESSAGE_HEARTBEAT, &err);
        if (rc < 0)
            gw_courier_fail(&fleet->courier, &err);
    }
    take_leave(fleet);
    return NULL;
}

int gw_publish_start(struct gw_fleet_service **service, const struct gw_fleet_opts *opts, struct gw_error *err)
{
    const struct gw_fleet_settings *settings = opts->settings;
    struct gw_fleet_service *fleet = *service = GW_NEW(struct gw_fleet_service);
    pthread_mutex_init(&fleet->store_lock, NULL);
    gw_bypass_init(&fleet->bypass, opts->subscribers);
    if (settings->host)
        memcpy(fleet->host, settings->host, strlen(settings->host));
    else
        gethostname(fleet->host, GW_HOST_BYTES_MAX);
    if (gw_courier_start(&fleet->courier, opts, settings->publish_url, fleet->host, err) < 0)
        return -1;
    if (!gw_host_is_valid(fleet->host))
        return GW_FAIL(err, "this machine's name, \"%s\", cannot be used on the bus; give --host-name", fleet->host);
    fleet->store = opts->store;
    fleet->blank = (struct gw_message){ .host = fleet->host,
                                        .heartbeat_ms = settings->heartbeat_ms,
                                        .origin = gw_store_id(opts->store) };
    return gw_courier_run(&fleet->courier, publish, fleet, err);
}

static bool tick_bypass(struct gw_fleet_service *fleet)
{
    return gw_bypass_tick(&fleet->bypass, gw_outputs_is_failing(fleet->courier.opts.alerts, GW_OUTPUT_STORE));
}

void gw_publish_tick(struct gw_fleet_service *fleet)
{
    const uint64_t spooled = gw_store_status(fleet->courier.opts.store).spooled;
    if (tick_bypass(fleet) || spooled != fleet->spooled)
        gw_courier_wake(&fleet->courier);
    fleet->spooled = spooled;
    gw_courier_tick(&fleet->courier);
}

static void stop_thread(struct gw_fleet_service *fleet, uint64_t deadline_ms)
{
    struct gw_courier *courier = &fleet->courier;
    if (tick_bypass(fleet))
        gw_courier_wake(courier);
    gw_store_sync(courier->opts.store, deadline_ms);
    if (!gw_courier_join(courier, gw_last_turn_ms(deadline_ms)) || !fleet->has_left) {
        pthread_mutex_lock(&courier->lock);
        gw_say("the bus at %s: %s; what it has not taken stays in the store, and the next run will publish it",
               courier->bus.name, courier->fault.text[0] ? courier->fault.text : "it is too slow");
        pthread_mutex_unlock(&courier->lock);
    }
    pthread_mutex_lock(&fleet->store_lock);
    gw_store_close(fleet->reader);
    fleet->reader = NULL;
    fleet->store = NULL;
    pthread_mutex_unlock(&fleet->store_lock);
}

void gw_publish_finish(struct gw_fleet_service *fleet, uint64_t deadline_ms)
{
    static struct gw_fleet_service *volatile given_up; /* Keeps it in reach, so that it does not count as a leak. */
    if (fleet->courier.has_thread)
        stop_thread(fleet, deadline_ms);
    gw_unsubscribe(fleet->courier.opts.subscribers, &fleet->bypass);
    given_up = gw_courier_fini(&fleet->courier) ? NULL : fleet;
    if (!given_up) {
        pthread_mutex_destroy(&fleet->store_lock);
        gw_bypass_fini(&fleet->bypass);
        free(fleet->alert);
        free(fleet->batch.at);
        free(fleet);
    }
}
