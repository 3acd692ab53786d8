#include "transport/control/queries.h"

#include "core/file.h"
#include "transport/control/helper.h"

#include <errno.h>
#include <lttng/lttng.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct gw_session_row row_of(const struct lttng_session *session)
{
    uint64_t created_s = 0;
    lttng_session_get_creation_time(session, &created_s);
    struct gw_session_row row = { .created_s = (int64_t)created_s,
                                  .live_timer_us = session->live_timer_interval,
                                  .is_active = session->enabled,
                                  .is_snapshot = session->snapshot_mode };
    snprintf(row.name, sizeof row.name, "%s", session->name);
    return row;
}

int gw_query_session(struct gw_session_row *row, struct gw_error *err)
{
    struct lttng_session *sessions = NULL;
    const int count = lttng_list_sessions(&sessions);
    row->created_s = 0;
    for (int i = 0; i < count; i++)
        if (strcmp(sessions[i].name, row->name) == 0)
            *row = row_of(&sessions[i]);
    free(sessions);
    return count < 0 ? gw_lttng_fail(err, count) : 0;
}

int64_t gw_query_created_s(const char *name)
{
    struct gw_session_row row = { 0 };
    snprintf(row.name, sizeof row.name, "%s", name);
    gw_query_session(&row, &(struct gw_error){ 0 });
    return row.created_s;
}

/* Waiting first for all data to be written, as lttng_destroy_session does, can take for ever. */
int gw_session_destroy(const char *name, int patience_ms)
{
    struct lttng_destruction_handle *destruction = NULL;
    const enum lttng_error_code code = lttng_destroy_session_ext(name, &destruction);
    if (code != LTTNG_OK)
        return -abs((int)code);
    lttng_destruction_handle_wait_for_completion(destruction, patience_ms);
    lttng_destruction_handle_destroy(destruction);
    return 0;
}

/* A connection that is kept open tells a daemon from one that has been started in its place. */
static bool has_daemon_ended(bool has_answered)
{
    static struct lttng_notification_channel *connection;
    static bool had_answered;
    const bool is_broken =
        connection && lttng_notification_channel_has_pending_notification(connection, &(bool){ 0 }) < 0;
    const bool has_ended = had_answered && (is_broken || !has_answered);
    if (has_ended) {
        lttng_notification_channel_destroy(connection);
        connection = NULL;
    }
    if (has_answered && !connection)
        connection = lttng_notification_channel_create(lttng_session_daemon_notification_endpoint);
    had_answered = has_answered;
    return has_ended;
}

int gw_serve_list(const void *request, size_t len, struct gw_text *reply, struct gw_error *err)
{
    (void)request, (void)len;
    struct lttng_session *sessions = NULL;
    const int count = lttng_list_sessions(&sessions);
    static unsigned long lists;
    const struct gw_list_header header = { has_daemon_ended(count >= 0), lists++ == 0 };
    gw_text_add(reply, (const char *)&header, sizeof header);
    for (int i = 0; i < count; i++) {
        const struct gw_session_row row = row_of(&sessions[i]);
        gw_text_add(reply, (const char *)&row, sizeof row);
    }
    free(sessions);
    return count < 0 ? gw_lttng_fail(err, count) : 0;
}

char *gw_shared_folder_base(void)
{
    /* A service's /tmp is often its own. */
    const char *base = getenv(getenv("RUNTIME_DIRECTORY") ? "RUNTIME_DIRECTORY" : "TMPDIR");
    base = base && base[0] == '/' ? base : "/tmp";
    return gw_strndup(base, strcspn(base, ":"));
}

char *gw_shared_folder_make(const char *name, struct gw_error *err)
{
    char *base = gw_shared_folder_base(), *folder = gw_format("%s/%s-XXXXXX", base, name);
    if (!mkdtemp(folder)) {
        gw_error_add(err, "cannot make a folder in \"%s\": %s", base, strerror(errno));
        free(folder);
        folder = NULL;
    }
    free(base);
    return folder;
}

