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
    struct gw_bus_thread bus_thread;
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
    if (gw_bus_publish(&fleet->bus_thread.bus, message, place, err) < 0)
        return -1;
    fleet->sent_ms = gw_monotonic_ms();
    gw_bus_thread_succeed(&fleet->bus_thread, (struct gw_traffic){ 1, GW_MESSAGE_HEAD_BYTES + message->len });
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
    const size_t room = gw_bus_room(&fleet->bus_thread.bus, err);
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
    const size_t room = gw_bus_room(&fleet->bus_thread.bus, err);
    /* One that is too large for a message waits for its batch. */
    if (!room || (message.len <= room && send_message(fleet, &message, &(uint64_t){ 0 }, err) < 0))
        return -1;
    free(fleet->alert);
    fleet->alert = NULL;
    return 1;
}

static void drain(struct gw_fleet_service *fleet)
{
    const uint64_t until_ms = gw_monotonic_ms() + DRAIN_MS;
    for (unsigned failures = 0; !fleet->has_left && failures < DRAIN_FAILURES_MAX && gw_monotonic_ms() < until_ms;) {
        struct gw_error err = { 0 };
        const int sent = send_next(fleet, &err);
        fleet->has_left = sent == 0 && send_sign(fleet, GW_MESSAGE_GOODBYE, &err) == 0;
        if (sent <= 0 && !fleet->has_left) {
            gw_bus_thread_fail(&fleet->bus_thread, &err);
            failures++;
        }
    }
}

static void *publish(void *ctx)
{
    struct gw_fleet_service *fleet = ctx;
    while (!gw_bus_thread_is_stopping(&fleet->bus_thread)) {
        struct gw_error err = { 0 };
        int rc = send_next(fleet, &err);
        const uint64_t due_ms = fleet->sent_ms + fleet->blank.heartbeat_ms, now_ms = gw_monotonic_ms();
        if (rc == 0 && fleet->sent_ms && now_ms < due_ms)
            gw_bus_thread_wait(&fleet->bus_thread, due_ms - now_ms);
        else if (rc == 0)
            rc = send_sign(fleet, GW_MESSAGE_HEARTBEAT, &err);
        if (rc < 0)
            gw_bus_thread_fail(&fleet->bus_thread, &err);
    }
    drain(fleet);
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
    if (gw_bus_thread_start(&fleet->bus_thread, opts, settings->publish_url, fleet->host, err) < 0)
        return -1;
    if (!gw_host_is_valid(fleet->host))
        return GW_FAIL(err, "this machine's name, \"%s\", cannot be used on the bus; give --host-name", fleet->host);
    fleet->store = opts->store;
    fleet->blank = (struct gw_message){ .host = fleet->host,
                                        .heartbeat_ms = settings->heartbeat_ms,
                                        .origin = gw_store_id(opts->store) };
    return gw_bus_thread_run(&fleet->bus_thread, publish, fleet, err);
}

static bool tick_bypass(struct gw_fleet_service *fleet)
{
    return gw_bypass_tick(&fleet->bypass, gw_outputs_is_failing(fleet->bus_thread.opts.alerts, GW_OUTPUT_STORE));
}

void gw_publish_tick(struct gw_fleet_service *fleet)
{
    const uint64_t spooled = gw_store_status(fleet->bus_thread.opts.store).spooled;
    if (tick_bypass(fleet) || spooled != fleet->spooled)
        gw_bus_thread_wake(&fleet->bus_thread);
    fleet->spooled = spooled;
    gw_bus_thread_tick(&fleet->bus_thread);
}

static void stop_thread(struct gw_fleet_service *fleet, uint64_t deadline_ms)
{
    struct gw_bus_thread *bus_thread = &fleet->bus_thread;
    if (tick_bypass(fleet))
        gw_bus_thread_wake(bus_thread);
    gw_store_sync(bus_thread->opts.store, deadline_ms);
    if (!gw_bus_thread_join(bus_thread, gw_last_turn_ms(deadline_ms)) || !fleet->has_left) {
        pthread_mutex_lock(&bus_thread->lock);
        gw_say("the bus at %s: %s; what it has not taken stays in the store, and the next run will publish it",
               bus_thread->bus.name, bus_thread->fault.text[0] ? bus_thread->fault.text : "it is too slow");
        pthread_mutex_unlock(&bus_thread->lock);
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
    if (fleet->bus_thread.has_thread)
        stop_thread(fleet, deadline_ms);
    gw_unsubscribe(fleet->bus_thread.opts.subscribers, &fleet->bypass);
    given_up = gw_bus_thread_fini(&fleet->bus_thread) ? NULL : fleet;
    if (!given_up) {
        pthread_mutex_destroy(&fleet->store_lock);
        gw_bypass_fini(&fleet->bypass);
        free(fleet->alert);
        free(fleet->batch.at);
        free(fleet);
    }
}
