#include "transport/splice/snapshots.h"

#include "core/file.h"
#include "transport/folder/files.h"
#include "transport/folder/folder.h"

#include <inttypes.h>
#include <stdlib.h>

#define HEAD_BYTES (GW_PACKET_HEADER_BYTES_MAX + 64) /* With the header of the first event. */
#define SAME_BOOT_OFFSET_NS (10 * GW_NS_PER_S)       /* For a trace that does not name its boot. */

struct replaced {
    GW_VECTOR(struct gw_ring_packet) list;
};

static const struct gw_trace_info *info_of(const struct gw_recorded_trace *recorded)
{
    return &gw_trace_decoder(recorded->trace)->metadata.schema.info;
}

static void free_trace(struct gw_recorded_trace *recorded)
{
    for (size_t i = 0; i < recorded->rings.len; i++) {
        free(recorded->rings.at[i]->packets.at);
        free(recorded->rings.at[i]);
    }
    free(recorded->rings.at);
    gw_trace_free(recorded->trace);
    free(recorded->uuid);
    free(recorded->folder);
    free(recorded);
}

static char *free_snapshot(struct gw_snapshot *snapshot)
{
    char *folder = snapshot->folder;
    gw_arena_fini(&snapshot->files);
    free(snapshot);
    return folder;
}

void gw_snapshots_fini(struct gw_snapshots *snapshots)
{
    for (size_t i = 0; i < snapshots->traces.len; i++)
        free_trace(snapshots->traces.at[i]);
    for (size_t i = 0; i < snapshots->taken.len; i++)
        free(free_snapshot(snapshots->taken.at[i]));
    for (size_t i = 0; i < snapshots->spent.len; i++)
        free(snapshots->spent.at[i].path);
    free(snapshots->spent.at);
    free(snapshots->traces.at);
    free(snapshots->taken.at);
}

static void note_fault(void *ctx, const struct gw_error *err)
{
    struct gw_snapshots *snapshots = ctx;
    if (!snapshots->fault.text[0])
        snapshots->fault = *err;
}

static struct gw_recorded_trace *find_trace(const struct gw_snapshots *snapshots, const char *uuid)
{
    for (size_t i = 0; uuid && i < snapshots->traces.len; i++)
        if (strcmp(snapshots->traces.at[i]->uuid, uuid) == 0)
            return snapshots->traces.at[i];
    return NULL;
}

const struct gw_ring *gw_recorded_trace_ring(const struct gw_recorded_trace *recorded, const struct gw_channel *channel,
                                             uint32_t cpu)
{
    for (size_t i = 0; i < recorded->rings.len; i++)
        if (recorded->rings.at[i]->channel == channel && recorded->rings.at[i]->cpu == cpu)
            return recorded->rings.at[i];
    return NULL;
}

static struct gw_ring *ring_of(struct gw_recorded_trace *recorded, const struct gw_packet_info *info)
{
    struct gw_ring *ring = (struct gw_ring *)gw_recorded_trace_ring(recorded, info->channel, info->cpu);
    if (!ring) {
        ring = *GW_PUSH(recorded->rings) = GW_NEW(struct gw_ring);
        *ring = (struct gw_ring){ .channel = info->channel, .cpu = info->cpu };
    }
    return ring;
}

static void release(struct gw_snapshots *snapshots, const struct gw_ring_packet *packet)
{
    packet->file->snapshot->users--;
    snapshots->bytes -= packet->info.packet_bits / 8;
}

/* Successive snapshots repeat packets. The later copy is kept, so that the earlier snapshot can go; `replaced` is given
 * the earlier one. A snapshot may end with an empty packet whose number a later one uses again, or, from lttng-modules
 * 2.14 on, whose number is too low. */
static void insert(struct gw_snapshots *snapshots, struct gw_ring *ring, const struct gw_ring_packet *packet,
                   struct replaced *replaced)
{
    size_t at = 0;
    for (size_t end = ring->packets.len; at < end;) {
        const size_t middle = at + (end - at) / 2;
        if (ring->packets.at[middle].info.sequence < packet->info.sequence)
            at = middle + 1;
        else
            end = middle;
    }
    if (at < ring->packets.len && packet->first_ns == GW_TIME_MAX &&
        packet->info.end_ns > ring->packets.at[at].info.end_ns)
        return;
    if (at < ring->packets.len && ring->packets.at[at].info.sequence == packet->info.sequence) {
        if (packet->first_ns > ring->packets.at[at].first_ns)
            return;
        release(snapshots, &ring->packets.at[at]);
        *GW_PUSH(replaced->list) = ring->packets.at[at];
    } else {
        GW_RESERVE(ring->packets, ring->packets.len + 1);
        memmove(ring->packets.at + at + 1, ring->packets.at + at, (ring->packets.len++ - at) * sizeof *packet);
    }
    ring->packets.at[at] = *packet;
    packet->file->snapshot->users++;
    snapshots->bytes += packet->info.packet_bits / 8;
}