unsigned long gw_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

long gw_owner_of(const char *name, const char *prefix, unsigned long *space)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return 0;
    char *end;
    *space = strtoul(name + strlen(prefix), &end, 10);
    const long pid = *end == '-' ? strtol(end + 1, &end, 10) : 0;
    return pid > 0 && pid <= INT32_MAX && *end == '-' ? pid : 0;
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

int gw_serve_save(const void *request, size_t len, struct gw_text *reply, struct gw_error *err)
{
    const struct gw_session_row *session = request;
    char *folder = gw_shared_folder_make("gapwatch-rules", err);
    int rc = folder ? 0 : -1;
    if (folder) {
        char *path = gw_format("%s/%s.lttng", folder, session->name), *xml = NULL;
        struct stat status = { 0 };
        rc = save(session->name, folder, err);
        stat(path, &status);
        if (rc == 0 && !(xml = gw_file_load(path, (size_t)status.st_size, &len, err)))
            rc = GW_FAIL(err, "cannot read \"%s\", where the session daemon was to save it", path);
        if (xml)
            gw_text_add(reply, xml, len);
        unlink(path);
        rmdir(folder);
        free(xml);
        free(path);
    }
    free(folder);
    return rc < 0 && gw_query_created_s(session->name) == session->created_s ? -1 : 0;
}

static int count_domain(const char *session, struct lttng_domain *domain, struct gw_text *reply)
{
    struct lttng_handle *handle = lttng_create_handle(session, domain);
    struct lttng_channel *channels = NULL;
    const int count = handle ? lttng_list_channels(handle, &channels) : -LTTNG_ERR_NOMEM;
    for (int i = 0; i < count; i++) {
        const struct lttng_channel_attr *attr = &channels[i].attr;
        struct gw_channel_row row = { .is_kernel = domain->type == LTTNG_DOMAIN_KERNEL,
                                      .is_overwrite = attr->overwrite == 1,
                                      .subbuf_bytes = attr->subbuf_size,
                                      .subbuf_count = attr->num_subbuf,
                                      .read_timer_us = attr->read_timer_interval,
                                      .tracefile_count = attr->tracefile_size ? attr->tracefile_count : 0 };
        snprintf(row.name, sizeof row.name, "%s", channels[i].name);
        lttng_channel_get_discarded_event_count(&channels[i], &row.events_discarded);
        lttng_channel_get_lost_packet_count(&channels[i], &row.packets_lost);
        /* The consumer takes a counter that is falsely 0 for one that wrapped, and adds 2^63. */
        row.events_discarded &= GW_BIT(63) - 1;
        gw_text_add(reply, (const char *)&row, sizeof row);
    }
    free(channels);
    lttng_destroy_handle(handle);
    return count;
}

int gw_serve_count(const void *request, size_t len, struct gw_text *reply, struct gw_error *err)
{
    (void)len;
    const struct gw_session_row *session = request;
    struct lttng_domain *domains = NULL;
    const int count = lttng_list_domains(session->name, &domains);
    int rc = count;
    for (int i = 0; i < count && rc >= 0; i++)
        if (domains[i].type == LTTNG_DOMAIN_KERNEL || domains[i].type == LTTNG_DOMAIN_UST)
            rc = count_domain(session->name, &domains[i], reply);
    free(domains);
    return rc < 0 ? gw_lttng_fail(err, rc) : 0;
}

int gw_serve_dump(const void *request, size_t len, struct gw_text *reply, struct gw_error *err)
{
    (void)len, (void)reply;
    const struct gw_session_row *session = request;
    const int rc = gw_query_created_s(session->name) == session->created_s ? lttng_regenerate_statedump(session->name)
                                                                           : -LTTNG_ERR_SESS_NOT_FOUND;
    return rc < 0 ? gw_lttng_fail(err, rc) : 0;
}
