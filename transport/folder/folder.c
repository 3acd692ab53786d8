#include "transport/folder/folder.h"

#include "core/file.h"
#include "transport/folder/files.h"
#include "transport/stream.h"

#include <inttypes.h>
#include <stdlib.h>

#define BUFFER_BYTES 65536                   /* A packet with more content than half of this stays in its file. */
#define PACKETS_AHEAD (GW_LOSS_LOOKBACK + 1) /* So that every hole is known before the merge reaches it. */

struct feed {
    struct gw_trace *trace;
    struct gw_stream *stream;
    const struct gw_data_file *file, *end;
    uint64_t offset;
    uint8_t *buffer; /* Holds buffer_len bytes of the file from buffer_offset on. */
    uint64_t buffer_offset;
    size_t buffer_len;
    bool has_failed;
    const struct gw_data_file *last_file;
    struct gw_packet_info last;
};

struct gw_folder {
    struct gw_data_files files;
    struct feed *feeds;
    size_t feed_count;
};

/* Buffers at least `len` bytes from the current offset on, or all that the file has left. Returns how many it holds. */
static long fetch(struct feed *feed, size_t len, size_t ahead, struct gw_error *err)
{
    const uint64_t rest = feed->file->size - feed->offset;
    if (feed->offset + GW_MIN(len, rest) > feed->buffer_offset + feed->buffer_len) {
        feed->buffer = feed->buffer ? feed->buffer : gw_alloc(BUFFER_BYTES + GW_DATA_SLACK_BYTES, 1);
        feed->buffer_offset = feed->offset;
        feed->buffer_len = (size_t)GW_MIN(ahead, rest);
        if (gw_file_read(feed->file->path, feed->offset, feed->buffer, feed->buffer_len, err) < 0) {
            feed->buffer_len = 0;
            return -1;
        }
    }
    return (long)(feed->buffer_offset + feed->buffer_len - feed->offset);
}

static const uint8_t *buffered(const struct feed *feed)
{
    return feed->buffer + (feed->offset - feed->buffer_offset);
}

static void report(struct feed *feed, struct gw_error *err, const char *what)
{
    gw_error_add(err, "the stream \"%s\" is %s at byte %" PRIu64, feed->file->path, what, feed->offset);
    if (!feed->has_failed)
        gw_trace_report(feed->trace, err);
    feed->has_failed = true;
}

static void report_truncation(struct feed *feed)
{
    struct gw_error err = { 0 };
    gw_error_add(&err, "the file ends inside a packet; what comes before is reported. If the session is still running, "
                       "stop it first; otherwise copy the trace again");
    report(feed, &err, "truncated");
}

/* Reads the header at the current offset. If that fails, moves on to the next packet that the file may have. */
static bool read_info(struct feed *feed, struct gw_packet_info *info)
{
    const struct gw_decoder *decoder = gw_trace_decoder(feed->trace);
    struct gw_error err;
    err.text[0] = '\0';
    const bool are_small = feed->last.packet_bits / 8 <= BUFFER_BYTES / 2;
    const long len =
        fetch(feed, GW_PACKET_HEADER_BYTES_MAX, are_small ? BUFFER_BYTES : GW_PACKET_HEADER_BYTES_MAX, &err);
    enum gw_run result = GW_RUN_INVALID;
    if (len >= 0)
        result =
            gw_decoder_read_packet(decoder, buffered(feed), (size_t)len, feed->file->size - feed->offset, info, &err);
    if (result == GW_RUN_OK && info->channel == feed->file->first.channel)
        return true;

    if (result == GW_RUN_OK)
        gw_error_add(&err, "the packet belongs to another channel");
    if (result == GW_RUN_SHORT)
        report_truncation(feed);
    else
        report(feed, &err, "damaged");
    gw_stream_damaged(feed->stream);
    feed->offset++;
    if (!gw_data_file_seek(feed->file, decoder, &feed->offset, info))
        feed->offset = feed->file->size;
    return false;
}

