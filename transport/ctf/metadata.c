#include "transport/ctf/metadata.h"

#include "transport/ctf/tsdl.h"
#include "transport/ctf/tsdl_lexer.h"

#include <stdlib.h>
#include <string.h>

#define PACKET_MAGIC 0x75d11d57u
#define HEADER_BYTES 37
#define CONTENT_SIZE_AT 24
#define PACKET_SIZE_AT 28
#define SCHEMES_AT 32
#define CTF2_RECORD_SEPARATOR '\x1e'

void gw_metadata_init(struct gw_metadata *metadata)
{
    *metadata = (struct gw_metadata){ .line = 1 };
    gw_schema_init(&metadata->schema);
    GW_RESERVE(metadata->raw, 1);
    GW_RESERVE(metadata->text, 1);
}

void gw_metadata_fini(struct gw_metadata *metadata)
{
    gw_schema_fini(&metadata->schema);
    free(metadata->raw.at);
    free(metadata->text.at);
}

static uint32_t load32(const char *at, bool swapped)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return swapped ? __builtin_bswap32(value) : value;
}

static bool is_packet(const char *at)
{
    return load32(at, false) == PACKET_MAGIC || load32(at, true) == PACKET_MAGIC;
}

static void add_text(struct gw_metadata *metadata, const char *text, size_t len)
{
    GW_RESERVE(metadata->text, metadata->text.len + len);
    memcpy(metadata->text.at + metadata->text.len, text, len);
    metadata->text.len += len;
}

/* Moves the text of every whole packet out of the raw bytes, and sets *used to how many of those are done with. */
static int unpack(struct gw_metadata *metadata, size_t *used, struct gw_error *err)
{
    for (;;) {
        const size_t padding = GW_MIN(metadata->skip_bytes, metadata->raw.len - *used);
        metadata->skip_bytes -= padding;
        *used += padding;
        const char *at = metadata->raw.at + *used;
        const size_t left = metadata->raw.len - *used;
        if (left < HEADER_BYTES)
            return 0;
        const bool swapped = load32(at, false) != PACKET_MAGIC;
        const size_t content = load32(at + CONTENT_SIZE_AT, swapped) / 8;
        const size_t size = load32(at + PACKET_SIZE_AT, swapped) / 8;
        if (!is_packet(at) || content < HEADER_BYTES || content > size)
            return GW_FAIL(err, "the packet at byte %zu has a damaged header", metadata->total_bytes - left);
        if (at[SCHEMES_AT] || at[SCHEMES_AT + 1])
            return GW_FAIL(err, "compressed or encrypted metadata is not supported");
        if (left < content)
            return 0;
        add_text(metadata, at + HEADER_BYTES, content - HEADER_BYTES);
        *used += content;
        metadata->skip_bytes = size - content;
    }
}

static int parse_whole_declarations(struct gw_metadata *metadata, struct gw_error *err)
{
    char *text = metadata->text.at;
    if (metadata->text.len && text[0] == CTF2_RECORD_SEPARATOR)
        return GW_FAIL(err, "this is CTF 2, and gapwatch reads CTF 1.8 only; record the session as CTF 1.8");
    const size_t len = gw_tsdl_complete_len(text, metadata->text.len);
    const int rc = gw_tsdl_parse(&metadata->schema, text, len, &metadata->line, err);
    metadata->text.len -= len;
    memmove(text, text + len, metadata->text.len);
    return rc;
}

int gw_metadata_feed(struct gw_metadata *metadata, const void *bytes, size_t len, struct gw_error *err)
{
    metadata->total_bytes += len;
    if (metadata->total_bytes > GW_METADATA_BYTES_MAX)
        return GW_FAIL(err, "it is larger than the limit of %u MiB", GW_METADATA_BYTES_MAX >> 20);
    GW_RESERVE(metadata->raw, metadata->raw.len + len);
    memcpy(metadata->raw.at + metadata->raw.len, bytes, len);
    metadata->raw.len += len;
    if (metadata->form == GW_METADATA_UNSEEN) {
        if (metadata->raw.len < sizeof(uint32_t))
            return 0;
        metadata->form = is_packet(metadata->raw.at) ? GW_METADATA_PACKETS : GW_METADATA_PLAIN;
    }

    size_t used = 0;
    int rc = 0;
    if (metadata->form == GW_METADATA_PACKETS) {
        rc = unpack(metadata, &used, err);
    } else {
        used = metadata->raw.len;
        add_text(metadata, metadata->raw.at, used);
    }
    metadata->raw.len -= used;
    memmove(metadata->raw.at, metadata->raw.at + used, metadata->raw.len);
    struct gw_error later = { 0 };
    return parse_whole_declarations(metadata, rc < 0 ? &later : err) < 0 ? -1 : rc;
}

int gw_metadata_check_complete(const struct gw_metadata *metadata, struct gw_error *err)
{
    struct gw_lexer rest;
    struct gw_error ignored = { 0 };
    gw_lexer_init(&rest, metadata->text.at, metadata->text.len, metadata->line, &ignored);
    if (!metadata->total_bytes)
        return GW_FAIL(err, "it is empty");
    if (metadata->raw.len || rest.kind != GW_TOKEN_END || rest.failed)
        return GW_FAIL(err, "it is cut short, or is not CTF, after line %u", metadata->line);
    if (!metadata->schema.has_trace)
        return GW_FAIL(err, "it declares no trace");
    return 0;
}
