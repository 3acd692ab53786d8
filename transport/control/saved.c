#include "transport/control/saved.h"

#include <errno.h>
#include <libxml/parser.h>
#include <lttng/lttng.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static void read_channel(struct gw_local_channel *ours, const xmlNode *channel)
{
    for (const xmlNode *event = child(child(channel, "events"), "event"); event; event = next(event)) {
        struct gw_event_rule *rule = GW_PUSH(ours->rules);
        *rule = (struct gw_event_rule){ .is_enabled = strcmp(text_of(child(event, "enabled")), "true") == 0,
                                        .has_filter = child(event, "filter") != NULL };
        snprintf(rule->pattern, sizeof rule->pattern, "%s", text_of(child(event, "name")));
        for (const xmlNode *exclusion = child(child(event, "exclusions"), "exclusion"); exclusion;
             exclusion = next(exclusion))
            *GW_PUSH(rule->exclusions) = gw_strdup(text_of(exclusion));
    }
}

static int read_file(struct gw_local_session *session, const char *path, struct gw_error *err)
{
    xmlDoc *saved = access(path, R_OK) == 0
                        ? xmlReadFile(path, NULL, XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING)
                        : NULL;
    if (!saved)
        return GW_FAIL(err, "cannot read \"%s\", where the session daemon was to save it", path);
    for (const xmlNode *domain = child(child(child(xmlDocGetRootElement(saved), "session"), "domains"), "domain");
         domain; domain = next(domain)) {
        if (strcmp(text_of(child(domain, "type")), "UST") != 0)
            continue;
        for (const xmlNode *channel = child(child(domain, "channels"), "channel"); channel; channel = next(channel)) {
            const struct gw_local_channel *ours =
                gw_local_channel_find(session, false, text_of(child(channel, "name")));
            if (ours)
                read_channel(&session->channels.at[ours - session->channels.at], channel);
        }
    }
    xmlFreeDoc(saved);
    return 0;
}

static int save(const char *session, const char *folder, struct gw_error *err)
{
    struct lttng_save_session_attr *request = lttng_save_session_attr_create();
    int rc = request ? lttng_save_session_attr_set_session_name(request, session) : -LTTNG_ERR_NOMEM;
    if (rc >= 0)
        rc = lttng_save_session_attr_set_output_url(request, folder);
    if (rc >= 0)
        rc = lttng_save_session(request);
    lttng_save_session_attr_destroy(request);
    return rc < 0 ? gw_lttng_fail(err, rc) : 0;
}

int gw_saved_rules_read(struct gw_local_session *session, struct gw_error *err)
{
    /* A service's /tmp is often its own. */
    const char *base = getenv(getenv("RUNTIME_DIRECTORY") ? "RUNTIME_DIRECTORY" : "TMPDIR");
    base = base && base[0] == '/' ? base : "/tmp";
    char *folder = gw_format("%.*s/gapwatch-rules-XXXXXX", (int)strcspn(base, ":"), base);
    int rc = mkdtemp(folder) ? 0 : GW_FAIL(err, "cannot make a folder in \"%s\": %s", base, strerror(errno));
    if (rc == 0) {
        char *path = gw_format("%s/%s.lttng", folder, session->name);
        rc = save(session->name, folder, err) < 0 ? -1 : read_file(session, path, err);
        unlink(path);
        rmdir(folder);
        free(path);
    }
    free(folder);
    return rc;
}
