#include "transport/folder/index.h"
#include "transport/folder/tail_state.h"
#include "transport/folder/timer_mark.h"
#include "transport/folder/tree.h"
#include "transport/handover/handover.h"

#include <stdlib.h>

#define FILES_PER_TURN 128
#define BYTES_PER_TURN (4 << 20)
#define BYTES_PER_STEP 1024 /* What a step counts as, beside the bytes that it reads. */
/* A folder has no beacons, so a silent stream holds the others back. Their packets are still accounted for as they
 * come, and wait in memory until one of these two limits. */
#define PATIENCE_MS 15000
#define QUEUED_BYTES_MAX (64 << 20)

struct gw_tail *gw_tail_new(const struct gw_tail_opts *opts)
{
    struct gw_tail *tail = GW_NEW(struct gw_tail);
    tail->opts = *opts;
    return tail;
}

void gw_tail_free(struct gw_tail *tail)
{
    for (size_t i = 0; i < tail->streams.len; i++)
        gw_tail_stream_free(tail->streams.at[i]);
    for (size_t i = 0; i < tail->blanks.len; i++)
        free(tail->blanks.at[i].path);
    for (size_t i = 0; i < tail->metadata.len; i++)
        free(tail->metadata.at[i].path);
    free(tail->streams.at);
    free(tail->blanks.at);
    free(tail->metadata.at);
    gw_map_fini(&tail->blank_paths);
    gw_map_fini(&tail->stream_of_key);
    gw_map_fini(&tail->stream_of_name);
    gw_map_fini(&tail->channel_names);
    free(tail);
}

bool gw_tail_stat(struct gw_tail *tail, const char *path, struct stat *status)
{
    if (stat(path, status) < 0 || !S_ISREG(status->st_mode))
        return false;
    tail->status.changed_ns = GW_MAX(tail->status.changed_ns, gw_changed_ns(status));
    return true;
}

void gw_tail_add_file(struct gw_tail *tail, const char *path)
{
    const uint64_t hash = gw_hash_bytes(path, strlen(path));
    if (tail->is_ending)
        return;
    if (strcmp(strrchr(path, '/'), "/metadata") == 0) {
        gw_tail_add_metadata(tail, path);
    } else if (gw_map_get(&tail->blank_paths, hash) == GW_NONE) {
        gw_map_put(&tail->blank_paths, hash, 0);
        *GW_PUSH(tail->blanks) = (struct gw_tail_blank){ .path = gw_strdup(path) };
    }
}

void gw_tail_add_folder(struct gw_tail *tail, const char *path)
{
    if (gw_folder_is_snapshot(path))
        gw_trace_note_snapshot(tail->opts.trace);
    if (tail->opts.flush_ns || gw_timer_mark_covers(path))
        gw_trace_note_flush_timer(tail->opts.trace);
    DIR *dir = gw_data_folder_open(path, tail->opts.trace);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        char *file = gw_format("%s/%s", path, entry->d_name);
        if (entry->d_name[0] != '.')
            gw_tail_add_file(tail, file);
        free(file);
    }
    if (dir)
        closedir(dir);
}

void gw_tail_note_pass(struct gw_tail *tail)
{
    tail->pass++;
}

void gw_tail_poll(struct gw_tail *tail)
{
    tail->wants_poll = true;
}

const struct gw_tail_status *gw_tail_status(const struct gw_tail *tail)
{
    return &tail->status;
}

static void measure_backlog(struct gw_tail *tail, struct gw_data_file *file)
{
    const uint64_t key =
        gw_hash(gw_hash(gw_data_file_stream_key(file), file->first.sequence), file->first.begin_cycles);
    struct gw_map *sizes = tail->opts.backlog; /* Its values have 32 bits, so a size is two of them. */
    if (tail->opts.has_backlog && !tail->has_begun) {
        file->backlog_bytes = file->size;
        if (!tail->opts.skips_backlog)
            return;
        gw_map_put(sizes, key, (uint32_t)(file->size >> 31));
        gw_map_put(sizes, key + 1, file->size & INT32_MAX);
    } else if (gw_map_get(sizes, key) != GW_NONE) {
        file->backlog_bytes = (uint64_t)gw_map_get(sizes, key) << 31 | gw_map_get(sizes, key + 1);
    }
}

/* Returns whether the file needs no more looking at. */
static bool try_blank(struct gw_tail *tail, struct gw_tail_blank *blank)
{
    const struct gw_decoder *decoder = gw_trace_decoder(tail->opts.trace);
    struct stat status;
    if (!gw_tail_stat(tail, blank->path, &status))
        return true;
    const uint64_t signature = gw_hash(gw_file_signature(&status), decoder->channels.len + tail->is_ending);
    struct gw_data_file file = { .path = blank->path, .size = (uint64_t)status.st_size };
    if (!file.size || signature == blank->signature || !decoder->channels.len)
        return false;
    blank->signature = signature;
    /* A file that is damaged at its start is searched for a packet each time that it has doubled. */
    const bool searches = tail->is_ending || file.size >= 2 * blank->searched_bytes;
    blank->searched_bytes = searches ? file.size : blank->searched_bytes;
    struct gw_error err = { 0 };
    if (gw_data_file_open(&file, decoder, searches, &err) == 0) {
        measure_backlog(tail, &file);
        gw_tail_place_file(tail, &file);
        return true;
    }
    if (tail->is_ending && !file.is_foreign)
        gw_data_file_report(&file, tail->opts.trace, &err);
    else if (tail->is_ending && !tail->foreign_files++)
        gw_trace_notice(tail->opts.trace, "passed over \"%s\" and any like it: left in the folder by another trace",
                        file.path);
    return false;
}

