#include "monitor/fleet/forward.h"

#include "monitor/alert/parse.h"
#include "monitor/store/spool.h"

#define FORWARDED (GW_ALL_RECORDS & ~(1U << GW_OUT_SOURCE | 1U << GW_OUT_SUMMARY))

struct forwarding {
    struct gw_output *output;
    const char *host;
};

/* These are about a relay, a store or a bus, which have the same name on every host. */
static bool needs_host(enum gw_rule rule)
{
    return rule == GW_RULE_RELAY_GONE || rule == GW_RULE_RELAY_DISK_FILLING || rule == GW_RULE_STORE_FULL ||
           rule == GW_RULE_BUS_UNREACHABLE || rule == GW_RULE_OUTPUT_FAILING;
}

bool gw_forward_alert(struct gw_output *output, const char *host, const struct gw_origin *origin, const char *line)
{
    struct gw_parsed_alert parsed;
    const bool is_alert = gw_parsed_alert_init(&parsed, line);
    parsed.alert.host = parsed.alert.host ? parsed.alert.host : host;
    if (is_alert && !parsed.alert.subject && needs_host(parsed.alert.rule))
        parsed.alert.subject = host;
    if (is_alert)
        gw_output_record(output, GW_OUT_ALERT, origin, &parsed.alert);
    gw_parsed_alert_fini(&parsed);
    return is_alert;
}

static bool forward_record(void *ctx, const struct gw_stored *stored)
{
    const struct forwarding *forwarding = ctx;
    struct gw_origin origin = *stored->origin;
    origin.is_collected = true;
    if (stored->type != GW_OUT_ALERT)
        gw_output_record(forwarding->output, stored->type, &origin, stored->record);
    else if (!gw_forward_alert(forwarding->output, forwarding->host, &origin, stored->json))
        gw_say("%s sent an alert that this gapwatch cannot read; it is in the store", forwarding->host);
    return true;
}

int gw_forward_batch(struct gw_output *output, const char *host, const struct gw_text *batch, struct gw_error *err)
{
    /* The store's tap asks for everything, and has these already. */
    const unsigned printed = output->opts.records | (output->opts.log_path ? output->opts.log_records : 0);
    const unsigned wanted = printed | 1U << GW_OUT_GAP | 1U << GW_OUT_INCOHERENCE | 1U << GW_OUT_ALERT;
    return gw_batch_read(batch->at, batch->len, wanted & FORWARDED, forward_record, NULL,
                         &(struct forwarding){ output, host }, err);
}
