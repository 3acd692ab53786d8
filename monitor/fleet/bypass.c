#include "monitor/fleet/bypass.h"

#include "core/clock.h"
#include "monitor/format/format.h"

#include <stdlib.h>

#define QUEUE_BYTES (1u << 20)
#define RECENT_MS 30000 /* Well over what it takes to find that a store is stuck. */

static void put(struct gw_queue *queue, struct gw_bypass_alert *alert)
{
    gw_queue_push(queue, alert, sizeof *alert + strlen(alert->line));
}

static void on_alert(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct gw_bypass *bypass = ctx;
    struct gw_text line = { 0 };
    gw_format_json(&line, type, origin, record);
    struct gw_bypass_alert *alert = gw_alloc(1, sizeof *alert + line.len + 1);
    alert->made_ms = gw_monotonic_ms();
    memcpy(alert->line, line.at, line.len);
    free(line.at);
    put(&bypass->recent, alert);
}

void gw_bypass_init(struct gw_bypass *bypass, struct gw_subscribers *subscribers)
{
    const struct gw_queue_opts opts = { QUEUE_BYTES, GW_FULL_DROPS_OLDEST, free };
    gw_queue_init(&bypass->recent, &opts);
    gw_queue_init(&bypass->leaving, &opts);
    gw_subscribe(subscribers, &(struct gw_subscriber){ 1U << GW_OUT_ALERT, bypass, on_alert });
}

bool gw_bypass_tick(struct gw_bypass *bypass, bool is_needed)
{
    bool has_more = false;
    for (const struct gw_bypass_alert *alert; (alert = gw_queue_peek(&bypass->recent, 0)); has_more = is_needed) {
        if (is_needed)
            put(&bypass->leaving, gw_queue_pop(&bypass->recent));
        else if (gw_monotonic_ms() - alert->made_ms > RECENT_MS)
            free(gw_queue_pop(&bypass->recent));
        else
            break;
    }
    return has_more;
}

void gw_bypass_fini(struct gw_bypass *bypass)
{
    gw_queue_fini(&bypass->recent);
    gw_queue_fini(&bypass->leaving);
}