/* Returns whether there are more. */
static bool try_blanks(struct gw_tail *tail)
{
    for (unsigned i = 0; i < FILES_PER_TURN && tail->blanks_done < tail->blanks.len; i++) {
        struct gw_tail_blank *blank = &tail->blanks.at[tail->blanks_done];
        if (try_blank(tail, blank)) {
            gw_map_remove(&tail->blank_paths, gw_hash_bytes(blank->path, strlen(blank->path)));
            free(blank->path);
            *blank = tail->blanks.at[--tail->blanks.len];
        } else {
            tail->blanks_done++;
        }
    }
    return tail->blanks_done < tail->blanks.len;
}

static size_t queued_bytes(const struct gw_tail *tail)
{
    size_t bytes = 0;
    for (size_t i = 0; i < tail->streams.len; i++)
        bytes += gw_stream_queued_bytes(tail->streams.at[i]->pump.stream);
    return bytes;
}

/* Reads for the streams that are short of packets, or for all. Returns whether it stopped for lack of time. */
static bool read_streams(struct gw_tail *tail, bool reads_ahead)
{
    int64_t budget = BYTES_PER_TURN;
    for (size_t idle = 0; idle < tail->streams.len && budget > 0; tail->turn++) {
        struct gw_tail_stream *stream = tail->streams.at[tail->turn % tail->streams.len];
        const uint64_t before = stream->pump.bytes_read;
        if ((reads_ahead || gw_tail_stream_is_hungry(stream)) && gw_tail_stream_step(stream)) {
            budget -= (int64_t)(stream->pump.bytes_read - before) + BYTES_PER_STEP;
            idle = 0;
        } else {
            idle++;
        }
        if (tail->is_ending && !stream->files.len && !stream->is_ended) {
            stream->is_ended = true;
            gw_stream_end(stream->pump.stream);
        }
    }
    return budget <= 0;
}

static void start_round(struct gw_tail *tail)
{
    tail->is_ending = tail->is_final;
    tail->wants_poll = false;
    tail->is_looking = true;
    tail->metadata_done = tail->blanks_done = 0;
    for (size_t i = 0; i < tail->streams.len; i++)
        tail->streams.at[i]->is_drained = false;
}

/* Takes in new metadata and files. Returns whether there is more of that to do. */
static bool look(struct gw_tail *tail)
{
    if (tail->wants_poll && !tail->is_looking && !tail->is_ending)
        start_round(tail);
    if (gw_tail_read_metadata(tail) || try_blanks(tail))
        return true;
    tail->is_looking = false;
    const size_t channels = gw_trace_decoder(tail->opts.trace)->channels.len;
    for (size_t i = 0; channels && !tail->has_begun && i < tail->blanks.len; i++)
        gw_tail_expect_stream(tail, tail->blanks.at[i].path);
    tail->has_begun |= channels > 0;
    return false;
}

static void check_indexes(struct gw_tail *tail)
{
    for (size_t i = 0; i < tail->metadata.len; i++) {
        const char *path = tail->metadata.at[i].path;
        char *folder = gw_strndup(path, (size_t)(strrchr(path, '/') - path));
        gw_indexes_check(folder, tail->opts.trace, NULL, NULL);
        free(folder);
    }
}

bool gw_tail_work(struct gw_tail *tail, uint64_t now_ms)
{
    struct gw_trace *trace = tail->opts.trace;
    tail->now_ms = now_ms;
    if (tail->status.is_done)
        return false;
    if (look(tail) || read_streams(tail, false))
        return true;
    if (gw_trace_is_handing_over(trace))
        gw_trace_tick(trace, now_ms, UINT64_MAX);
    const enum gw_trace_status status = gw_trace_run(trace, GW_EVENTS_PER_TURN);
    const bool is_full = queued_bytes(tail) > QUEUED_BYTES_MAX;
    if (tail->is_final) {
        gw_trace_tick(trace, now_ms, UINT64_MAX);
        tail->status.is_done = tail->is_ending && status == GW_TRACE_DONE;
        if (tail->status.is_done) {
            gw_tail_check_metadata(tail);
            check_indexes(tail);
        }
        return !tail->status.is_done && !gw_trace_waits_for_other(trace);
    }
    if (is_full && gw_trace_waits_for_other(trace))
        return false;
    const bool has_more = status == GW_TRACE_BUSY || is_full || read_streams(tail, true) || tail->wants_poll ||
                          gw_tail_infer_beacons(tail);
    const uint64_t stalls = gw_trace_stats(trace)->counters.of[GW_COUNTER_STREAM_STALLS];
    gw_trace_tick(trace, now_ms, is_full && status == GW_TRACE_WAITING ? 1 : PATIENCE_MS);
    tail->status.awaits_metadata = false;
    for (size_t i = 0; i < tail->streams.len; i++)
        tail->status.awaits_metadata |= tail->streams.at[i]->pump.held != NULL;
    return has_more || stalls != gw_trace_stats(trace)->counters.of[GW_COUNTER_STREAM_STALLS];
}

void gw_tail_finish(struct gw_tail *tail)
{
    tail->is_final = tail->wants_poll = true;
}

void gw_tail_stop(struct gw_tail *tail)
{
    tail->is_stopped = true;
    gw_trace_abandon(tail->opts.trace);
}
