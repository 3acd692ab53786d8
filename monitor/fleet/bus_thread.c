#include "monitor/fleet/bus_thread.h"

#include "core/clock.h"
#include "core/thread.h"
#include "monitor/alert/outputs.h"
#include "monitor/alert/service.h"
#include "monitor/records/exposition.h"

#define PAUSE_MS_MIN 100
#define PAUSE_DOUBLINGS_MAX 5

static void write_metrics(void *ctx, struct gw_text *out)
{
    struct gw_bus_thread *bus_thread = ctx;
    pthread_mutex_lock(&bus_thread->lock);
    const struct {
        const char *name, *help;
        uint64_t value;
    } rows[] = {
        { "gapwatch_fleet_bus_up", "Whether the last exchange with the bus worked.", bus_thread->is_up },
        { "gapwatch_fleet_messages_total", "Messages published, or collected.", bus_thread->traffic.messages },
        { "gapwatch_fleet_bytes_total", "The bytes in their bodies.", bus_thread->traffic.bytes },
    };
    pthread_mutex_unlock(&bus_thread->lock);
    for (size_t i = 0; i < GW_COUNT(rows); i++) {
        gw_metric_family(out, rows[i].name, rows[i].help);
        gw_metric_count(out, rows[i].name, NULL, rows[i].value);
    }
}

int gw_bus_thread_start(struct gw_bus_thread *bus_thread, const struct gw_fleet_opts *opts, const char *urls,
                        const char *client, struct gw_error *err)
{
    *bus_thread = (struct gw_bus_thread){ .opts = *opts };
    pthread_mutex_init(&bus_thread->lock, NULL);
    gw_queue_init(&bus_thread->wakings, &(struct gw_queue_opts){ 1, GW_FULL_DROPS_NEWEST });
    gw_metrics_add_writer(opts->alerts, write_metrics, bus_thread);
    return gw_bus_init(&bus_thread->bus, urls, opts->settings, client, err) < 0 ? GW_FAIL(err, "cannot set up the bus")
                                                                                : 0;
}

int gw_bus_thread_run(struct gw_bus_thread *bus_thread, void *(*work)(void *ctx), void *ctx, struct gw_error *err)
{
    const int fault = gw_thread_spawn(&bus_thread->thread, work, ctx);
    bus_thread->has_thread = !fault;
    return fault ? GW_FAIL(err, "cannot start a thread for the bus: %s", strerror(fault)) : 0;
}

void gw_bus_thread_tick(struct gw_bus_thread *bus_thread)
{
    pthread_mutex_lock(&bus_thread->lock);
    const bool is_up = bus_thread->is_up;
    const struct gw_error fault = bus_thread->fault;
    pthread_mutex_unlock(&bus_thread->lock);
    const char *name = bus_thread->bus.name;
    if (is_up && !bus_thread->was_up)
        gw_say("connected to the bus at %s", name);
    if (fault.text[0] && !bus_thread->was_down)
        gw_say("the bus at %s: %s; trying again", name, fault.text);
    if (is_up || fault.text[0]) /* Until the first exchange, nothing is known. */
        gw_outputs_report(bus_thread->opts.alerts, &(struct gw_output_report){ GW_OUTPUT_BUS, name, fault.text });
    bus_thread->was_up = is_up;
    bus_thread->was_down = fault.text[0] != 0;
}

void gw_bus_thread_wake(struct gw_bus_thread *bus_thread)
{
    gw_queue_push(&bus_thread->wakings, bus_thread, 1);
}

void gw_bus_thread_stop(struct gw_bus_thread *bus_thread)
{
    gw_queue_close(&bus_thread->wakings);
}

bool gw_bus_thread_join(struct gw_bus_thread *bus_thread, uint64_t deadline_ms)
{
    gw_bus_thread_stop(bus_thread);
    if (bus_thread->has_thread) {
        bus_thread->is_given_up = !gw_thread_join_by(bus_thread->thread, deadline_ms);
        bus_thread->has_thread = false;
    }
    return !bus_thread->is_given_up;
}

bool gw_bus_thread_fini(struct gw_bus_thread *bus_thread)
{
    if (!gw_bus_thread_join(bus_thread, GW_NEVER))
        return false;
    gw_bus_fini(&bus_thread->bus);
    gw_queue_fini(&bus_thread->wakings);
    pthread_mutex_destroy(&bus_thread->lock);
    return true;
}

bool gw_bus_thread_is_stopping(struct gw_bus_thread *bus_thread)
{
    return gw_queue_status(&bus_thread->wakings).is_closed;
}

void gw_bus_thread_wait(struct gw_bus_thread *bus_thread, uint64_t ms)
{
    gw_queue_await_item(&bus_thread->wakings, gw_monotonic_ms() + ms);
    gw_queue_pop(&bus_thread->wakings);
}

void gw_bus_thread_succeed(struct gw_bus_thread *bus_thread, struct gw_traffic traffic)
{
    bus_thread->failures = 0;
    pthread_mutex_lock(&bus_thread->lock);
    bus_thread->is_up = true;
    bus_thread->fault.text[0] = 0;
    bus_thread->traffic.messages += traffic.messages;
    bus_thread->traffic.bytes += traffic.bytes;
    pthread_mutex_unlock(&bus_thread->lock);
}

void gw_bus_thread_fail(struct gw_bus_thread *bus_thread, const struct gw_error *err)
{
    pthread_mutex_lock(&bus_thread->lock);
    bus_thread->is_up = false;
    bus_thread->fault = *err;
    pthread_mutex_unlock(&bus_thread->lock);
    /* Hosts that lost the bus together must not all come back at one instant. */
    const uint64_t longest_ms = (uint64_t)PAUSE_MS_MIN << GW_MIN(bus_thread->failures, PAUSE_DOUBLINGS_MAX);
    bus_thread->failures++;
    if (gw_bus_thread_is_stopping(bus_thread))
        uv_sleep(PAUSE_MS_MIN);
    const uint64_t until_ms = gw_monotonic_ms() + longest_ms - gw_hash(0, uv_hrtime()) % (longest_ms / 2);
    while (gw_queue_await_item(&bus_thread->wakings, until_ms) && gw_monotonic_ms() < until_ms)
        gw_queue_pop(&bus_thread->wakings);
}
