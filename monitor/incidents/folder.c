#include "monitor/incidents/folder.h"

#include "core/file.h"
#include "transport/folder/append.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define ALERTS_FILE "alerts.jsonl"
#define UNFINISHED ".unfinished"
#define NAME_PATTERN "+([0-9])T+([0-9]).+([0-9])Z-+([a-z_])-+([0-9a-f])"

char *gw_incident_name(int64_t time_ns, const char *rule, uint64_t alert)
{
    char when[32];
    time_ns = GW_MAX(time_ns, 0);
    strftime(when, sizeof when, "%Y%m%dT%H%M%S", gmtime_r(&(time_t){ time_ns / GW_NS_PER_S }, &(struct tm){ 0 }));
    return gw_format("%s.%03dZ-%s-%016" PRIx64, when, (int)(time_ns % GW_NS_PER_S / GW_NS_PER_MS), rule, alert);
}

int gw_incident_folder_open(const struct gw_incident_settings *settings, struct gw_error *err)
{
    struct stat status;
    if (gw_folder_make(settings->folder, err) < 0)
        return GW_FAIL(err, "cannot keep incidents");
    const int fault = stat(settings->folder, &status) < 0         ? errno
                      : !S_ISDIR(status.st_mode)                  ? ENOTDIR
                      : access(settings->folder, W_OK | X_OK) < 0 ? errno
                                                                  : 0;
    return fault ? GW_FAIL(err, "cannot keep incidents in \"%s\": %s", settings->folder, strerror(fault)) : 0;
}

static int is_incident(const struct dirent *entry)
{
    return fnmatch(NAME_PATTERN, entry->d_name, FNM_EXTMATCH) == 0;
}

static uint64_t bytes_under(char *path)
{
    uint64_t bytes = 0;
    FTS *tree = fts_open((char *[]){ path, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));)
        bytes += entry->fts_info == FTS_F ? (uint64_t)entry->fts_statp->st_size : 0;
    if (tree)
        fts_close(tree);
    return bytes;
}

static void make_room(const struct gw_incident_settings *settings, uint64_t bytes)
{
    struct dirent **entries = NULL;
    for (int at = scandir(settings->folder, &entries, is_incident, alphasort); at-- > 0;) {
        char *path = gw_format("%s/%s", settings->folder, entries[at]->d_name);
        if (bytes <= settings->size_max_bytes)
            bytes += bytes_under(path);
        if (bytes > settings->size_max_bytes)
            gw_folder_remove(path);
        free(path);
        free(entries[at]);
    }
    free(entries);
}

static int write_files(const char *folder, const struct gw_incident_files *files, struct gw_error *err)
{
    /* Whatever the modes of the folder around it, a trace shows what every user of the host did. */
    if (mkdir(folder, S_IRWXU) < 0)
        return GW_FAIL(err, "cannot make the folder \"%s\": %s", folder, strerror(errno));
    char *path = gw_format("%s/" ALERTS_FILE, folder);
    int rc = gw_file_append(path, files->alerts.at, files->alerts.len, err);
    free(path);
    for (size_t i = 0; rc == 0 && i < files->traces.len; i++) {
        const struct gw_incident_trace *trace = &files->traces.at[i];
        path = gw_format("%s/%s", folder, trace->name);
        rc = gw_excerpt_write(path, &trace->metadata, trace->packets.at, trace->packets.len, err);
        free(path);
    }
    return rc;
}

int gw_incident_folder_add(const struct gw_incident_settings *settings, const struct gw_incident_files *files,
                           struct gw_error *err)
{
    char *unfinished = gw_format("%s/" UNFINISHED, settings->folder),
         *path = gw_format("%s/%s", settings->folder, files->name);
    int rc = files->bytes <= settings->size_max_bytes ? 0 : GW_FAIL(err, "it is larger than --incidents-max-size");
    if (rc == 0) {
        gw_folder_remove(unfinished);
        gw_folder_remove(path); /* The same trace has been read before. */
        make_room(settings, files->bytes);
        rc = write_files(unfinished, files, err);
    }
    if (rc == 0 && rename(unfinished, path) < 0)
        rc = GW_FAIL(err, "cannot write \"%s\": %s", path, strerror(errno));
    if (rc < 0)
        gw_folder_remove(unfinished);
    free(unfinished);
    free(path);
    return rc;
}
