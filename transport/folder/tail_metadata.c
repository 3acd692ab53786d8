/* Each chunk of a trace has a copy of the metadata, which can grow or be written anew. One that has changed is read
 * from its start, and the parser skips what it knows. */
#include "core/file.h"
#include "transport/folder/tail_state.h"
#include "transport/folder/tree.h"

#include <stdlib.h>

#define COPIES_KEPT 3 /* The newest are polled. A change in an older one comes through gw_tail_add_file. */

void gw_tail_add_metadata(struct gw_tail *tail, const char *path)
{
    for (size_t i = tail->metadata.len; i-- && i + 4 * COPIES_KEPT > tail->metadata.len;)
        if (strcmp(tail->metadata.at[i].path, path) == 0)
            return;
    *GW_PUSH(tail->metadata) = (struct gw_tail_metadata){ .path = gw_strdup(path) };
}

static void report(struct gw_tail *tail, const char *path, struct gw_error *err)
{
    gw_error_add(err, "cannot load the metadata \"%s\"", path);
    if (!tail->has_metadata_failed)
        gw_trace_report(tail->opts.trace, err);
    tail->has_metadata_failed = true;
}

static bool is_ours(const struct gw_tail *tail, const char *path, uint64_t size)
{
    struct gw_identity identity;
    gw_identity_read(&identity, path, size);
    const char *ours = tail->opts.uuid, *found = identity.uuid;
    const bool is_same = identity.is_known && (ours && found ? strcmp(ours, found) == 0 : ours == found);
    gw_identity_fini(&identity);
    return is_same;
}

/* Returns whether the copy is to be read. */
static bool begin(struct gw_tail *tail, struct gw_tail_metadata *copy)
{
    struct stat status;
    if (!gw_tail_stat(tail, copy->path, &status)) {
        copy->changed_ns = 0;
        return false;
    }
    const bool has_changed = copy->signature != gw_file_signature(&status);
    copy->signature = gw_file_signature(&status);
    copy->changed_ns = gw_changed_ns(&status);
    if (has_changed && status.st_size > GW_METADATA_BYTES_MAX) {
        struct gw_error err = { 0 };
        gw_error_add(&err, GW_METADATA_TOO_LARGE);
        report(tail, copy->path, &err);
        return false;
    }
    if (!has_changed || !is_ours(tail, copy->path, (uint64_t)status.st_size))
        return false;
    tail->metadata_offset = 0;
    tail->metadata_bytes = (uint64_t)status.st_size;
    gw_trace_restart_metadata(tail->opts.trace);
    return true;
}

static void read_piece(struct gw_tail *tail, const char *path)
{
    struct gw_error err = { 0 };
    const size_t len = (size_t)GW_MIN(GW_METADATA_PIECE_BYTES, tail->metadata_bytes - tail->metadata_offset);
    char *bytes = gw_resize(NULL, len, 1);
    /* A file that has moved or shrunk is found again. */
    const bool is_read = gw_file_read(path, tail->metadata_offset, bytes, len, &err) == 0;
    err.text[0] = '\0';
    if (is_read && gw_trace_add_metadata(tail->opts.trace, bytes, len, &err) < 0)
        report(tail, path, &err);
    free(bytes);
    tail->metadata_offset += len;
    if (is_read && tail->metadata_offset < tail->metadata_bytes &&
        !gw_decoder_is_refused(gw_trace_decoder(tail->opts.trace)))
        return;
    if (!is_read)
        gw_trace_restart_metadata(tail->opts.trace);
    tail->metadata_bytes = 0;
    tail->metadata_done++;
    gw_trace_metadata_done(tail->opts.trace);
}

static int compare_newest_first(const void *left, const void *right)
{
    const struct gw_tail_metadata *a = left, *b = right;
    return GW_ORDER(b->changed_ns, a->changed_ns);
}

bool gw_tail_read_metadata(struct gw_tail *tail)
{
    while (tail->metadata_done < tail->metadata.len) {
        struct gw_tail_metadata *copy = &tail->metadata.at[tail->metadata_done];
        if (tail->metadata_bytes || begin(tail, copy)) {
            read_piece(tail, copy->path);
            return true;
        }
        tail->metadata_done++;
    }
    if (tail->metadata.len > COPIES_KEPT) {
        qsort(tail->metadata.at, tail->metadata.len, sizeof *tail->metadata.at, compare_newest_first);
        while (tail->metadata.len > COPIES_KEPT)
            free(tail->metadata.at[--tail->metadata.len].path);
        tail->metadata_done = COPIES_KEPT;
    }
    return false;
}

void gw_tail_check_metadata(struct gw_tail *tail)
{
    struct gw_error err = { 0 };
    const struct gw_metadata *metadata = &gw_trace_decoder(tail->opts.trace)->metadata;
    if (metadata->total_bytes && gw_metadata_check_complete(metadata, &err) < 0)
        report(tail, tail->metadata.at[0].path, &err);
}

enum gw_file_writer gw_tail_writer(const struct gw_tail *tail)
{
    enum gw_file_writer writer = GW_FILE_WRITER_NONE;
    for (size_t i = 0; i < tail->metadata.len && writer != GW_FILE_WRITER_OPEN; i++) {
        const enum gw_file_writer of_copy = gw_file_writer_of(tail->metadata.at[i].path);
        writer = GW_MAX(writer, of_copy);
    }
    return writer;
}
