#include "monitor/fleet/courier.h"

#include "core/clock.h"
#include "core/thread.h"
#include "monitor/alert/outputs.h"
#include "monitor/alert/service.h"
#include "monitor/records/exposition.h"

#define PAUSE_MS_MIN 100
#define PAUSE_DOUBLINGS_MAX 5

static void write_metrics(void *ctx, struct gw_text *out)
{
    struct gw_courier *courier = ctx;
    pthread_mutex_lock(&courier->lock);
    const struct {
        const char *name, *help;
        uint64_t value;
    } rows[] = {
        { "gapwatch_fleet_bus_up", "Whether the last exchange with the bus worked.", courier->is_up },
        { "gapwatch_fleet_messages_total", "Messages published, or collected.", courier->traffic.messages },
        { "gapwatch_fleet_bytes_total", "The bytes in their bodies.", courier->traffic.bytes },
    };
    pthread_mutex_unlock(&courier->lock);
    for (size_t i = 0; i < GW_COUNT(rows); i++) {
        gw_metric_family(out, rows[i].name, rows[i].help);
        gw_metric_count(out, rows[i].name, NULL, rows[i].value);
    }
}

int gw_courier_start(struct gw_courier *courier, const struct gw_fleet_opts *opts, const char *urls, const char *client,
                     struct gw_error *err)
{
    *courier = (struct gw_courier){ .opts = *opts };
    pthread_mutex_init(&courier->lock, NULL);
    gw_queue_init(&courier->wakings, &(struct gw_queue_opts){ 1, GW_FULL_DROPS_NEWEST });
    gw_metrics_add_writer(opts->alerts, write_metrics, courier);
    return gw_bus_init(&courier->bus, urls, opts->settings, client, err) < 0 ? GW_FAIL(err, "cannot set up the bus")
                                                                             : 0;
}

int gw_courier_run(struct gw_courier *courier, void *(*work)(void *ctx), void *ctx, struct gw_error *err)
{
    const int fault = gw_thread_spawn(&courier->thread, work, ctx);
    courier->has_thread = !fault;
    return fault ? GW_FAIL(err, "cannot start a thread for the bus: %s", strerror(fault)) : 0;
}

void gw_courier_tick(struct gw_courier *courier)
{
    pthread_mutex_lock(&courier->lock);
    const bool is_up = courier->is_up;
    const struct gw_error fault = courier->fault;
    pthread_mutex_unlock(&courier->lock);
    const char *name = courier->bus.name;
    if (is_up && !courier->was_up)
        gw_say("connected to the bus at %s", name);
    if (fault.text[0] && !courier->was_down)
        gw_say("the bus at %s: %s; trying again", name, fault.text);
    if (is_up || fault.text[0]) /* Until the first exchange, nothing is known. */
        gw_outputs_report(courier->opts.alerts, &(struct gw_output_report){ GW_OUTPUT_BUS, name, fault.text });
    courier->was_up = is_up;
    courier->was_down = fault.text[0] != 0;
}

void gw_courier_wake(struct gw_courier *courier)
{
    gw_queue_push(&courier->wakings, courier, 1);
}

void gw_courier_stop(struct gw_courier *courier)
{
    gw_queue_close(&courier->wakings);
}

bool gw_courier_join(struct gw_courier *courier, uint64_t deadline_ms)
{
    gw_courier_stop(courier);
    if (courier->has_thread) {
        courier->is_given_up = !gw_thread_join_by(courier->thread, deadline_ms);
        courier->has_thread = false;
    }
    return !courier->is_given_up;
}

bool gw_courier_fini(struct gw_courier *courier)
{
    if (!gw_courier_join(courier, GW_NEVER))
        return false;
    gw_bus_fini(&courier->bus);
    gw_queue_fini(&courier->wakings);
    pthread_mutex_destroy(&courier->lock);
    return true;
}

bool gw_courier_is_stopping(struct gw_courier *courier)
{
    return gw_queue_status(&courier->wakings).is_closed;
}

void gw_courier_wait(struct gw_courier *courier, uint64_t ms)
{
    gw_queue_await_item(&courier->wakings, gw_monotonic_ms() + ms);
    gw_queue_pop(&courier->wakings);
}

void gw_courier_succeed(struct gw_courier *courier, struct gw_traffic traffic)
{
    courier->failures = 0;
    pthread_mutex_lock(&courier->lock);
    courier->is_up = true;
    courier->fault.text[0] = 0;
    courier->traffic.messages += traffic.messages;
    courier->traffic.bytes += traffic.bytes;
    pthread_mutex_unlock(&courier->lock);
}

void gw_courier_fail(struct gw_courier *courier, const struct gw_error *err)
{
    pthread_mutex_lock(&courier->lock);
    courier->is_up = false;
    courier->fault = *err;
    pthread_mutex_unlock(&courier->lock);
    /* Hosts that lost the bus together must not all come back at one instant. */
    const uint64_t longest_ms = (uint64_t)PAUSE_MS_MIN << GW_MIN(courier->failures, PAUSE_DOUBLINGS_MAX);
    courier->failures++;
    if (gw_courier_is_stopping(courier))
        uv_sleep(PAUSE_MS_MIN);
    const uint64_t until_ms = gw_monotonic_ms() + longest_ms - gw_hash(0, uv_hrtime()) % (longest_ms / 2);
    while (gw_queue_await_item(&courier->wakings, until_ms) && gw_monotonic_ms() < until_ms)
        gw_queue_pop(&courier->wakings);
}
