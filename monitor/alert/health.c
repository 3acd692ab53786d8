/* Whether gapwatch can do its job. Loss in a session is what it is there to find, so that leaves it healthy. */
#include "monitor/alert/state.h"

#define FAILURES_TOLERATED 3
#define FAULTS_SHOWN_MAX 20

static void add_fault(struct gw_text *out, size_t *count, const char *kind, const char *name, const char *cause)
{
    if (++*count > FAULTS_SHOWN_MAX)
        return;
    gw_text_printf(out, "%s ", kind);
    gw_text_printable(out, name, SIZE_MAX);
    gw_text_put(out, ": ");
    gw_text_printable(out, cause, SIZE_MAX);
    gw_text_put(out, "\n");
}

bool gw_health_write(struct gw_app *app, struct gw_text *out)
{
    const struct gw_alert_service *service = gw_alert_service_of(app);
    size_t faults = 0;
    for (size_t i = 0; service && i < service->conditions.all.len; i++) {
        const struct gw_condition *condition = service->conditions.all.at[i];
        const enum gw_rule rule = condition->rule;
        if (condition->is_firing && condition->holds &&
            (rule == GW_RULE_RELAY_GONE || rule == GW_RULE_MONITOR_BEHIND || rule == GW_RULE_STORE_FULL ||
             rule == GW_RULE_BUS_UNREACHABLE))
            add_fault(out, &faults, gw_rule_name(rule), condition->source, condition->message);
    }
    for (size_t i = 0; service && i < service->dispatch.destinations.len; i++) {
        const struct gw_destination *destination = service->dispatch.destinations.at[i];
        if (destination->failures >= FAILURES_TOLERATED && gw_destination_backlog(destination))
            add_fault(out, &faults, "destination", destination->settings.name, destination->fault.text);
    }
    const int log_fault = app->output.log.fault;
    if (log_fault)
        add_fault(out, &faults, "output", app->output.opts.log_path, strerror(log_fault));
    gw_text_put(out, faults ? "" : "ok\n");
    return !faults;
}
