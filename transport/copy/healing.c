#include "transport/copy/healing.h"

#include "transport/copy/declare.h"
#include "transport/folder/append.h"
#include "transport/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define UNWRITTEN_BYTES_MAX (1u << 20)

/* How an event of the recorder's becomes one of the trace's, whose contexts may be others. */
struct conversion {
    GW_VECTOR(const struct gw_node *) sources; /* For each member of the trace's. NULL where the recorder has none. */
    struct gw_text unknown;
};

struct gw_healing_recorder {
    struct gw_kinds kinds;
    GW_VECTOR(struct conversion) conversions;
    struct gw_map conversion_of_pair;
};

static struct gw_healing_recorder *recorder_of(struct gw_healing *healing, const struct gw_decoder *decoder)
{
    for (size_t i = 0; i < healing->recorders.len; i++)
        if (healing->recorders.at[i]->kinds.decoder == decoder)
            return healing->recorders.at[i];
    struct gw_healing_recorder *recorder = *GW_PUSH(healing->recorders) = GW_NEW(struct gw_healing_recorder);
    recorder->kinds.decoder = decoder;
    gw_kinds_update(&recorder->kinds);
    return recorder;
}

static const struct conversion *conversion_of(struct gw_healing_recorder *recorder, const struct gw_kind *from,
                                              const struct gw_kind *to)
{
    const uint64_t key = gw_hash(gw_hash(1, (uintptr_t)from), (uintptr_t)to);
    if (gw_map_get(&recorder->conversion_of_pair, key) != GW_NONE)
        return &recorder->conversions.at[gw_map_get(&recorder->conversion_of_pair, key)];
    gw_map_put(&recorder->conversion_of_pair, key, (uint32_t)recorder->conversions.len);
    struct conversion *conversion = memset(GW_PUSH(recorder->conversions), 0, sizeof *conversion);
    for (size_t scope = GW_SCOPE_COMMON; scope < GW_SCOPES_MAX; scope++) {
        if (!to->layout.scopes[scope])
            continue;
        GW_EACH_MEMBER (member, to->layout.scopes[scope]) {
            const char *name = gw_plain_name(member->name);
            const struct gw_node *source = gw_node_member(from->layout.scopes[scope], name);
            const bool fits = source && gw_are_declared_alike(source, member);
            *GW_PUSH(conversion->sources) = fits ? source : NULL;
            if (!fits)
                gw_text_printf(&conversion->unknown, "%s%s%s", conversion->unknown.len ? " " : "",
                               scope == GW_SCOPE_PAYLOAD ? "" : "context.", name);
        }
    }
    return conversion;
}

static void convert(const struct conversion *conversion, const struct gw_text *body, const struct gw_kind *to,
                    struct gw_text *out)
{
    size_t at = 0;
    for (size_t scope = GW_SCOPE_COMMON; scope < GW_SCOPES_MAX; scope++) {
        if (!to->layout.scopes[scope])
            continue;
        GW_EACH_MEMBER (member, to->layout.scopes[scope]) {
            const struct gw_node *source = conversion->sources.at[at++];
            if (source) {
                member->value = source->value;
                gw_text_add(out, body->at + source->copied_at, source->copied_len);
            } else {
                gw_layout_blank(member, out);
            }
        }
    }
    if (conversion->unknown.len)
        gw_text_add(out, conversion->unknown.at, conversion->unknown.len + 1);
}

static void write_out(struct gw_healing *healing)
{
    if (healing->unwritten.len && !healing->err->text[0])
        gw_file_append(healing->path, healing->unwritten.at, healing->unwritten.len, healing->err);
    healing->written_bytes += healing->unwritten.len;
    healing->unwritten.len = 0;
}

/* In the file, each body follows its gw_copied_event. */
static void keep(struct gw_healing *healing, const struct gw_channel *channel, const struct gw_spliced_event *event)
{
    struct gw_healing_recorder *recorder = recorder_of(healing, event->decoder);
    struct gw_kind *from = gw_kinds_find(&recorder->kinds, event->packet->info.channel, event->recorded_id);
    const struct gw_kind *to = gw_kinds_find(&healing->own, channel, event->id);
    const struct conversion *conversion = conversion_of(recorder, from, to);
    struct gw_text *out = &healing->unwritten;
    healing->body.len = 0;
    gw_text_room(&healing->body, 1);
    gw_layout_copy(&from->layout, GW_SCOPE_COMMON, (struct gw_reader){ event->packet->data, .at_bits = event->at_bits },
                   &healing->body);
    const size_t start = out->len;
    struct gw_copied_event head = { 0 };
    gw_text_add(out, (const char *)&head, sizeof head);
    convert(conversion, &healing->body, to, out);
    head = gw_kind_event(to, 0, &(struct gw_text){ 0 });
    head.id = gw_kind_id(to, conversion->unknown.len ? GW_MARK_UNKNOWN : GW_MARK_NONE);
    head.len = out->len - start - sizeof head;
    memcpy(out->at + start, &head, sizeof head);
    *GW_PUSH(healing->events) =
        (struct gw_healed_event){ event->time_ns, healing->written_bytes + start, channel->index, event->cpu };
    if (out->len >= UNWRITTEN_BYTES_MAX)
        write_out(healing);
}

