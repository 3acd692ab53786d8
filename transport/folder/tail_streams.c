/* Sorts a tail's files into streams, and moves each stream from one file to the next. */
#include "transport/folder/tail_state.h"
#include "transport/folder/tree.h"
#include "transport/stream_name.h"

#include <stdlib.h>
#include <unistd.h>

#define AHEAD_BYTES_MAX (8 << 20)
/* The kernel's metadata is written at once. In user space it can wait until the session stops. */
#define KERNEL_METADATA_MS 5000

static const char *base_name(const char *path)
{
    return strrchr(path, '/') + 1;
}

/* Whether a name that ends in two numbers is CHANNEL_CPU_NUMBER. If it is, a neighbouring CPU has such files too. */
static bool has_neighbour(const char *path, size_t stem_len, uint32_t first, uint32_t second)
{
    bool is_found = false;
    for (unsigned i = 0; i < 2 && !is_found; i++) {
        char *other = gw_format("%.*s_%u_%u", (int)stem_len, path, first ? first - 1 : 1, i ? 0 : second);
        is_found = access(other, F_OK) == 0;
        free(other);
    }
    return is_found;
}

/* Returns the channel's name, and sets *cpu if it is not known. A per-channel buffer has no neighbour to ask. */
static char *read_name(const char *path, bool is_per_cpu, uint32_t *cpu)
{
    const char *name = base_name(path);
    size_t len = strlen(name);
    const uint32_t second = gw_name_take_number(name, &len);
    size_t shorter = len;
    const uint32_t first = gw_name_take_number(name, &shorter);
    const bool is_rotated = first != GW_NONE && (*cpu == GW_NONE || *cpu == first) &&
                            (!is_per_cpu || (*cpu == first && first != second) ||
                             has_neighbour(path, (size_t)(name - path) + shorter, first, second));
    if (*cpu == GW_NONE)
        *cpu = is_rotated ? first : second;
    return gw_strndup(name, is_rotated ? shorter : len);
}

static uint64_t name_key(const char *channel, uint32_t cpu)
{
    return gw_hash(gw_hash_bytes(channel, strlen(channel)), cpu);
}

bool gw_tail_stream_is_hungry(const struct gw_tail_stream *stream)
{
    const struct gw_stream *fed = stream->pump.stream;
    return (gw_stream_queued_packets(fed) < GW_PACKETS_AHEAD || gw_stream_is_awaited(fed)) &&
           gw_stream_queued_bytes(fed) < AHEAD_BYTES_MAX;
}

static void top_up(void *ctx)
{
    struct gw_tail_stream *stream = ctx;
    while (gw_tail_stream_is_hungry(stream) && gw_tail_stream_step(stream))
        continue;
}

/* NULL past the limit. */
static struct gw_tail_stream *add_stream(struct gw_tail *tail, struct gw_stream_opts opts, uint32_t named_cpu)
{
    struct gw_tail_stream *stream = GW_NEW(struct gw_tail_stream);
    opts.ctx = stream;
    opts.on_taken = top_up;
    opts.starts_midway = tail->opts.skips_backlog;
    *stream = (struct gw_tail_stream){ .tail = tail,
                                       .pump = { .trace = tail->opts.trace,
                                                 .stream = gw_trace_add_stream(tail->opts.trace, &opts),
                                                 .may_change = true,
                                                 .skips_backlog = tail->opts.skips_backlog },
                                       .is_blank = !opts.decl };
    if (!stream->pump.stream) {
        if (!tail->has_too_many)
            gw_data_file_refuse(opts.name, tail->opts.trace);
        tail->has_too_many = true;
        free(stream);
        return NULL;
    }
    gw_map_put(&tail->stream_of_name, name_key(opts.channel, named_cpu), (uint32_t)tail->streams.len);
    gw_map_put(&tail->channel_names, name_key(opts.channel, opts.decl != NULL), 0);
    return *GW_PUSH(tail->streams) = stream;
}

void gw_tail_expect_stream(struct gw_tail *tail, const char *path)
{
    uint32_t cpu = GW_NONE;
    char *channel = read_name(path, gw_trace_decoder(tail->opts.trace)->metadata.schema.info.has_cpu, &cpu);
    const bool can_matter = !tail->is_final || gw_map_get(&tail->channel_names, name_key(channel, true)) != GW_NONE;
    if (cpu != GW_NONE && can_matter && gw_map_get(&tail->stream_of_name, name_key(channel, cpu)) == GW_NONE &&
        add_stream(tail, (struct gw_stream_opts){ path, channel, cpu < GW_CPUS_MAX ? cpu : GW_NONE }, cpu))
        /* Its first packet may show that the name was misread. */
        gw_map_put(&tail->stream_of_name, name_key(base_name(path), GW_NONE), (uint32_t)tail->streams.len - 1);
    free(channel);
}