/* A snapshot begins with what the last one ended with. */
static void cut_files(struct gw_snapshots *snapshots, const struct replaced *replaced)
{
    for (size_t i = replaced->list.len; i--;) {
        const struct gw_ring_packet *packet = &replaced->list.at[i];
        if (packet->offset + packet->info.packet_bits / 8 != packet->file->size)
            continue;
        packet->file->size = packet->offset;
        const struct gw_ring_packet *before = i ? packet - 1 : NULL;
        if (!before || before->file != packet->file || before->offset + before->info.packet_bits / 8 != packet->offset)
            *GW_PUSH(snapshots->spent) = (struct gw_spent){ gw_strdup(packet->file->path), packet->file->size };
    }
}

static int64_t first_event_ns(struct gw_packet *head)
{
    struct gw_error ignored = { 0 };
    struct gw_cursor cursor = { 0 };
    gw_cursor_open(&cursor, head, &ignored);
    const int64_t time_ns = gw_cursor_header(&cursor) == GW_STEP_EVENT ? cursor.time_ns : GW_TIME_MAX;
    gw_cursor_fini(&cursor);
    return time_ns;
}

static int add_file(struct gw_snapshots *snapshots, struct gw_recorded_trace *recorded, struct gw_snapshot *snapshot,
                    const struct gw_data_file *file, struct gw_error *err)
{
    struct gw_ring *ring = ring_of(recorded, &file->first);
    const struct gw_snapshot_file listed = { snapshot, gw_arena_strdup(&snapshot->files, file->path), file->size };
    struct gw_ring_packet packet = { .file = gw_arena_copy(&snapshot->files, &listed, 1, sizeof listed) };
    struct replaced replaced = { 0 };
    struct gw_packet *head = gw_packet_new(HEAD_BYTES);
    int rc = 0;
    ring->oldest_sequence = GW_MAX(ring->oldest_sequence, file->first.sequence);
    for (packet.offset = file->first_offset; !rc && packet.offset < file->size;) {
        const uint64_t rest = file->size - packet.offset;
        head->len = (size_t)GW_MIN(HEAD_BYTES, rest);
        if (gw_file_read(file->path, packet.offset, head->data, head->len, err) < 0 ||
            gw_decoder_read_packet(gw_trace_decoder(recorded->trace), head->data, head->len, rest, &head->info, err) !=
                GW_DECODE_OK ||
            head->info.channel != ring->channel || head->info.content_bits > 8 * rest) {
            rc = GW_FAIL(err, "the stream \"%s\" is damaged or cut short at byte %" PRIu64, file->path, packet.offset);
            continue;
        }
        packet.info = head->info;
        packet.first_ns = first_event_ns(head);
        insert(snapshots, ring, &packet, &replaced);
        recorded->begin_ns = GW_MIN(recorded->begin_ns, packet.first_ns);
        recorded->taken_ns = GW_MAX(recorded->taken_ns, packet.info.end_ns);
        packet.offset += packet.info.packet_bits / 8;
    }
    cut_files(snapshots, &replaced);
    free(replaced.list.at);
    gw_packet_unref(head);
    return rc;
}

/* A run begins after its first event: a packet can open long before its session starts, and that event's twin may
 * come before the run. A recorder drops events too, when it comes round to a packet that is still being written. */
