#include "transport/folder/pump.h"

#include "core/file.h"

#include <inttypes.h>
#include <stdlib.h>

/* A packet with more content than half of this stays in its file, unless that may change. */
#define BUFFER_BYTES 65536
#define COPY_BYTES_MAX (64 << 20)
#define NEW_IDS_MAX 4096 /* Tracers number their events in order, so an id further ahead than this is damage. */

void gw_file_pump_open(struct gw_file_pump *pump, const struct gw_data_file *file)
{
    gw_packet_unref(pump->held);
    pump->held = NULL;
    pump->file = file;
    pump->offset = pump->buffer_offset = pump->buffer_len = 0;
    pump->is_last_here = false;
}

void gw_file_pump_fini(struct gw_file_pump *pump)
{
    gw_packet_unref(pump->held);
    gw_arena_fini(&pump->paths);
    free(pump->buffer);
}

static int read_here(struct gw_file_pump *pump, void *into, size_t len, struct gw_error *err)
{
    pump->bytes_read += len;
    if (gw_file_read(pump->file->path, pump->offset, into, len, err) < 0)
        return -1;
    /* A ring of files uses its names again, and the file system its inodes. */
    if (pump->may_change && !gw_data_file_is_there(pump->file, gw_trace_decoder(pump->trace)))
        return GW_FAIL(err, "the file was replaced while it was being read");
    return 0;
}

/* Buffers at least `len` bytes from the current offset on, or all that the file has left. Returns how many it holds. */
static long fetch(struct gw_file_pump *pump, size_t len, size_t ahead, struct gw_error *err)
{
    const uint64_t rest = pump->file->size - pump->offset;
    if (pump->offset + GW_MIN(len, rest) > pump->buffer_offset + pump->buffer_len) {
        pump->buffer = pump->buffer ? pump->buffer : gw_alloc(BUFFER_BYTES + GW_DATA_SLACK_BYTES, 1);
        pump->buffer_offset = pump->offset;
        pump->buffer_len = (size_t)GW_MIN(ahead, rest);
        if (read_here(pump, pump->buffer, pump->buffer_len, err) < 0) {
            pump->buffer_len = 0;
            return -1;
        }
    }
    return (long)GW_MIN(pump->buffer_offset + pump->buffer_len - pump->offset, rest);
}

static const uint8_t *buffered(const struct gw_file_pump *pump)
{
    return pump->buffer + (pump->offset - pump->buffer_offset);
}

static void report(struct gw_file_pump *pump, struct gw_error *err, const char *what)
{
    gw_error_add(err, "the stream \"%s\" is %s at byte %" PRIu64, pump->file->path, what, pump->offset);
    if (!pump->has_failed)
        gw_trace_report(pump->trace, err);
    pump->has_failed = true;
}

static void report_truncation(struct gw_file_pump *pump)
{
    struct gw_error err = { 0 };
    gw_error_add(&err, "the file ends inside a packet; what comes before is reported. If the session is still running, "
                       "stop it first; otherwise copy the trace again");
    report(pump, &err, "truncated");
}

/* Moves on to the next packet that the file may have. */
static void skip_damage(struct gw_file_pump *pump)
{
    struct gw_packet_info info;
    const uint64_t from = pump->offset++;
    gw_stream_damaged(pump->stream);
    if (!gw_data_file_seek(pump->file, gw_trace_decoder(pump->trace), &pump->offset, &info))
        pump->offset = pump->file->size;
    pump->bytes_read += pump->offset - from + BUFFER_BYTES;
}

enum header { HEADER_READ, HEADER_AWAITED, HEADER_SKIPPED };

static enum header read_info(struct gw_file_pump *pump, struct gw_packet_info *info)
{
    const struct gw_decoder *decoder = gw_trace_decoder(pump->trace);
    struct gw_error err;
    err.text[0] = '\0';
    const bool are_small = pump->last.packet_bits / 8 <= BUFFER_BYTES / 2;
    const long len =
        fetch(pump, GW_PACKET_HEADER_BYTES_MAX, are_small ? BUFFER_BYTES : GW_PACKET_HEADER_BYTES_MAX, &err);
    enum gw_decode_status result = GW_DECODE_INVALID;
    if (len >= 0)
        result =
            gw_decoder_read_packet(decoder, buffered(pump), (size_t)len, pump->file->size - pump->offset, info, &err);
    if (result == GW_DECODE_OK && info->channel == pump->file->first.channel)
        return HEADER_READ;
    if (pump->may_grow && (len < 0 || (result == GW_DECODE_SHORT && len < GW_PACKET_HEADER_BYTES_MAX)))
        return HEADER_AWAITED;

    if (result == GW_DECODE_OK)
        gw_error_add(&err, "the packet belongs to another channel");
    if (result == GW_DECODE_SHORT)
        report_truncation(pump);
    else
        report(pump, &err, "damaged");
    skip_damage(pump);
    return HEADER_SKIPPED;
}

