#include "monitor/commands/record_plan.h"

#include <stdio.h>
#include <unistd.h>

#define PTHREAD_PROVIDER "lttng_ust_pthread:"

/* A starting program enables its events one at a time, under a mutex that the pthread wrapper traces. Separate rules
 * come in an order that differs with each session daemon, and most orders show that mutex locked twice. */
static const char *rule_for(const char *event)
{
    return strncmp(event, PTHREAD_PROVIDER, strlen(PTHREAD_PROVIDER)) == 0 ? PTHREAD_PROVIDER "*" : event;
}

void gw_record_plan(const struct gw_options *options, struct gw_recording_plan *plan, gw_texts *user_events)
{
    const struct gw_control_settings *settings = &options->control;
    for (size_t i = 0; i < settings->user_events.len; i++)
        *GW_PUSH(*user_events) = settings->user_events.at[i];
    for (size_t i = 0; i < options->analysis.models.count; i++)
        for (size_t k = 0; k < options->analysis.models.machines[i]->transition_count; k++)
            if (strchr(options->analysis.models.machines[i]->transitions[k].event, ':'))
                *GW_PUSH(*user_events) = rule_for(options->analysis.models.machines[i]->transitions[k].event);
    if (settings->without_kernel && !user_events->len)
        *GW_PUSH(*user_events) = "*";
    *plan = (struct gw_recording_plan){ .control_port = settings->ports[GW_PORT_CONTROL],
                                        .data_port = settings->ports[GW_PORT_DATA],
                                        .has_kernel = !settings->without_kernel,
                                        .has_syscalls = !settings->without_syscalls,
                                        .user_event_count = user_events->len,
                                        .subbuf_bytes = settings->subbuf_bytes,
                                        .subbuf_count = settings->subbuf_count,
                                        .read_timer_us = settings->read_timer_us,
                                        .flush_timer_us = settings->live_timer_us,
                                        .disk_bytes = settings->disk_bytes };
    if (settings->session)
        snprintf(plan->name, sizeof plan->name, "%s", settings->session);
    else
        snprintf(plan->name, sizeof plan->name, "gapwatch-%d", getpid());
}