static struct gw_packet *load(struct feed *feed, const struct gw_packet_info *info)
{
    const size_t len = (size_t)GW_MIN((info->content_bits + 7) / 8, feed->file->size - feed->offset);
    struct gw_error retried_by_the_cursor;
    retried_by_the_cursor.text[0] = '\0';
    const bool in_memory = len <= BUFFER_BYTES / 2 && fetch(feed, len, BUFFER_BYTES, &retried_by_the_cursor) >= 0;
    struct gw_packet *packet = gw_packet_new(in_memory ? len : 0);
    if (in_memory)
        memcpy(packet->data, buffered(feed), len);
    packet->path = in_memory ? NULL : feed->file->path;
    packet->len = len;
    packet->offset = feed->offset;
    packet->info = *info;
    return packet;
}

static void read_packet(struct feed *feed)
{
    struct gw_packet_info info;
    if (!read_info(feed, &info))
        return;
    if (info.packet_bits / 8 > feed->file->size - feed->offset)
        report_truncation(feed);
    /* Snapshots of one session overlap. */
    if (feed->last_file && feed->last_file != feed->file && info.sequence <= feed->last.sequence &&
        info.begin_ns <= feed->last.begin_ns) {
        feed->trace->stats.counters.of[GW_COUNTER_PACKETS_REPEATED]++;
    } else {
        feed->last_file = feed->file;
        feed->last = info;
        gw_stream_push(feed->stream, load(feed, &info));
    }
    feed->offset += info.packet_bits / 8;
}

static void top_up(void *ctx)
{
    struct feed *feed = ctx;
    while (feed->file < feed->end && gw_stream_queued_packets(feed->stream) < PACKETS_AHEAD) {
        if (feed->offset < feed->file->size) {
            read_packet(feed);
            continue;
        }
        feed->offset = feed->buffer_offset = feed->buffer_len = 0;
        if (++feed->file == feed->end)
            gw_stream_end(feed->stream);
    }
}

static int read_metadata(const struct gw_found_trace *found, struct gw_trace *trace, struct gw_error *err)
{
    if (found->metadata_bytes > GW_METADATA_BYTES_MAX)
        return GW_FAIL(err, GW_METADATA_TOO_LARGE);
    char *bytes = gw_resize(NULL, BUFFER_BYTES, 1);
    int rc = 0;
    for (uint64_t at = 0; at < found->metadata_bytes && !gw_decoder_is_refused(gw_trace_decoder(trace));
         at += BUFFER_BYTES) {
        const size_t len = (size_t)GW_MIN(BUFFER_BYTES, found->metadata_bytes - at);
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

static void add_feed(struct gw_folder *folder, const struct gw_data_file *file, struct gw_trace *trace)
{
    struct feed *feed = &folder->feeds[folder->feed_count];
    *feed = (struct feed){ .trace = trace, .file = file, .end = file + 1 };
    while (feed->end < folder->files.list.at + folder->files.list.len && !feed->end->starts_stream)
        feed->end++;
    feed->stream = gw_trace_add_stream(trace, &(struct gw_stream_opts){ file->path, file->channel_name, file->first.cpu,
                                                                        file->first.channel, feed, top_up });
    if (feed->stream) {
        folder->feed_count++;
        top_up(feed);
    } else {
        struct gw_error err = { 0 };
        gw_error_add(&err, "skipping \"%s\": a trace can have at most %d streams", file->path, GW_STREAMS_MAX);
        gw_trace_report(trace, &err);
    }
}

struct gw_folder *gw_folder_open(const struct gw_found_trace *found, struct gw_trace *trace)
{
    struct gw_folder *folder = GW_NEW(struct gw_folder);
    struct gw_error err = { 0 };
    if (read_metadata(found, trace, &err) < 0) {
        gw_error_add(&err, "cannot load the metadata \"%s\"", found->metadata);
        gw_trace_report(trace, &err);
    }
    if (!gw_trace_decoder(trace)->channels.len)
        return folder;
    gw_data_files_list(&folder->files, found, trace);
    folder->feeds = gw_alloc(folder->files.list.len, sizeof *folder->feeds);
    for (size_t i = 0; i < folder->files.list.len; i++)
        if (folder->files.list.at[i].starts_stream)
            add_feed(folder, &folder->files.list.at[i], trace);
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
    for (size_t i = 0; i < folder->feed_count; i++)
        free(folder->feeds[i].buffer);
    free(folder->feeds);
    gw_data_files_fini(&folder->files);
    free(folder);
}