static struct gw_tail_stream *find_stream(struct gw_tail *tail, const struct gw_data_file *file)
{
    const uint64_t key = gw_data_file_stream_key(file);
    uint32_t index = gw_map_get(&tail->stream_of_key, key);
    if (index != GW_NONE)
        return tail->streams.at[index];
    uint32_t cpu = gw_data_file_number(file);
    char *channel = read_name(file->path, file->first.cpu != GW_NONE, &cpu);
    index = gw_map_get(&tail->stream_of_name, name_key(base_name(file->path), GW_NONE));
    index = index == GW_NONE ? gw_map_get(&tail->stream_of_name, name_key(channel, cpu)) : index;
    struct gw_tail_stream *stream = index == GW_NONE ? NULL : tail->streams.at[index];
    if (!stream || !stream->is_blank) {
        index = (uint32_t)tail->streams.len;
        stream =
            add_stream(tail, (struct gw_stream_opts){ file->path, channel, file->first.cpu, file->first.channel }, cpu);
    }
    free(channel);
    if (stream) {
        stream->is_blank = false;
        gw_map_put(&tail->stream_of_key, key, index);
    }
    return stream;
}

static void free_file(struct gw_tail_file *file)
{
    free(file->data.path);
    free(file);
}

/* For a file that starts with the same packet as a known one. Returns whether it is that file, which may have moved. If
 * not, it is another snapshot, and need not end as the known one does. */
static bool take_twin(struct gw_tail *tail, struct gw_data_file *known, const struct gw_data_file *file)
{
    if (strcmp(known->path, file->path) == 0)
        return true;
    if (gw_data_file_is_there(known, gw_trace_decoder(tail->opts.trace)))
        return false;
    free(known->path);
    known->path = gw_strdup(file->path);
    known->size = file->size;
    known->backlog_bytes = GW_MAX(known->backlog_bytes, file->backlog_bytes);
    return true;
}

void gw_tail_place_file(struct gw_tail *tail, const struct gw_data_file *file)
{
    struct gw_tail_stream *stream = find_stream(tail, file);
    if (!stream)
        return;
    size_t at = 0;
    for (size_t end = stream->files.len; at < end;) {
        const size_t middle = (at + end) / 2;
        if (gw_data_file_order(&stream->files.at[middle]->data, file) < 0)
            at = middle + 1;
        else
            end = middle;
    }
    stream->is_drained = false;
    for (; at < stream->files.len && gw_data_file_order(&stream->files.at[at]->data, file) == 0; at++)
        if (take_twin(tail, &stream->files.at[at]->data, file))
            return;
    if (at || !stream->pump.file) {
        struct gw_tail_file *copy = GW_NEW(struct gw_tail_file);
        *copy = (struct gw_tail_file){ *file, tail->has_begun ? tail->pass + GW_TAIL_PASSES_TO_SETTLE : 0 };
        copy->data.path = gw_strdup(file->path);
        *GW_PUSH(stream->files) = copy;
        memmove(stream->files.at + at + 1, stream->files.at + at, (stream->files.len - 1 - at) * sizeof(void *));
        stream->files.at[at] = copy;
    }
}

/* Returns whether the file is still at its path. */
static bool measure(struct gw_tail_stream *stream, struct gw_data_file *file)
{
    struct stat status;
    if (!gw_tail_stat(stream->tail, file->path, &status))
        return false;
    if ((uint64_t)status.st_size != file->size && !gw_data_file_is_there(file, gw_trace_decoder(stream->pump.trace)))
        return false;
    file->size = (uint64_t)status.st_size;
    return true;
}

static bool has_waited_for_metadata(struct gw_tail_stream *stream)
{
    const char *domain = gw_trace_decoder(stream->pump.trace)->metadata.schema.info.domain;
    if (!stream->pump.held)
        stream->held_since_ms = stream->tail->now_ms;
    return stream->tail->now_ms - stream->held_since_ms >= KERNEL_METADATA_MS &&
           !(domain && strcmp(domain, "ust") == 0);
}

