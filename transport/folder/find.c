#include "transport/folder/find.h"

#include "core/file.h"
#include "core/map.h"
#include "transport/ctf/decoder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define PREAMBLE_BYTES_MAX (16u << 20)

struct search {
    struct gw_finder *finder;
    struct gw_map seen; /* Folders, by device and inode: symbolic links can form loops. */
    size_t found;
};

/* Tracers before 2.11 do not name their session, but put the trace in SESSION/kernel or under SESSION/ust. */
static char *name_source(const struct gw_trace_info *info, const char *folder)
{
    char resolved[PATH_MAX];
    char *path = gw_strdup(realpath(folder, resolved) ? resolved : folder);
    char *ust = strstr(path, "/ust/uid/"), *last = strrchr(path, '/');
    ust = ust ? ust : strstr(path, "/ust/pid/");
    if (ust)
        *ust = '\0';
    else if (last && (strcmp(last, "/kernel") == 0 || strcmp(last, "/ust") == 0))
        *last = '\0';
    last = strrchr(path, '/');
    const char *session = info->session && info->session[0] ? info->session : last ? last + 1 : path;
    char *source = gw_format("%s/%.*s", info->hostname && info->hostname[0] ? info->hostname : "unknown",
                             (int)gw_lasting_name_len(session), session);
    free(path);
    return source;
}

void gw_identity_read(struct gw_identity *identity, const char *path, uint64_t size)
{
    struct gw_metadata metadata;
    const struct gw_schema *schema = &metadata.schema;
    char chunk[4096];
    int rc = 0;
    *identity = (struct gw_identity){ 0 };
    gw_metadata_init(&metadata);
    for (uint64_t at = 0; rc == 0 && at < GW_MIN(size, PREAMBLE_BYTES_MAX) && !identity->is_known; at += sizeof chunk) {
        const size_t len = (size_t)GW_MIN(sizeof chunk, size - at);
        rc = gw_file_read(path, at, chunk, len, &identity->fault);
        rc = rc < 0 ? rc : gw_metadata_feed(&metadata, chunk, len, &identity->fault);
        identity->is_known = schema->streams.len || schema->events.len;
    }
    if (rc == 0 && !identity->is_known)
        gw_metadata_check_complete(&metadata, &identity->fault);
    char *folder = gw_strndup(path, (size_t)(strrchr(path, '/') - path));
    identity->uuid = schema->info.uuid ? gw_strdup(schema->info.uuid) : NULL;
    identity->source = name_source(&schema->info, folder);
    identity->succession = gw_succession_of(&schema->info);
    identity->clock_offset_ns = schema->clocks.len ? gw_clock_offset_ns(schema->clocks.at) : 0;
    free(folder);
    gw_metadata_fini(&metadata);
}

void gw_identity_fini(struct gw_identity *identity)
{
    free(identity->uuid);
    free(identity->source);
}

/* Takes what the identity holds. A fault is reported when the trace itself is read. */
static struct gw_found_trace *find_trace(struct gw_finder *finder, struct gw_identity *identity)
{
    const uint64_t key = identity->uuid ? gw_hash_bytes(identity->uuid, strlen(identity->uuid)) : 0;
    const uint32_t index = identity->uuid ? gw_map_get(&finder->trace_of_uuid, key) : GW_NONE;
    if (index != GW_NONE) {
        gw_identity_fini(identity);
        return &finder->traces.at[index];
    }
    gw_map_put(&finder->trace_of_uuid, key, (uint32_t)finder->traces.len);
    finder->has_stand_in |= identity->succession.is_stand_in;
    struct gw_found_trace *trace = GW_PUSH(finder->traces);
    *trace = (struct gw_found_trace){ .uuid = identity->uuid,
                                      .source = identity->source,
                                      .succession = identity->succession };
    return trace;
}

bool gw_folder_is_snapshot(const char *folder)
{
    /* Its name is NAME-DATE-TIME-NUMBER, where NAME is snapshot-NUMBER unless the user chose one. */
    static const char *const patterns[] = { "*/snapshot-[0-9]*", "*-[0-9][0-9][0-9][0-9][0-9][0-9]-+([0-9])/*" };
    char resolved[PATH_MAX];
    bool is_snapshot = false;
    for (size_t i = realpath(folder, resolved) ? GW_COUNT(patterns) : 0; i--;)
        is_snapshot |= fnmatch(patterns[i], resolved, FNM_EXTMATCH) == 0;
    return is_snapshot;
}

