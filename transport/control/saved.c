#include "transport/control/saved.h"

#include <libxml/parser.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first element of that name, from this node on. */
static const xmlNode *seek(const xmlNode *node, const char *name)
{
    while (node && (node->type != XML_ELEMENT_NODE || strcmp((const char *)node->name, name) != 0))
        node = node->next;
    return node;
}

static const xmlNode *child(const xmlNode *parent, const char *name)
{
    return parent ? seek(parent->children, name) : NULL;
}

/* The next of an element's siblings that has its name. */
static const xmlNode *next(const xmlNode *node)
{
    return seek(node->next, (const char *)node->name);
}

static const char *text_of(const xmlNode *node)
{
    return node && node->children && node->children->content ? (const char *)node->children->content : "";
}

static bool is(const xmlNode *parent, const char *name, const char *text)
{
    return strcmp(text_of(child(parent, name)), text) == 0;
}

static uint64_t number(const xmlNode *parent, const char *name)
{
    return strtoull(text_of(child(parent, name)), NULL, 10);
}

static void read_rules(struct gw_local_channel *ours, const xmlNode *channel)
{
    for (const xmlNode *event = child(child(channel, "events"), "event"); event; event = next(event)) {
        struct gw_event_rule *rule = GW_PUSH(ours->rules);
        *rule = (struct gw_event_rule){ .is_syscall = is(event, "type", "SYSCALL"),
                                        .is_enabled = is(event, "enabled", "true"),
                                        .has_filter = child(event, "filter") != NULL };
        snprintf(rule->pattern, sizeof rule->pattern, "%s", text_of(child(event, "name")));
        for (const xmlNode *exclusion = child(child(event, "exclusions"), "exclusion"); exclusion;
             exclusion = next(exclusion))
            *GW_PUSH(rule->exclusions) = gw_strdup(text_of(exclusion));
    }
}

static void read_domain(struct gw_local_session *session, const xmlNode *domain)
{
    /* A tracker that lets everything through is left out. */
    const bool has_trackers = xmlFirstElementChild((xmlNode *)child(domain, "process_attr_trackers")) != NULL;
    for (const xmlNode *channel = child(child(domain, "channels"), "channel"); channel; channel = next(channel)) {
        struct gw_local_channel *ours = GW_PUSH(session->channels);
        *ours = (struct gw_local_channel){
            .is_kernel = is(domain, "type", "KERNEL"),
            .is_overwrite = is(channel, "overwrite_mode", "OVERWRITE"),
            /* For a kernel channel, LTTng 2.13 saves the flag that it was created with, which is often false. */
            .is_disabled = !is(domain, "type", "KERNEL") && is(channel, "enabled", "false"),
            .has_trackers = has_trackers,
            .subbuf_bytes = number(channel, "subbuffer_size"),
            .subbuf_count = number(channel, "subbuffer_count"),
            .read_timer_us = number(channel, "read_timer_interval"),
            .tracefile_count = number(channel, "tracefile_size") ? number(channel, "tracefile_count") : 0,
        };
        snprintf(ours->name, sizeof ours->name, "%s", text_of(child(channel, "name")));
        read_rules(ours, channel);
    }
}

int gw_saved_read(struct gw_local_session *session, const char *xml, size_t len, struct gw_error *err)
{
    xmlDoc *saved = xmlReadMemory(xml, (int)len, NULL, NULL,
                                  XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING | XML_PARSE_NOBLANKS);
    if (!saved)
        return GW_FAIL(err, "what the session daemon has saved of it is not XML");
    for (const xmlNode *domain = child(child(child(xmlDocGetRootElement(saved), "session"), "domains"), "domain");
         domain; domain = next(domain))
        if (is(domain, "type", "KERNEL") || is(domain, "type", "UST"))
            read_domain(session, domain);
    xmlFreeDoc(saved);
    return 0;
}
