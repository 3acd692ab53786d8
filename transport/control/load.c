#include "transport/control/load.h"

#include "core/file.h"
#include "transport/control/helper.h"
#include "transport/control/queries.h"

#include <lttng/lttng.h>
#include <stdlib.h>

/* LTTng 2.13 saves these contexts, and refuses to load them. So they are added afterwards. */
// clang-format off
#define LATE_CONTEXTS(X)                                                                           \
    X(CGROUP_NS) X(IPC_NS) X(MNT_NS) X(NET_NS) X(PID_NS) X(TIME_NS) X(USER_NS) X(UTS_NS)           \
    X(UID) X(EUID) X(SUID) X(GID) X(EGID) X(SGID) X(VUID) X(VEUID) X(VSUID) X(VGID) X(VEGID) X(VSGID)
// clang-format on

static const struct {
    const char *name;
    enum lttng_event_context_type type;
} late_contexts[] = {
#define X(name) { #name, LTTNG_EVENT_CONTEXT_##name },
    LATE_CONTEXTS(X)
#undef X
};

struct late {
    struct lttng_domain domain;
    const char *channel;
    enum lttng_event_context_type type;
};

struct lates {
    GW_VECTOR(struct late) list;
};

static void take_contexts(struct lates *lates, const xmlNode *domain, const xmlNode *channel)
{
    const bool is_kernel = gw_xml_is(domain, "type", "KERNEL");
    const struct lttng_domain where = { .type = is_kernel ? LTTNG_DOMAIN_KERNEL : LTTNG_DOMAIN_UST,
                                        .buf_type = is_kernel ? LTTNG_BUFFER_GLOBAL
                                                    : gw_xml_is(domain, "buffer_type", "PER_PID")
                                                        ? LTTNG_BUFFER_PER_PID
                                                        : LTTNG_BUFFER_PER_UID };
    GW_XML_EACH (context, gw_xml_child(channel, "contexts")) {
        size_t i = 0;
        while (i < GW_COUNT(late_contexts) && !gw_xml_is(context, "type", late_contexts[i].name))
            i++;
        if (i == GW_COUNT(late_contexts))
            continue;
        *GW_PUSH(lates->list) =
            (struct late){ where, gw_xml_text(gw_xml_child(channel, "name")), late_contexts[i].type };
        gw_xml_remove(context);
    }
}

static int load_file(xmlDoc *saved, struct gw_error *err)
{
    char *folder = gw_shared_folder_make("gapwatch-rules", err);
    if (!folder)
        return -1;
    char *path = gw_format("%s/session.lttng", folder);
    int rc = xmlSaveFile(path, saved) < 0 ? GW_FAIL(err, "cannot write \"%s\"", path) : 0;
    if (rc == 0) {
        struct lttng_load_session_attr *request = gw_checked(lttng_load_session_attr_create());
        rc = lttng_load_session_attr_set_input_url(request, path);
        rc = rc < 0 ? rc : lttng_load_session(request);
        rc = rc < 0 ? gw_lttng_fail(err, rc) : 0;
        lttng_load_session_attr_destroy(request);
    }
    gw_folder_remove(folder);
    free(path);
    free(folder);
    return rc;
}

/* Returns lttng-ctl's code. */
static int complete(const char *name, struct lates *lates, bool is_started)
{
    int rc = 0;
    for (struct late *late = lates->list.at; rc >= 0 && late && late < lates->list.at + lates->list.len; late++) {
        struct lttng_handle *handle = gw_checked(lttng_create_handle(name, &late->domain));
        rc = lttng_add_context(handle, &(struct lttng_event_context){ .ctx = late->type }, NULL, late->channel);
        lttng_destroy_handle(handle);
    }
    return rc >= 0 && is_started ? lttng_start_tracing(name) : rc;
}

int gw_saved_load(xmlDoc *saved, struct gw_error *err)
{
    xmlNode *session = gw_xml_child(xmlDocGetRootElement(saved), "session");
    if (!session)
        return GW_FAIL(err, "what the session daemon has saved of it names no session");
    const char *name = gw_xml_text(gw_xml_child(session, "name"));
    const bool is_started = gw_xml_is(session, "started", "true");
    struct lates lates = { 0 };
    gw_xml_set(session, "started", "false");
    GW_XML_EACH (domain, gw_xml_child(session, "domains"))
        GW_XML_EACH (channel, gw_xml_child(domain, "channels"))
            take_contexts(&lates, domain, channel);
    int rc = load_file(saved, err);
    if (rc == 0 && (rc = complete(name, &lates, is_started)) < 0) {
        lttng_destroy_session_no_wait(name);
        rc = gw_lttng_fail(err, rc);
    }
    free(lates.list.at);
    return rc < 0 ? -1 : 0;
}