/* Which windows a loss has depends on the models, and this does not. */
static uint64_t key_of(const struct gw_gap *gap)
{
    return gap->rise ? gap->rise : gap->id;
}

void gw_healing_take(struct gw_healing *healing, const struct gw_spliced *spliced)
{
    healing->own.decoder = gw_trace_decoder(healing->trace);
    gw_kinds_update(&healing->own);
    for (size_t i = 0; i < spliced->event_count; i++)
        keep(healing, healing->trace->streams.at[spliced->stream->index]->opts.decl, &spliced->events[i]);
    /* Of missing packets, no counter has the events. */
    bool is_counted = true;
    for (size_t i = 0; i < spliced->gap_count; i++) {
        is_counted &= spliced->gaps[i].cause == GW_GAP_DISCARDED;
        gw_map_put(&healing->loss_of_key, key_of(&spliced->gaps[i]), (uint32_t)healing->losses.len);
    }
    *GW_PUSH(healing->losses) =
        (struct gw_healed_loss){ is_counted ? spliced->events_recovered : 0, spliced->result == GW_RECOVERY_WHOLE };
}

static int compare_events(const void *left, const void *right)
{
    const struct gw_healed_event *a = left, *b = right;
    return a->channel != b->channel   ? GW_ORDER(a->channel, b->channel)
           : a->cpu != b->cpu         ? GW_ORDER(a->cpu, b->cpu)
           : a->time_ns != b->time_ns ? GW_ORDER(a->time_ns, b->time_ns)
                                      : GW_ORDER(a->offset, b->offset);
}

int gw_healing_close(struct gw_healing *healing)
{
    write_out(healing);
    if (healing->events.len && !healing->err->text[0]) {
        qsort(healing->events.at, healing->events.len, sizeof *healing->events.at, compare_events);
        const int fd = open(healing->path, O_RDONLY | O_CLOEXEC);
        char *mapped = fd < 0 ? MAP_FAILED : mmap(NULL, (size_t)healing->written_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
        if (mapped == MAP_FAILED)
            gw_error_add(healing->err, "cannot read \"%s\" back: %s", healing->path, strerror(errno));
        else
            healing->mapped = mapped;
        if (fd >= 0)
            close(fd);
    }
    unlink(healing->path);
    return healing->err->text[0] ? -1 : 0;
}

struct gw_healed_loss gw_healing_of_gap(const struct gw_healing *healing, const struct gw_gap *gap)
{
    const uint32_t index = gw_map_get(&healing->loss_of_key, key_of(gap));
    return index == GW_NONE ? (struct gw_healed_loss){ 0 } : healing->losses.at[index];
}

struct gw_copied_event gw_healing_event(const struct gw_healing *healing, const struct gw_healed_event *event)
{
    struct gw_copied_event copied;
    memcpy(&copied, healing->mapped + event->offset, sizeof copied);
    copied.body = healing->mapped + event->offset + sizeof copied;
    return copied;
}

void gw_healing_fini(struct gw_healing *healing)
{
    for (size_t i = 0; i < healing->recorders.len; i++) {
        struct gw_healing_recorder *recorder = healing->recorders.at[i];
        for (size_t k = 0; k < recorder->conversions.len; k++) {
            free(recorder->conversions.at[k].sources.at);
            free(recorder->conversions.at[k].unknown.at);
        }
        free(recorder->conversions.at);
        gw_map_fini(&recorder->conversion_of_pair);
        gw_kinds_fini(&recorder->kinds);
        free(recorder);
    }
    if (healing->mapped)
        munmap(healing->mapped, (size_t)healing->written_bytes);
    gw_kinds_fini(&healing->own);
    gw_map_fini(&healing->loss_of_key);
    free(healing->recorders.at);
    free(healing->events.at);
    free(healing->losses.at);
    free(healing->body.at);
    free(healing->unwritten.at);
}
