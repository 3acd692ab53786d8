#include "transport/control/resizing_xml.h"

#include "transport/succession.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <time.h>

#define COPY_FOLDER "/resized-"

/* LTTng refuses a file that is smaller than a sub-buffer. A ring of them keeps its size, down to two files. */
static void fit_files(xmlNode *channel, uint64_t subbuf_bytes)
{
    const uint64_t bytes = gw_xml_number(channel, "tracefile_size");
    const uint64_t count = gw_xml_number(channel, "tracefile_count");
    if (!bytes || bytes >= subbuf_bytes)
        return;
    gw_xml_set_number(channel, "tracefile_size", subbuf_bytes);
    gw_xml_set_number(channel, "tracefile_count", GW_MAX(count * bytes / subbuf_bytes, GW_MIN(count, 2)));
}

static void edit_domain(const xmlNode *domain, const struct gw_local_session *session)
{
    GW_XML_EACH (channel, gw_xml_child(domain, "channels")) {
        const struct gw_local_channel *ours = gw_local_channel_find(session, gw_xml_is(domain, "type", "KERNEL"),
                                                                    gw_xml_text(gw_xml_child(channel, "name")));
        if (!ours)
            continue;
        gw_xml_set_number(channel, "subbuffer_size", ours->subbuf_bytes);
        gw_xml_set_number(channel, "subbuffer_count", ours->subbuf_count);
        gw_xml_set_number(channel, "read_timer_interval", ours->read_timer_us);
        fit_files(channel, ours->subbuf_bytes);
        if (session->live_timer_us)
            gw_xml_set_number(channel, "live_timer_interval", session->live_timer_us);
    }
}

/* In the same folder, the copy would overwrite the trace. Each copy gets a folder of its own in the first session's. */
static void move_output(xmlNode *parent, const char *name, bool is_stand_in)
{
    const char *old = gw_xml_text(gw_xml_child(parent, name)), *last = strrchr(old, '/');
    const bool is_copy = last && fnmatch(COPY_FOLDER "[0-9]*", last, 0) == 0;
    char now[32];
    strftime(now, sizeof now, "%Y%m%d-%H%M%S", localtime_r(&(time_t){ time(NULL) }, &(struct tm){ 0 }));
    char *path = gw_format("%.*s" COPY_FOLDER "%s%s", (int)(is_copy ? (size_t)(last - old) : strlen(old)), old, now,
                           is_stand_in ? GW_STAND_IN_SUFFIX : "");
    gw_xml_set(parent, name, path);
    free(path);
}

static void edit_output(xmlNode *destination, bool is_stand_in)
{
    xmlNode *relay = gw_xml_child(destination, "net_output");
    const char *host = strstr(gw_xml_text(gw_xml_child(relay, "control_uri")), "://");
    const char *folder = host ? strchr(host + 3, '/') : NULL;
    if (gw_xml_text(gw_xml_child(destination, "path"))[0])
        move_output(destination, "path", is_stand_in);
    else if (folder && folder[1]) /* Without one, a relay names the folder after the session and its time. */
        move_output(relay, "control_uri", is_stand_in);
}

void gw_resizing_edit(xmlDoc *saved, const struct gw_local_session *session)
{
    xmlNode *root = gw_xml_child(xmlDocGetRootElement(saved), "session");
    gw_xml_set(root, "name", session->name);
    gw_xml_set(root, "started", "false");
    if (session->live_timer_us)
        gw_xml_set_number(gw_xml_child(root, "attributes"), "live_timer_interval", session->live_timer_us);
    GW_XML_EACH (domain, gw_xml_child(root, "domains"))
        edit_domain(domain, session);
    if (gw_xml_child(root, "shared_memory_path"))
        move_output(root, "shared_memory_path", gw_is_stand_in(session->name));
    edit_output(gw_xml_child(gw_xml_child(gw_xml_child(root, "output"), "consumer_output"), "destination"),
                gw_is_stand_in(session->name));
}