static void find_runs(struct gw_ring *ring)
{
    struct gw_ring_packet *packets = ring->packets.at;
    for (size_t first = 0, end; first < ring->packets.len; first = end) {
        const bool has_lost = packets[first].info.discarded != (first ? packets[first - 1].info.discarded : 0);
        int64_t begin_ns = packets[first].first_ns;
        for (end = first + 1; !has_lost && end < ring->packets.len; end++) {
            if (packets[end].info.sequence != packets[end - 1].info.sequence + 1 ||
                packets[end].info.discarded != packets[first].info.discarded)
                break;
            begin_ns = GW_MIN(begin_ns, packets[end].first_ns);
        }
        const int64_t end_ns = packets[end - 1].info.end_ns;
        for (size_t i = first; i < end; i++) {
            packets[i].run_begin_ns = has_lost ? end_ns : GW_MIN(begin_ns, end_ns);
            packets[i].run_end_ns = end_ns;
            packets[i].is_first_run = !has_lost && !packets[first].info.sequence;
        }
    }
}

static void add_trace(struct gw_snapshots *snapshots, struct gw_snapshot *snapshot, const struct gw_found_trace *found)
{
    struct gw_recorded_trace *recorded = find_trace(snapshots, found->uuid);
    if (recorded) {
        gw_trace_restart_metadata(recorded->trace);
    } else {
        recorded = *GW_PUSH(snapshots->traces) = GW_NEW(struct gw_recorded_trace);
        *recorded = (struct gw_recorded_trace){ .uuid = gw_strdup(found->uuid ? found->uuid : ""),
                                                .folder = gw_strdup(found->folders.at[0]),
                                                .trace = gw_trace_new_unread_with(snapshots, note_fault),
                                                .begin_ns = GW_TIME_MAX,
                                                .taken_ns = GW_TIME_MIN };
    }
    recorded->taken_before_ns = recorded->taken_ns;
    if (!gw_folder_read_metadata(found, recorded->trace))
        return;
    gw_trace_note_snapshot(recorded->trace);
    struct gw_data_files files;
    gw_data_files_list(&files, found, recorded->trace);
    for (const struct gw_data_file *file = files.list.at; file && file < files.list.at + files.list.len; file++) {
        struct gw_error err = { 0 };
        if (file->first.channel && gw_channel_has(file->first.channel, GW_PACKET_SEQUENCE) &&
            add_file(snapshots, recorded, snapshot, file, &err) < 0)
            note_fault(snapshots, &err);
    }
    gw_data_files_fini(&files);
    for (size_t i = 0; i < recorded->rings.len; i++)
        find_runs(recorded->rings.at[i]);
}

static struct gw_snapshot *new_snapshot(struct gw_snapshots *snapshots, const char *folder)
{
    struct gw_snapshot *snapshot = *GW_PUSH(snapshots->taken) = GW_NEW(struct gw_snapshot);
    snapshot->folder = gw_strdup(folder);
    snapshots->fault.text[0] = '\0';
    snapshots->added++;
    return snapshot;
}

int gw_snapshots_add(struct gw_snapshots *snapshots, const char *folder, struct gw_error *err)
{
    struct gw_snapshot *snapshot = new_snapshot(snapshots, folder);
    struct gw_finder finder = { .ctx = snapshots, .on_error = note_fault };
    const int rc = gw_finder_search(&finder, folder, err);
    for (size_t i = 0; i < finder.traces.len; i++)
        add_trace(snapshots, snapshot, &finder.traces.at[i]);
    gw_finder_fini(&finder);
    return rc == 0 && snapshots->fault.text[0] ? GW_FAIL(err, "%s", snapshots->fault.text) : rc;
}

static bool differ(const char *one, const char *other)
{
    return one && other && strcmp(one, other) != 0;
}

static int64_t offset_of(const struct gw_decoder *decoder)
{
    return decoder->channels.len ? decoder->channels.at[0]->offset_ns : 0;
}

static bool is_same_boot(const struct gw_recorded_trace *recorded, const struct gw_decoder *decoder)
{
    const struct gw_trace_info *ours = info_of(recorded), *theirs = &decoder->metadata.schema.info;
    if (ours->boot_id && theirs->boot_id)
        return !differ(ours->boot_id, theirs->boot_id);
    return !differ(ours->hostname, theirs->hostname) &&
           llabs(offset_of(gw_trace_decoder(recorded->trace)) - offset_of(decoder)) < SAME_BOOT_OFFSET_NS;
}

bool gw_recorded_trace_is_twin(const struct gw_recorded_trace *recorded, const struct gw_decoder *decoder)
{
    const struct gw_trace_info *ours = info_of(recorded), *theirs = &decoder->metadata.schema.info;
    return is_same_boot(recorded, decoder) && !differ(ours->domain, theirs->domain) &&
           ours->buffer_id == theirs->buffer_id && ours->word_bits == theirs->word_bits &&
           differ(ours->uuid, theirs->uuid);
}

