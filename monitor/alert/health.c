/* Whether gapwatch can do its job. Loss in a session is what it is there to find, so that leaves it healthy. */
#include "monitor/alert/state.h"

#define FAULTS_SHOWN_MAX 20

struct faults {
    struct gw_text *out;
    size_t count;
};

static void add_fault(void *ctx, const char *kind, const char *name, const char *cause)
{
    struct faults *faults = ctx;
    if (++faults->count > FAULTS_SHOWN_MAX)
        return;
    gw_text_printf(faults->out, "%s ", kind);
    gw_text_printable(faults->out, name, SIZE_MAX);
    gw_text_put(faults->out, ": ");
    gw_text_printable(faults->out, cause, SIZE_MAX);
    gw_text_put(faults->out, "\n");
}

bool gw_health_write(struct gw_alert_service *service, struct gw_text *out)
{
    struct faults faults = { out };
    for (size_t i = 0; i < service->conditions.all.len; i++) {
        const struct gw_condition *condition = service->conditions.all.at[i];
        const enum gw_rule rule = condition->rule;
        if (condition->is_firing && condition->holds && (rule == GW_RULE_RELAY_GONE || rule == GW_RULE_MONITOR_BEHIND))
            add_fault(&faults, gw_rule_name(rule), condition->source, condition->message);
    }
    gw_outputs_list_faults(service, add_fault, &faults);
    gw_text_put(out, faults.count ? "" : "ok\n");
    return !faults.count;
}
