/* Which events the models need, and the `lttng enable-event` lines for those that a trace lacks. */
#include "monitor/advice/adviser.h"
#include "monitor/advice/recipe.h"

#include <stdio.h>
#include <stdlib.h>

static const struct {
    const char *model, *events;
} kernel_needs[] = {
    { "thread", "sched_switch" },  { "thread", "sched_wakeup" },       { "irq", "irq_handler_entry" },
    { "irq", "irq_handler_exit" }, { "softirq", "irq_softirq_entry" }, { "softirq", "irq_softirq_exit" },
};

static bool declares(const struct gw_follower *follower, const char *name, bool is_prefix)
{
    const struct gw_schema *schema = &gw_trace_decoder(follower->trace)->metadata.schema;
    for (size_t i = 0; i < schema->events.len; i++)
        if (strncmp(schema->events.at[i].name, name, strlen(name) + !is_prefix) == 0)
            return true;
    return false;
}

static const struct gw_model_status *lacking(const struct gw_model_status *models, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(models[i].name, name) == 0)
            return models[i].unchecked && !models[i].fault ? &models[i] : NULL;
    return NULL;
}

static void add_event(struct gw_text *list, const struct gw_follower *follower, const char *event)
{
    if (declares(follower, event, false) || !gw_shell_can_name(event))
        return;
    const size_t len = strlen(event);
    for (const char *at = gw_text_string(list); (at = strstr(at, event)); at++)
        if ((at == list->at || at[-1] == ',') && (!at[len] || at[len] == ','))
            return;
    gw_text_printf(list, "%s%s", list->len ? "," : "", event);
}

static void add_line(char *enable, const struct gw_follower *follower, const char *session, const char *flag,
                     const char *events)
{
    /* Once a session has a channel of its own, LTTng wants one named. */
    const char *channel = gw_trace_stream_status(follower->trace, 0)->channel;
    if (!gw_shell_can_name(channel))
        return;
    struct gw_text line = { 0 };
    gw_text_printf(&line, "lttng enable-event -%c -s ", gw_is_kernel_trace(follower->info) ? 'k' : 'u');
    gw_shell_word(&line, session);
    gw_text_put(&line, " -c ");
    gw_shell_word(&line, channel);
    gw_text_printf(&line, " %s", flag);
    if (events)
        gw_shell_word(&line, events);
    const size_t len = strlen(enable);
    if (!strstr(enable, gw_text_string(&line)) && len + line.len + 2 <= GW_ADVICE_ENABLE_BYTES) {
        enable[len] = '\n';
        memcpy(enable + len + (len != 0), line.at, line.len + 1);
    }
    free(line.at);
}

static bool is_open(const struct gw_follower *follower)
{
    for (size_t i = 0; i < follower->source->followers.len; i++)
        if (follower->source->followers.at[i] == follower)
            return true;
    return false;
}

void gw_advice_add_missing(char enable[GW_ADVICE_ENABLE_BYTES], const struct gw_follower *follower, const char *session)
{
    if (!gw_trace_is_lttng(follower->info) || !gw_shell_can_name(session) || !gw_trace_stream_count(follower->trace))
        return;
    const struct gw_tracker_opts *opts = &follower->source->analysis->settings->tracker;
    const bool is_kernel = gw_is_kernel_trace(follower->info);
    struct gw_model_status models[GW_MODELS_MAX];
    const size_t count = gw_tracker_models(follower->tracker, models);
    struct gw_text list = { 0 };
    for (size_t i = 0; is_kernel && i < GW_COUNT(kernel_needs); i++)
        if (lacking(models, count, kernel_needs[i].model))
            add_event(&list, follower, kernel_needs[i].events);
    for (size_t i = 0; i < opts->machine_count; i++) {
        const struct gw_machine *machine = opts->machines[i];
        const struct gw_model_status *status = lacking(models, count, machine->name);
        /* A process with buffers of its own declares only its own events. */
        if (!status || (!status->is_used && follower->source->followers.len > (size_t)is_open(follower)))
            continue;
        for (size_t k = 0; k < machine->transition_count; k++)
            if (!strchr(machine->transitions[k].event, ':') == is_kernel)
                add_event(&list, follower, machine->transitions[k].event);
    }
    if (list.len)
        add_line(enable, follower, session, "", gw_text_string(&list));
    if (is_kernel && lacking(models, count, "syscall") && !declares(follower, "syscall_e", true))
        add_line(enable, follower, session, "--syscall --all", NULL);
    free(list.at);
}

/* NULL if there is none. */
static const char *model_that_needs(const char *event, const struct gw_tracker_opts *tracker)
{
    for (size_t i = 0; i < tracker->machine_count; i++)
        for (size_t k = 0; k < tracker->machines[i]->transition_count; k++)
            if (strcmp(tracker->machines[i]->transitions[k].event, event) == 0)
                return tracker->machines[i]->name;
    for (size_t i = 0; i < GW_COUNT(kernel_needs); i++)
        if (strcmp(kernel_needs[i].events, event) == 0)
            return kernel_needs[i].model;
    return !strchr(event, ':') && strstr(event, "syscall_e") ? "syscall" : NULL;
}

void gw_advice_add_needs(struct gw_advice *advice, const struct gw_tracker_opts *tracker)
{
    for (size_t i = 0; i < advice->channel_count; i++) {
        const char *model = model_that_needs(advice->channels[i].disable, tracker);
        snprintf(advice->channels[i].needed_by, GW_ADVICE_NAME_BYTES, "%s", model ? model : "");
    }
}