enum kinship { OTHER_BOOT, OTHER_TRACER, OTHER_RUN, SWAPPED, SAME_RUN };

static bool is_own_recorder(const struct gw_found_trace *found)
{
    return strstr(found->source, "/" GW_RECORDER_PREFIX);
}

static bool is_snapshot(const struct gw_recorded_trace *recorded)
{
    const char *session = info_of(recorded)->session;
    return gw_folder_is_snapshot(recorded->folder) ||
           (session && strncmp(session, GW_RECORDER_PREFIX, strlen(GW_RECORDER_PREFIX)) == 0);
}

static enum kinship kinship_of(const struct gw_recorded_trace *recorded, const struct gw_recorded_trace *traced)
{
    const struct gw_decoder *decoder = gw_trace_decoder(traced->trace);
    if (!gw_recorded_trace_is_twin(recorded, decoder))
        return is_same_boot(recorded, decoder) ? OTHER_TRACER : OTHER_BOOT;
    const int64_t shift_ns = offset_of(decoder) - offset_of(gw_trace_decoder(recorded->trace));
    if (gw_add_ns(recorded->begin_ns, shift_ns) > traced->taken_ns ||
        gw_add_ns(recorded->taken_ns, shift_ns) < traced->begin_ns)
        return OTHER_RUN;
    return is_snapshot(traced) && !is_snapshot(recorded) ? SWAPPED : SAME_RUN;
}

static int check_kinship(const struct gw_snapshots *snapshots, const struct gw_finder *traces, struct gw_error *err)
{
    static const char *const reasons[] = {
        [OTHER_BOOT] = "is from another boot or host than the trace",
        [OTHER_TRACER] = "is not a second session of the same tracer as the trace",
        [OTHER_RUN] = "is from another run: its snapshots and the trace have no time in common",
        [SWAPPED] = "is no snapshot, and the trace is one; are the two swapped?",
    };
    enum kinship closest = OTHER_BOOT;
    const char *folder = snapshots->traces.len ? snapshots->traces.at[0]->folder : "";
    for (size_t i = 0; i < traces->traces.len && closest != SAME_RUN; i++) {
        struct gw_snapshots own = { 0 }; /* Only to learn when the trace begins and ends. */
        add_trace(&own, new_snapshot(&own, ""), &traces->traces.at[i]);
        for (size_t k = 0; k < snapshots->traces.len; k++) {
            const enum kinship kinship = kinship_of(snapshots->traces.at[k], own.traces.at[0]);
            folder = kinship > closest ? snapshots->traces.at[k]->folder : folder;
            closest = GW_MAX(closest, kinship);
        }
        gw_snapshots_fini(&own);
    }
    return closest == SAME_RUN ? 0 : GW_FAIL(err, "the recorder \"%s\" %s", folder, reasons[closest]);
}

/* With nothing else to read, they are what the user asks about. One that is damaged does not keep the trace unread. */
static void adopt_own_recorders(struct gw_snapshots *snapshots, struct gw_finder *traces)
{
    bool has_other = false;
    for (size_t i = 0; i < traces->traces.len; i++)
        has_other |= !is_own_recorder(&traces->traces.at[i]);
    for (size_t i = 0; has_other && i < traces->traces.len;) {
        const struct gw_found_trace *found = &traces->traces.at[i];
        if (!is_own_recorder(found)) {
            i++;
            continue;
        }
        if (!find_trace(snapshots, found->uuid)) {
            add_trace(snapshots, new_snapshot(snapshots, found->folders.at[0]), found);
            if (snapshots->fault.text[0])
                traces->on_error(traces->ctx, &snapshots->fault);
        }
        gw_finder_remove(traces, i);
    }
}

int gw_snapshots_open(struct gw_snapshots *snapshots, const char *folder, struct gw_finder *traces,
                      struct gw_error *err)
{
    if (folder && gw_snapshots_add(snapshots, folder, err) < 0)
        return GW_FAIL(err, "cannot read the recorder");
    if (folder && check_kinship(snapshots, traces, err) < 0)
        return -1;
    adopt_own_recorders(snapshots, traces);
    for (size_t i = traces->traces.len; i-- && traces->traces.len > 1;)
        if (find_trace(snapshots, traces->traces.at[i].uuid) &&
            gw_folder_is_snapshot(traces->traces.at[i].folders.at[0]))
            gw_finder_remove(traces, i);
    return 0;
}