/* NULL if the content cannot be read for now. */
static struct gw_packet *load(struct gw_file_pump *pump, const struct gw_packet_info *info)
{
    const size_t len = (size_t)GW_MIN((info->content_bits + 7) / 8, pump->file->size - pump->offset);
    struct gw_error retried_by_the_cursor;
    retried_by_the_cursor.text[0] = '\0';
    const bool is_buffered = len <= BUFFER_BYTES / 2 && fetch(pump, len, BUFFER_BYTES, &retried_by_the_cursor) >= 0;
    bool in_memory = is_buffered || (pump->may_change && len <= COPY_BYTES_MAX);
    struct gw_packet *packet = gw_packet_new(in_memory ? len : 0);
    if (is_buffered)
        memcpy(packet->data, buffered(pump), len);
    else if (in_memory)
        in_memory = read_here(pump, packet->data, len, &retried_by_the_cursor) == 0;
    if (!in_memory && pump->may_grow && len <= COPY_BYTES_MAX) {
        gw_packet_unref(packet);
        return NULL;
    }
    if (!in_memory)
        packet->path = pump->may_change ? gw_arena_strdup(&pump->paths, pump->file->path) : pump->file->path;
    packet->file = pump->may_change ? NULL : pump->file->path;
    packet->len = len;
    packet->offset = pump->offset;
    packet->replayed = pump->offset + len <= pump->file->backlog_bytes;
    packet->info = *info;
    return packet;
}

/* A packet can reach its file before the metadata of its events does. */
static bool is_ahead_of_metadata(const struct gw_packet *packet)
{
    const struct gw_channel *channel = packet->info.channel;
    struct gw_value registers[GW_REGISTERS_MAX] = { 0 };
    struct gw_error reported_by_the_merge;
    reported_by_the_merge.text[0] = '\0';
    struct gw_cursor cursor = { 0 };
    gw_cursor_open(&cursor, packet, &reported_by_the_merge);
    enum gw_step step;
    do
        step = gw_cursor_header(&cursor);
    while (step == GW_STEP_EVENT && gw_cursor_body(&cursor, registers));
    const uint64_t id = cursor.id;
    gw_cursor_fini(&cursor);
    return step == GW_STEP_EVENT && id < channel->events.len + NEW_IDS_MAX &&
           (id >= channel->events.len || !channel->events.at[id].is_declared);
}

static bool give_held(struct gw_file_pump *pump)
{
    struct gw_packet *packet = pump->held;
    const size_t classes = gw_trace_decoder(pump->trace)->events_done + 1;
    if (pump->may_grow && (classes == pump->held_at_classes || is_ahead_of_metadata(packet))) {
        pump->held_at_classes = classes;
        return false;
    }
    pump->held = NULL;
    pump->held_at_classes = 0;
    if (!pump->is_last_here) {
        const char *path = pump->file->path;
        const uint64_t folder = gw_hash_bytes(path, (size_t)(strrchr(path, '/') - path));
        packet->starts_folder = pump->has_last && folder != pump->last_folder;
        pump->last_folder = folder;
    }
    pump->has_last = pump->is_last_here = true;
    pump->last = packet->info;
    pump->offset += packet->info.packet_bits / 8;
    packet->is_last = pump->file == pump->last_file && pump->offset >= pump->file->size;
    gw_stream_push(pump->stream, packet);
    return true;
}

/* A packet that seems to run past the end of its file is still being written, unless the next one has begun. */
static bool has_false_size(struct gw_file_pump *pump, const struct gw_packet_info *info)
{
    struct gw_packet_info next;
    uint64_t offset = pump->offset + 1;
    if (!gw_channel_has(info->channel, GW_PACKET_SEQUENCE) ||
        !gw_data_file_seek(pump->file, gw_trace_decoder(pump->trace), &offset, &next))
        return false;
    return next.channel == info->channel && next.instance == info->instance && next.sequence == info->sequence + 1;
}

/* From lttng-modules 2.14 on, a snapshot can end with an empty packet whose number and counter are too low. It tells
 * only that nothing came after the last packet. */
static bool is_snapshot_end(const struct gw_file_pump *pump, const struct gw_packet_info *info)
{
    return pump->has_last && gw_channel_has(info->channel, GW_PACKET_SEQUENCE) &&
           info->content_bits == info->header_bits && info->sequence <= pump->last.sequence &&
           info->begin_ns >= pump->last.end_ns && info->end_ns > pump->last.end_ns;
}

bool gw_file_pump_step(struct gw_file_pump *pump)
{
    struct gw_packet_info info;
    if (pump->held)
        return give_held(pump);
    const enum header header = pump->offset < pump->file->size ? read_info(pump, &info) : HEADER_AWAITED;
    if (header != HEADER_READ)
        return header == HEADER_SKIPPED;
    const uint64_t end = pump->offset + info.packet_bits / 8;
    if (end > pump->file->size && has_false_size(pump, &info)) {
        struct gw_error err = { "the packet's size takes in the packets after it" };
        report(pump, &err, "damaged");
        skip_damage(pump);
        return true;
    }
    if (pump->may_grow && (end > pump->file->size || !gw_channel_has(info.channel, GW_PACKET_SIZE)))
        return false;
    if (end > pump->file->size)
        report_truncation(pump);

    if (is_snapshot_end(pump, &info)) {
        info.sequence = pump->last.sequence;
        info.discarded = pump->last.discarded;
    }
    /* Snapshots of one session overlap. One may end with an empty packet whose number a later one uses again. */
    const bool is_repeated = pump->has_last && !pump->is_last_here && info.sequence <= pump->last.sequence &&
                             info.begin_ns <= pump->last.begin_ns && info.end_ns <= pump->last.end_ns;
    if (is_repeated)
        gw_trace_count(pump->trace, GW_COUNTER_PACKETS_REPEATED);
    if (is_repeated || info.end_ns < gw_stream_wanted_from_ns(pump->stream) ||
        (pump->skips_backlog && end <= pump->file->backlog_bytes)) {
        pump->offset = end;
        return true;
    }
    pump->held_at_classes = 0;
    pump->held = load(pump, &info);
    return pump->held && give_held(pump);
}