/* Chunks and snapshots are named after their time. Of the chunks, only the current one is outside `archives`. */
static bool is_later(const char *path, const char *other)
{
    const bool is_archived = strstr(path, "/archives/"), is_other_archived = strstr(other, "/archives/");
    return is_archived == is_other_archived ? strverscmp(path, other) > 0 : is_other_archived;
}

static void choose_metadata(struct gw_found_trace *trace, const char *path, uint64_t bytes, int64_t offset_ns)
{
    const bool is_first = !trace->metadata;
    trace->clock_offset_min_ns = is_first ? offset_ns : GW_MIN(trace->clock_offset_min_ns, offset_ns);
    trace->clock_offset_max_ns = is_first ? offset_ns : GW_MAX(trace->clock_offset_max_ns, offset_ns);
    const bool is_better = is_first || (offset_ns == trace->clock_offset_ns && bytes != trace->metadata_bytes
                                            ? bytes > trace->metadata_bytes
                                            : is_later(path, trace->metadata));
    if (!is_better)
        return;
    free(trace->metadata);
    trace->metadata = gw_strdup(path);
    trace->metadata_bytes = bytes;
    trace->clock_offset_ns = offset_ns;
}

static void consider(struct search *search, const char *folder)
{
    char *path = gw_format("%s/metadata", folder);
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode)) {
        struct gw_identity identity;
        gw_identity_read(&identity, path, (uint64_t)status.st_size);
        const bool has_clock = identity.is_known;
        const int64_t offset_ns = identity.clock_offset_ns;
        struct gw_found_trace *trace = find_trace(search->finder, &identity);
        *GW_PUSH(trace->folders) = gw_strdup(folder);
        choose_metadata(trace, path, (uint64_t)status.st_size, has_clock ? offset_ns : trace->clock_offset_ns);
        search->found++;
    }
    free(path);
}

static void walk(struct search *search, const char *folder, unsigned depth)
{
    struct stat status;
    if (depth > GW_FOLDER_DEPTH_MAX || stat(folder, &status) < 0 || !S_ISDIR(status.st_mode))
        return;
    const uint64_t identity = gw_hash(gw_hash(0, status.st_dev), status.st_ino);
    if (gw_map_get(&search->seen, identity) != GW_NONE)
        return;
    gw_map_put(&search->seen, identity, 0);

    struct dirent **entries;
    const int count = scandir(folder, &entries, NULL, versionsort);
    if (count < 0) {
        struct gw_error err = { 0 };
        gw_error_add(&err, GW_FOLDER_UNREADABLE, folder, strerror(errno));
        search->finder->on_error(search->finder->ctx, &err);
        return;
    }
    consider(search, folder);
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.' && entries[i]->d_type != DT_REG) {
            char *path = gw_format("%s/%s", folder, entries[i]->d_name);
            walk(search, path, depth + 1);
            free(path);
        }
        free(entries[i]);
    }
    free(entries);
}

int gw_finder_search(struct gw_finder *finder, const char *path, struct gw_error *err)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return GW_FAIL(err, "cannot open \"%s\": %s; give the folder that the session wrote", path, strerror(errno));
    struct search search = { .finder = finder };
    if (S_ISDIR(status.st_mode)) {
        walk(&search, path, 0);
        gw_map_fini(&search.seen);
        return search.found ? 0
                            : GW_FAIL(err,
                                      "no trace in \"%s\": no folder under it has a file named \"metadata\"; give the "
                                      "folder that \"lttng list SESSION\" shows as the trace output",
                                      path);
    }
    const char *slash = strrchr(path, '/');
    char *folder = slash ? gw_strndup(path, (size_t)(slash - path)) : gw_strdup(".");
    if (strcmp(slash ? slash + 1 : path, "metadata") == 0)
        consider(&search, folder);
    free(folder);
    return search.found ? 0
                        : GW_FAIL(err,
                                  "\"%s\" is a file, and a trace is a folder; give the folder that holds "
                                  "\"metadata\", and unpack an archive first",
                                  path);
}

void gw_finder_remove(struct gw_finder *finder, size_t index)
{
    struct gw_found_trace *trace = &finder->traces.at[index];
    for (size_t i = 0; i < trace->folders.len; i++)
        free(trace->folders.at[i]);
    free(trace->folders.at);
    free(trace->metadata);
    free(trace->uuid);
    free(trace->source);
    memmove(trace, trace + 1, (--finder->traces.len - index) * sizeof *trace);
}

void gw_finder_fini(struct gw_finder *finder)
{
    while (finder->traces.len)
        gw_finder_remove(finder, finder->traces.len - 1);
    free(finder->traces.at);
    gw_map_fini(&finder->trace_of_uuid);
}
