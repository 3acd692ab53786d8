#include "monitor/fleet/forward.h"

#include "monitor/format/parsed_alert.h"
#include "monitor/store/spool.h"

#define FORWARDED (GW_ALL_RECORDS & ~(1U << GW_OUT_SOURCE | 1U << GW_OUT_SUMMARY))
#define PASSED_MAX 32768

struct forwarding {
    struct gw_forwarder *forwarder;
    const char *host;
};

/* These are about a relay, a store or a bus, which have the same name on every host. */
static bool needs_host(enum gw_rule rule)
{
    return rule == GW_RULE_RELAY_GONE || rule == GW_RULE_RELAY_DISK_FILLING || rule == GW_RULE_STORE_FULL ||
           rule == GW_RULE_BUS_UNREACHABLE || rule == GW_RULE_OUTPUT_FAILING;
}

/* Whether the record is news. Only one that has come early, this time or the last, can be a repeat. */
static bool note_passing(struct gw_forwarder *forwarder, const char *host, const struct gw_alert *alert, bool is_early)
{
    struct gw_map *passed = forwarder->passed;
    const uint64_t of_alert = gw_hash(gw_hash(gw_hash_bytes(host, strlen(host)), alert->id), alert->events_lost);
    const uint64_t key =
        gw_hash(of_alert, (uint64_t)alert->updates << 2 | (uint64_t)alert->is_stopped << 1 | alert->is_resolved);
    const uint32_t was_early = GW_MIN(gw_map_get(&passed[0], key), gw_map_get(&passed[1], key));
    if (was_early != GW_NONE)
        return !was_early && !is_early;
    if (passed[0].len == PASSED_MAX) {
        gw_map_fini(&passed[1]);
        passed[1] = passed[0];
        passed[0] = (struct gw_map){ 0 };
    }
    gw_map_put(&passed[0], key, is_early);
    return true;
}

/* An alert that is early has no origin. */
static bool forward_alert(struct gw_forwarder *forwarder, const char *host, const struct gw_origin *origin,
                          const char *line)
{
    struct gw_parsed_alert parsed;
    const bool is_alert = gw_parsed_alert_init(&parsed, line);
    if (is_alert && note_passing(forwarder, host, &parsed.alert, !origin)) {
        parsed.alert.host = parsed.alert.host ? parsed.alert.host : host;
        if (!parsed.alert.subject && needs_host(parsed.alert.rule))
            parsed.alert.subject = host;
        struct gw_origin own;
        gw_origin_init(&own, parsed.source, NULL);
        own.is_collected = true;
        gw_emit(forwarder->subscribers, GW_OUT_ALERT, origin ? origin : &own, &parsed.alert);
        gw_origin_fini(&own);
    }
    gw_parsed_alert_fini(&parsed);
    return is_alert;
}

bool gw_forward_early_alert(struct gw_forwarder *forwarder, const char *host, const char *line)
{
    return forward_alert(forwarder, host, NULL, line);
}

void gw_forwarder_fini(struct gw_forwarder *forwarder)
{
    gw_map_fini(&forwarder->passed[0]);
    gw_map_fini(&forwarder->passed[1]);
}

static bool forward_record(void *ctx, const struct gw_stored *stored)
{
    const struct forwarding *forwarding = ctx;
    struct gw_origin origin = *stored->origin;
    origin.is_collected = true;
    if (stored->type != GW_OUT_ALERT)
        gw_emit(forwarding->forwarder->subscribers, stored->type, &origin, stored->record);
    else if (!forward_alert(forwarding->forwarder, forwarding->host, &origin, stored->json))
        gw_say("%s sent an alert that this gapwatch cannot read; it is in the store", forwarding->host);
    return true;
}

static void note_publisher(void *ctx, const struct gw_stored_trace *trace)
{
    const struct forwarding *forwarding = ctx;
    gw_presence_set_publisher(forwarding->forwarder->presence, trace->source, forwarding->host);
}

int gw_forward_batch(struct gw_forwarder *forwarder, const char *host, const struct gw_text *batch,
                     struct gw_error *err)
{
    const unsigned wanted = forwarder->printed | 1U << GW_OUT_GAP | 1U << GW_OUT_INCOHERENCE | 1U << GW_OUT_ALERT;
    return gw_batch_read(batch->at, batch->len, wanted & FORWARDED, forward_record,
                         forwarder->presence ? note_publisher : NULL, &(struct forwarding){ forwarder, host }, err);
}
