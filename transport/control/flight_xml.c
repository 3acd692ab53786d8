#include "transport/control/flight_xml.h"

#include <fnmatch.h>

#define SUBBUF_COUNT 64 /* Each snapshot closes one early. */

static const char *const scheduler_events[] = {
    "sched_switch",       "sched_waking",       "sched_wakeup",       "sched_wakeup_new",   "sched_migrate_task",
    "sched_process_fork", "sched_process_exec", "sched_process_exit", "sched_process_free",
};

bool gw_flight_records(const struct gw_local_channel *channel, bool is_kernel, bool has_only_scheduler)
{
    bool records = false;
    for (const struct gw_event_rule *rule = channel->rules.at; rule && rule < channel->rules.at + channel->rules.len;
         rule++)
        for (size_t i = 0; i < GW_COUNT(scheduler_events); i++)
            records |= rule->is_enabled && (!has_only_scheduler || gw_event_rule_matches(rule, scheduler_events[i]));
    return records && channel->is_kernel == is_kernel;
}

/* Leaves the enabled rules. For the scheduler alone, each becomes one rule for each of those events that it matches. */
static void choose_events(xmlNode *events, bool has_only_scheduler)
{
    GW_XML_EACH (event, events) {
        const bool is_enabled = gw_xml_is(event, "enabled", "true");
        const bool is_tracepoint = gw_xml_is(event, "type", "TRACEPOINT") || gw_xml_is(event, "type", "ALL");
        for (size_t i = 0; has_only_scheduler && is_enabled && is_tracepoint && i < GW_COUNT(scheduler_events); i++)
            if (fnmatch(gw_xml_text(gw_xml_child(event, "name")), scheduler_events[i], 0) == 0)
                gw_xml_set(xmlAddPrevSibling(event, gw_checked(xmlCopyNode(event, 1))), "name", scheduler_events[i]);
        if (has_only_scheduler || !is_enabled)
            gw_xml_remove(event);
    }
}

static void make_ring(xmlNode *channel, const struct gw_flight_request *request)
{
    static const char *const unused[] = { "switch_timer_interval", "live_timer_interval", "tracefile_size",
                                          "tracefile_count",       "blocking_timeout",    "monitor_timer_interval" };
    gw_xml_set(channel, "overwrite_mode", "OVERWRITE");
    gw_xml_set(channel, "output_type", "MMAP");
    gw_xml_set_number(channel, "subbuffer_size", request->ring_bytes / SUBBUF_COUNT);
    gw_xml_set_number(channel, "subbuffer_count", SUBBUF_COUNT);
    for (size_t i = 0; i < GW_COUNT(unused); i++)
        if (gw_xml_child(channel, unused[i]))
            gw_xml_set_number(channel, unused[i], 0);
    /* LTTng 2.13 saves the flag that a kernel channel was created with, which is often false. */
    if (request->is_kernel)
        gw_xml_set(channel, "enabled", "true");
}

static void edit_domain(xmlNode *domain, const struct gw_flight_request *request)
{
    GW_XML_EACH (channel, gw_xml_child(domain, "channels")) {
        xmlNode *events = gw_xml_child(channel, "events");
        choose_events(events, request->has_only_scheduler);
        /* The channel of a logging domain has its rules in that domain. */
        if (gw_xml_child(events, "event") || !request->is_kernel)
            make_ring(channel, request);
        else
            gw_xml_remove(channel);
    }
}

void gw_flight_xml_edit(xmlNode *session, const struct gw_flight_request *request)
{
    static const char *const replaced[] = { "attributes", "output", "shared_memory_path" };
    for (size_t i = 0; i < GW_COUNT(replaced); i++)
        gw_xml_remove(gw_xml_child(session, replaced[i]));
    gw_xml_set(session, "name", request->name);
    gw_xml_set(session, "started", "true");
    gw_xml_set(gw_checked(xmlNewChild(session, NULL, BAD_CAST "attributes", NULL)), "snapshot_mode", "true");
    GW_XML_EACH (domain, gw_xml_child(session, "domains")) {
        if (gw_xml_is(domain, "type", "KERNEL") != request->is_kernel)
            gw_xml_remove(domain);
        else if (request->is_kernel || gw_xml_is(domain, "type", "UST"))
            edit_domain(domain, request);
    }
}
