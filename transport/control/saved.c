#include "transport/control/saved.h"

#include "transport/control/xml.h"

static void read_rules(struct gw_local_channel *ours, const xmlNode *channel)
{
    GW_XML_EACH (event, gw_xml_child(channel, "events")) {
        struct gw_event_rule *rule = GW_PUSH(ours->rules);
        *rule = (struct gw_event_rule){ .is_syscall = gw_xml_is(event, "type", "SYSCALL"),
                                        .is_enabled = gw_xml_is(event, "enabled", "true"),
                                        .has_filter = gw_xml_child(event, "filter") != NULL };
        snprintf(rule->pattern, sizeof rule->pattern, "%s", gw_xml_text(gw_xml_child(event, "name")));
        GW_XML_EACH (exclusion, gw_xml_child(event, "exclusions"))
            *GW_PUSH(rule->exclusions) = gw_strdup(gw_xml_text(exclusion));
    }
}

static void read_domain(struct gw_local_session *session, const xmlNode *domain)
{
    /* A tracker that lets everything through is left out. */
    const bool has_trackers = xmlFirstElementChild((xmlNode *)gw_xml_child(domain, "process_attr_trackers")) != NULL;
    GW_XML_EACH (channel, gw_xml_child(domain, "channels")) {
        struct gw_local_channel *ours = GW_PUSH(session->channels);
        *ours = (struct gw_local_channel){
            .is_kernel = gw_xml_is(domain, "type", "KERNEL"),
            .is_overwrite = gw_xml_is(channel, "overwrite_mode", "OVERWRITE"),
            /* For a kernel channel, LTTng 2.13 saves the flag that it was created with, which is often false. */
            .is_disabled = !gw_xml_is(domain, "type", "KERNEL") && gw_xml_is(channel, "enabled", "false"),
            .is_per_process = gw_xml_is(domain, "buffer_type", "PER_PID"),
            .has_trackers = has_trackers,
            .subbuf_bytes = gw_xml_number(channel, "subbuffer_size"),
            .subbuf_count = gw_xml_number(channel, "subbuffer_count"),
            .read_timer_us = gw_xml_number(channel, "read_timer_interval"),
            .switch_timer_us = gw_xml_number(channel, "switch_timer_interval"),
            .tracefile_count = gw_xml_number(channel, "tracefile_size") ? gw_xml_number(channel, "tracefile_count") : 0,
        };
        snprintf(ours->name, sizeof ours->name, "%s", gw_xml_text(gw_xml_child(channel, "name")));
        read_rules(ours, channel);
    }
}

int gw_saved_read(struct gw_local_session *session, const char *xml, size_t len, struct gw_error *err)
{
    xmlDoc *saved = gw_xml_read(xml, len, err);
    if (!saved)
        return -1;
    GW_XML_EACH (domain, gw_xml_child(gw_xml_child(xmlDocGetRootElement(saved), "session"), "domains"))
        if (gw_xml_is(domain, "type", "KERNEL") || gw_xml_is(domain, "type", "UST"))
            read_domain(session, domain);
    xmlFreeDoc(saved);
    return 0;
}
