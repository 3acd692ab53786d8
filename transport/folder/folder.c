#include "transport/folder/folder.h"

#include "core/file.h"
#include "transport/folder/pump.h"
#include "transport/folder/seek.h"
#include "transport/folder/timer_mark.h"

#include <stdlib.h>

#define CLOCK_SHIFT_NS_MIN GW_NS_PER_MS /* Each measurement of the offset differs a little. */

struct stream {
    struct gw_file_pump pump;
    const struct gw_data_file *end;
};

struct gw_folder {
    struct gw_data_files files;
    struct stream *streams;
    size_t stream_count;
};

static void top_up(void *ctx)
{
    struct stream *stream = ctx;
    struct gw_file_pump *pump = &stream->pump;
    while (pump->file < stream->end &&
           (gw_stream_queued_packets(pump->stream) < GW_PACKETS_AHEAD || gw_stream_is_awaited(pump->stream))) {
        if (gw_file_pump_step(pump))
            continue;
        gw_file_pump_open(pump, pump->file + 1);
        if (pump->file == stream->end)
            gw_stream_end(pump->stream);
    }
}

static int read_metadata(const struct gw_found_trace *found, struct gw_trace *trace, struct gw_error *err)
{
    if (found->metadata_bytes > GW_METADATA_BYTES_MAX)
        return GW_FAIL(err, GW_METADATA_TOO_LARGE);
    char *bytes = gw_resize(NULL, GW_METADATA_PIECE_BYTES, 1);
    int rc = 0;
    for (uint64_t at = 0; at < found->metadata_bytes && !gw_decoder_is_refused(gw_trace_decoder(trace));
         at += GW_METADATA_PIECE_BYTES) {
        const size_t len = (size_t)GW_MIN(GW_METADATA_PIECE_BYTES, found->metadata_bytes - at);
        struct gw_error later = { 0 }, *cause = rc < 0 ? &later : err;
        if (gw_file_read(found->metadata, at, bytes, len, cause) < 0) {
            rc = -1;
            break;
        }
        rc = gw_trace_add_metadata(trace, bytes, len, cause) < 0 ? -1 : rc;
    }
    free(bytes);
    gw_trace_metadata_done(trace);
    return rc < 0 ? rc : gw_metadata_check_complete(&gw_trace_decoder(trace)->metadata, err);
}

static void add_stream(struct gw_folder *folder, const struct gw_data_file *file, struct gw_trace *trace,
                       const struct gw_landmark *start)
{
    struct stream *stream = &folder->streams[folder->stream_count++];
    *stream = (struct stream){ { .trace = trace, .file = file }, file + 1 };
    while (stream->end < folder->files.list.at + folder->files.list.len && !stream->end->starts_stream)
        stream->end++;
    stream->pump.last_file = stream->end - 1;
    stream->pump.stream =
        gw_trace_add_stream(trace, &(struct gw_stream_opts){ file->path, file->channel_name, file->first.cpu,
                                                             file->first.channel, stream, top_up });
    if (start) {
        gw_file_pump_open(&stream->pump, start->file);
        stream->pump.offset = start->offset;
    }
}

bool gw_folder_read_metadata(const struct gw_found_trace *found, struct gw_trace *trace)
{
    struct gw_error err = { 0 };
    if (read_metadata(found, trace, &err) < 0) {
        gw_error_add(&err, "cannot load the metadata \"%s\"", found->metadata);
        gw_trace_report(trace, &err);
    }
    if (gw_timer_mark_covers(found->folders.at[0]))
        gw_trace_note_flush_timer(trace);
    return gw_trace_decoder(trace)->channels.len;
}

struct gw_folder *gw_folder_open(const struct gw_found_trace *found, struct gw_trace *trace)
{
    return gw_folder_open_around(found, trace, GW_TIME_MIN, GW_TIME_MAX);
}

struct gw_folder *gw_folder_open_around(const struct gw_found_trace *found, struct gw_trace *trace, int64_t from_ns,
                                        int64_t to_ns)
{
    struct gw_folder *folder = GW_NEW(struct gw_folder);
    if (!gw_folder_read_metadata(found, trace))
        return folder;
    const int64_t shift_ns = found->clock_offset_max_ns - found->clock_offset_min_ns;
    if (shift_ns >= CLOCK_SHIFT_NS_MIN)
        gw_trace_notice(trace,
                        "the clock's offset changes by %.3f s between chunks; all times follow the newest, in \"%s\"",
                        (double)shift_ns / GW_NS_PER_S, found->metadata);
    if (gw_folder_is_snapshot(found->folders.at[0]))
        gw_trace_note_snapshot(trace);
    gw_data_files_list(&folder->files, found, trace);
    size_t count = 0;
    for (size_t i = 0; i < folder->files.list.len; i++)
        count += folder->files.list.at[i].starts_stream;
    if (count > GW_STREAMS_MAX) {
        gw_data_file_refuse(found->folders.at[0], trace);
        return folder;
    }
    folder->streams = gw_alloc(count, sizeof *folder->streams);
    struct gw_seek seek;
    gw_seek_init(&seek, &folder->files, gw_trace_decoder(trace), from_ns, to_ns);
    gw_trace_read_only(trace, seek.from_ns, seek.until_ns);
    for (size_t i = 0; i < folder->files.list.len; i++)
        if (folder->files.list.at[i].starts_stream)
            add_stream(folder, &folder->files.list.at[i], trace, gw_seek_start(&seek, folder->stream_count));
    gw_seek_fini(&seek);
    /* A first packet can reveal a gap, and whoever hears of it may count the streams. */
    for (size_t i = 0; i < folder->stream_count; i++)
        top_up(&folder->streams[i]);
    return folder;
}

uint64_t gw_folder_bytes(const struct gw_folder *folder)
{
    return folder->files.bytes;
}

void gw_folder_free(struct gw_folder *folder)
{
    if (!folder)
        return;
    for (size_t i = 0; i < folder->stream_count; i++)
        gw_file_pump_fini(&folder->streams[i].pump);
    free(folder->streams);
    gw_data_files_fini(&folder->files);
    free(folder);
}
