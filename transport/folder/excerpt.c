#include "transport/folder/excerpt.h"

#include "core/file.h"
#include "transport/folder/append.h"

#include <stdlib.h>

#define SIGNATURE "/* CTF 1.8"

static void find_counter(const struct gw_channel *channel, struct gw_kept_packet *kept)
{
    const struct gw_op *block = channel->packet.op_count ? channel->packet.ops : NULL;
    for (size_t i = 0; block && block->kind == GW_OP_BLOCK && i < block->count; i++) {
        const struct gw_read *read = &block->reads[i];
        if (read->slot == GW_PACKET_DISCARDED && read->kind == GW_READ_WORD && read->size % 8 == 0) {
            kept->counter_at = (size_t)read->offset_bits / 8;
            kept->counter_bytes = (size_t)read->size / 8;
        }
    }
}

struct gw_kept_packet gw_packet_keep(struct gw_packet *packet, const struct gw_stream_status *stream,
                                     uint64_t *discarded)
{
    struct gw_kept_packet kept = {
        .packet = gw_packet_ref(packet),
        .path = packet->path ? gw_strdup(packet->path) : NULL,
        .file = gw_format("%.200s_%u", stream->channel, stream->cpu == GW_NONE ? stream->index : stream->cpu),
        .stream = stream->index,
        .discarded = packet->info.discarded ? packet->info.discarded : *discarded,
        .discarded_before = *discarded,
    };
    /* The name is the relay's to choose. */
    for (char *at = kept.file; *at; at++)
        *at = (char)(*at == '/' || (*at == '.' && at == kept.file) ? '_' : *at);
    find_counter(packet->info.channel, &kept);
    *discarded = kept.discarded;
    return kept;
}

void gw_kept_packet_fini(struct gw_kept_packet *kept)
{
    gw_packet_unref(kept->packet);
    free(kept->path);
    free(kept->file);
}

void gw_excerpt_metadata(const struct gw_trace *trace, struct gw_text *out)
{
    const struct gw_metadata *metadata = &gw_trace_decoder(trace)->metadata;
    const bool is_signed =
        metadata->accepted.len >= strlen(SIGNATURE) && memcmp(metadata->accepted.at, SIGNATURE, strlen(SIGNATURE)) == 0;
    out->len = 0;
    gw_text_put(out, metadata->schema.version == 1 && !is_signed ? SIGNATURE " */\n" : "");
    gw_text_add(out, metadata->accepted.at, metadata->accepted.len);
    gw_text_put(out, "\n");
}

static int write_packet(const char *folder, const struct gw_kept_packet *kept, uint64_t baseline, struct gw_error *err)
{
    const struct gw_packet *packet = kept->packet;
    const size_t len = (size_t)GW_MAX(packet->info.packet_bits / 8, packet->len);
    uint8_t *bytes = gw_alloc(len, 1); /* A relay does not send the padding. */
    char *path = gw_format("%s/%s", folder, kept->file);
    int rc = 0;
    if (!kept->path)
        memcpy(bytes, packet->data, packet->len);
    else if (gw_file_read(kept->path, packet->offset, bytes, packet->len, err) < 0)
        rc = GW_FAIL(err, "cannot read \"%s\"", kept->path);
    for (size_t i = 0; i < kept->counter_bytes; i++)
        bytes[kept->counter_at + i] = (uint8_t)((kept->discarded - baseline) >> 8 * i);
    rc = rc < 0 ? rc : gw_file_append(path, bytes, len, err);
    free(path);
    free(bytes);
    return rc;
}

int gw_excerpt_write(const char *folder, const struct gw_text *metadata, const struct gw_kept_packet *const *packets,
                     size_t count, struct gw_error *err)
{
    struct gw_map first_of_stream = { 0 };
    char *path = gw_format("%s/metadata", folder);
    int rc = gw_folder_make(folder, err) < 0 ? -1 : gw_file_append(path, metadata->at, metadata->len, err);
    for (size_t i = 0; rc == 0 && i < count; i++) {
        if (gw_map_get(&first_of_stream, packets[i]->stream) == GW_NONE)
            gw_map_put(&first_of_stream, packets[i]->stream, (uint32_t)i);
        rc = write_packet(folder, packets[i],
                          packets[gw_map_get(&first_of_stream, packets[i]->stream)]->discarded_before, err);
    }
    gw_map_fini(&first_of_stream);
    free(path);
    return rc;
}
