#include "transport/control/flight.h"

#include "core/file.h"
#include "transport/control/flight_xml.h"
#include "transport/control/helper.h"
#include "transport/control/load.h"
#include "transport/control/queries.h"
#include "transport/folder/find.h"

#include <errno.h>
#include <glob.h>
#include <lttng/lttng.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DESTROY_PATIENCE_MS 5000

struct made {
    char *name, *folder;
    bool is_in_doubt;
};

static GW_VECTOR(struct made) made; /* The helper's, for a gapwatch that is killed. */

void gw_flight_name(char name[GW_LTTNG_NAME_BYTES])
{
    static unsigned named;
    snprintf(name, GW_LTTNG_NAME_BYTES, GW_RECORDER_PREFIX "%lu-%d-%u", gw_pid_namespace(), getpid(), ++named);
}

bool gw_flight_is_ours_or_orphan(const char *name)
{
    unsigned long space;
    const long pid = gw_owner_of(name, GW_RECORDER_PREFIX, &space);
    return pid && space == gw_pid_namespace() && (pid == getpid() || (kill((pid_t)pid, 0) < 0 && errno == ESRCH));
}

/* Those of any recorder of the process that a recorder is named after, which is not ours. */
static void remove_folders_of_orphan(const char *name)
{
    char *base = gw_shared_folder_base();
    char *pattern = gw_format("%s/%.*s*-??????", base, (int)(strrchr(name, '-') + 1 - name), name);
    glob_t found = { 0 };
    glob(pattern, GLOB_ONLYDIR, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat status;
        if (lstat(found.gl_pathv[i], &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid())
            gw_folder_remove(found.gl_pathv[i]);
    }
    globfree(&found);
    free(pattern);
    free(base);
}

static struct made *find_made(const char *name)
{
    for (size_t i = 0; i < made.len; i++)
        if (strcmp(made.at[i].name, name) == 0)
            return &made.at[i];
    return NULL;
}

static int destroy(const char *name, struct gw_error *err)
{
    const int rc = gw_session_destroy(name, DESTROY_PATIENCE_MS);
    return rc == 0 || rc == -LTTNG_ERR_SESS_NOT_FOUND || rc == -LTTNG_ERR_NO_SESSIOND ? 0 : gw_lttng_fail(err, rc);
}

static void forget(struct made *recorder)
{
    free(recorder->name);
    free(recorder->folder);
    *recorder = made.at[--made.len];
}

static int make(const struct gw_flight_request *request, struct gw_error *err)
{
    struct gw_session_row row = { 0 };
    struct gw_text xml = { 0 };
    memcpy(row.name, request->session, sizeof row.name);
    int rc = gw_serve_save(&row, sizeof row, &xml, err);
    xmlDoc *saved = xml.len ? gw_xml_read(xml.at, xml.len, err) : NULL;
    xmlNode *session = saved ? gw_xml_child(xmlDocGetRootElement(saved), "session") : NULL;
    if (session)
        gw_flight_xml_edit(session, request);
    if (rc == 0)
        rc = saved ? gw_saved_load(saved, err) : GW_FAIL(err, "its session has gone");
    xmlFreeDoc(saved);
    free(xml.at);
    if (rc == 0)
        *GW_PUSH(made) = (struct made){ gw_strdup(request->name), gw_strdup(request->folder) };
    return rc;
}

static int snapshot(const struct gw_flight_request *request, struct gw_error *err)
{
    struct lttng_snapshot_output *output = lttng_snapshot_output_create();
    int rc = output ? lttng_snapshot_output_set_local_path(request->folder, output) : -LTTNG_ERR_NOMEM;
    if (rc >= 0)
        rc = lttng_snapshot_output_set_name("snapshot-1", output);
    if (rc >= 0)
        rc = lttng_snapshot_record(request->name, output, 0);
    lttng_snapshot_output_destroy(output);
    return rc < 0 && rc != -LTTNG_ERR_SNAPSHOT_NODATA ? gw_lttng_fail(err, rc) : 0;
}

int gw_serve_flight(const void *bytes, size_t len, struct gw_text *reply, struct gw_error *err)
{
    (void)len, (void)reply;
    const struct gw_flight_request *request = bytes;
    struct made *recorder = find_made(request->name);
    switch (request->action) {
    case GW_FLIGHT_MAKE:
        return make(request, err);
    case GW_FLIGHT_SNAPSHOT:
        return snapshot(request, err);
    case GW_FLIGHT_DESTROY:
        if (recorder)
            forget(recorder);
        else if (gw_owner_of(request->name, GW_RECORDER_PREFIX, &(unsigned long){ 0 }) != getppid())
            remove_folders_of_orphan(request->name);
        return destroy(request->name, err);
    case GW_FLIGHT_DOUBT:
    case GW_FLIGHT_TRUST:
        if (recorder)
            recorder->is_in_doubt = request->action == GW_FLIGHT_DOUBT;
        break;
    }
    return 0;
}

void gw_flight_abandon(void)
{
    for (size_t i = 0; i < made.len; i++) {
        if (!made.at[i].is_in_doubt)
            destroy(made.at[i].name, &(struct gw_error){ 0 });
        if (made.at[i].folder[0])
            gw_folder_remove(made.at[i].folder);
        free(made.at[i].name);
        free(made.at[i].folder);
    }
    free(made.at);
}

int gw_flight_call(const struct gw_flight_request *request, struct gw_error *err)
{
    return gw_helper_call(GW_CALL_FLIGHT, request, sizeof *request, NULL, err);
}