size_t gw_ring_find(const struct gw_ring *ring, int64_t time_ns)
{
    size_t at = 0;
    for (size_t end = ring->packets.len; at < end;) {
        const size_t middle = at + (end - at) / 2;
        if (ring->packets.at[middle].info.end_ns < time_ns)
            at = middle + 1;
        else
            end = middle;
    }
    return at;
}

bool gw_ring_spans(const struct gw_ring *ring, int64_t begin_ns, int64_t end_ns, bool is_counted)
{
    const size_t at = gw_ring_find(ring, end_ns);
    return at < ring->packets.len &&
           ring->packets.at[at].run_begin_ns < (is_counted && ring->packets.at[at].is_first_run ? end_ns : begin_ns);
}

/* A snapshot leaves out a packet that some thread is still writing to. If that is the last, only the next snapshot
 * tells it from an idle stream. */
bool gw_ring_may_gain(const struct gw_ring *ring, const struct gw_recorded_trace *recorded, int64_t begin_ns,
                      int64_t end_ns)
{
    for (size_t at = gw_ring_find(ring, begin_ns); at < ring->packets.len; at++) {
        const struct gw_packet_info *info = &ring->packets.at[at].info;
        if (at && info->sequence > ring->oldest_sequence &&
            info->sequence != ring->packets.at[at - 1].info.sequence + 1)
            return true;
        if (info->end_ns >= end_ns)
            return false;
    }
    return recorded->taken_before_ns < end_ns;
}

struct gw_packet *gw_ring_packet_load(const struct gw_ring_packet *packet)
{
    struct gw_packet *loaded = gw_packet_new((size_t)((packet->info.content_bits + 7) / 8));
    loaded->info = packet->info;
    if (gw_file_read(packet->file->path, packet->offset, loaded->data, loaded->len, &(struct gw_error){ 0 }) == 0)
        return loaded;
    gw_packet_unref(loaded);
    return NULL;
}

/* A time before which about an eighth of the packets lie. */
static int64_t oldest_part_ns(const struct gw_snapshots *snapshots)
{
    enum { PARTS = 8 };
    int64_t time_ns = GW_TIME_MAX;
    for (size_t i = 0; i < snapshots->traces.len; i++) {
        const struct gw_recorded_trace *recorded = snapshots->traces.at[i];
        for (size_t k = 0; k < recorded->rings.len; k++) {
            const struct gw_ring *ring = recorded->rings.at[k];
            if (ring->packets.len)
                time_ns = GW_MIN(time_ns, ring->packets.at[ring->packets.len / PARTS].info.end_ns + 1);
        }
    }
    return time_ns;
}

static void forget_packets(struct gw_snapshots *snapshots, struct gw_ring *ring, int64_t before_ns)
{
    const size_t count = gw_ring_find(ring, before_ns);
    for (size_t at = 0; at < count; at++)
        release(snapshots, &ring->packets.at[at]);
    ring->packets.len -= count;
    if (count)
        memmove(ring->packets.at, ring->packets.at + count, ring->packets.len * sizeof *ring->packets.at);
}

void gw_snapshots_forget(struct gw_snapshots *snapshots, int64_t before_ns, uint64_t keep_bytes)
{
    if (keep_bytes)
        before_ns = snapshots->bytes > keep_bytes ? GW_MIN(before_ns, oldest_part_ns(snapshots)) : GW_TIME_MIN;
    for (size_t i = snapshots->traces.len; i--;) {
        struct gw_recorded_trace *recorded = snapshots->traces.at[i];
        for (size_t k = 0; k < recorded->rings.len; k++)
            forget_packets(snapshots, recorded->rings.at[k], before_ns);
        if (!recorded->users && recorded->taken_ns < before_ns) {
            free_trace(recorded);
            snapshots->traces.at[i] = snapshots->traces.at[--snapshots->traces.len];
        }
    }
    for (size_t i = snapshots->taken.len; i--;) {
        if (!snapshots->taken.at[i]->users) {
            *GW_PUSH(snapshots->spent) = (struct gw_spent){ free_snapshot(snapshots->taken.at[i]) };
            snapshots->taken.at[i] = snapshots->taken.at[--snapshots->taken.len];
        }
    }
}