static bool step_in_file(struct gw_tail_stream *stream, struct gw_tail_file *file)
{
    struct gw_file_pump *pump = &stream->pump;
    if (!pump->file)
        gw_file_pump_open(pump, &file->data);
    pump->may_grow = !has_waited_for_metadata(stream);
    if (gw_file_pump_step(pump))
        return true;
    const uint64_t size = file->data.size;
    return measure(stream, &file->data) && file->data.size != size && gw_file_pump_step(pump);
}

/* Whether no packet can still turn up before the next file. */
static bool can_leave(const struct gw_tail_stream *stream, const struct gw_tail_file *next)
{
    const struct gw_file_pump *pump = &stream->pump;
    const struct gw_packet_info *first = &next->data.first;
    /* A copy of a file does not show that the file itself is finished. */
    if (pump->held || (pump->offset < pump->file->size && gw_data_file_order(pump->file, &next->data) == 0))
        return false;
    return stream->tail->pass >= next->settled_pass ||
           (pump->has_last && gw_channel_has(first->channel, GW_PACKET_SEQUENCE) &&
            first->sequence <= pump->last.sequence + 1);
}

static void drop_first_file(struct gw_tail_stream *stream)
{
    free_file(stream->files.at[0]);
    memmove(stream->files.at, stream->files.at + 1, --stream->files.len * sizeof(void *));
    gw_file_pump_open(&stream->pump, NULL);
}

/* Whether all of the first file lies before what is wanted. */
static bool can_skip(const struct gw_tail_stream *stream, const struct gw_tail_file *next)
{
    if (gw_data_file_order(&stream->files.at[0]->data, &next->data) == 0)
        return false;
    return next->data.first.end_ns < gw_stream_wanted_from_ns(stream->pump.stream) ||
           (stream->pump.skips_backlog && next->data.backlog_bytes);
}

/* A ring empties an old file and writes it anew, which does not change their folder. Returns whether that may have
 * happened to the file that follows this one. */
static bool look_for_successor(struct gw_tail_stream *stream, const char *path)
{
    size_t len = strlen(path);
    const uint32_t number = gw_name_take_number(path, &len);
    bool is_there = false, has_changed = false;
    for (unsigned wraps = 0; number != GW_NONE && wraps < 1U + (number > 0) && !is_there; wraps++) {
        char *successor = gw_format("%.*s_%u", (int)len, path, wraps ? 0 : number + 1);
        struct stat status;
        is_there = stat(successor, &status) == 0;
        has_changed = is_there && gw_file_signature(&status) != stream->successor_signature;
        if (has_changed) {
            stream->successor_signature = gw_file_signature(&status);
            gw_tail_add_file(stream->tail, successor);
        }
        free(successor);
    }
    return has_changed;
}

bool gw_tail_stream_step(struct gw_tail_stream *stream)
{
    const struct gw_tail *tail = stream->tail;
    if (stream->is_drained || stream->is_ended || tail->is_stopped)
        return false;
    if (!stream->files.len) {
        stream->is_drained = true;
        return false;
    }
    struct gw_tail_file *file = stream->files.at[0];
    const struct gw_tail_file *next = stream->files.len > 1 ? stream->files.at[1] : NULL;
    if (next && can_skip(stream, next)) {
        drop_first_file(stream);
        return true;
    }
    if (step_in_file(stream, file))
        return true;
    if (!tail->is_ending && !(next && can_leave(stream, next))) {
        stream->is_drained = true;
        if (tail->opts.flush_ns && look_for_successor(stream, file->data.path))
            gw_tail_poll(stream->tail);
        return false;
    }
    /* What is left of the file stays unfinished. If the file itself is gone, the next packet's number says so. */
    stream->pump.may_grow = false;
    const bool is_there = gw_data_file_is_there(&file->data, gw_trace_decoder(stream->pump.trace));
    if ((stream->pump.held || is_there) && gw_file_pump_step(&stream->pump))
        return true;
    if (!is_there)
        gw_stream_removed(stream->pump.stream);
    if (!next && stream->pump.offset < file->data.size)
        gw_stream_damaged(stream->pump.stream);
    drop_first_file(stream);
    return true;
}

void gw_tail_stream_free(struct gw_tail_stream *stream)
{
    for (size_t i = 0; i < stream->files.len; i++)
        free_file(stream->files.at[i]);
    free(stream->files.at);
    gw_file_pump_fini(&stream->pump);
    free(stream);
}
