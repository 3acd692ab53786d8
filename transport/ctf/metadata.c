#include "transport/ctf/metadata.h"

#include "transport/ctf/ctf2.h"
#include "transport/ctf/tsdl.h"

#include <stdlib.h>
#include <string.h>

#define PACKET_MAGIC 0x75d11d57u
#define MAGIC_BYTES 4
#define HEADER_BYTES 37
#define CONTENT_SIZE_AT 24
#define PACKET_SIZE_AT 28
#define SCHEMES_AT 32
#define MAJOR_AT 35
#define HEADER_SIZE_AT 40 /* In the longer header of CTF 2. */
#define FAULTS_MAX 64

void gw_metadata_init(struct gw_metadata *metadata)
{
    *metadata = (struct gw_metadata){ 0 };
    gw_schema_init(&metadata->schema);
}

void gw_metadata_fini(struct gw_metadata *metadata)
{
    gw_schema_fini(&metadata->schema);
    gw_map_fini(&metadata->seen);
    free(metadata->text.at);
    free(metadata->accepted.at);
}

void gw_metadata_restart(struct gw_metadata *metadata)
{
    metadata->pass = (struct gw_metadata_pass){ 0 };
    metadata->text.len = 0;
    metadata->faults = 0;
    if (!metadata->seen.len)
        metadata->schema.version = 0;
}

GW_PRINTF(2, 3) static void refuse(struct gw_metadata *metadata, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    metadata->refusal.text[0] = '\0';
    gw_error_vadd(&metadata->refusal, format, args);
    va_end(args);
    metadata->pass.is_refused = true;
}

static void parse(struct gw_metadata *metadata, struct gw_error *fault)
{
    struct gw_schema *schema = &metadata->schema;
    const uint64_t hash = gw_hash_bytes(metadata->text.at, metadata->text.len);
    if (gw_map_get(&metadata->seen, hash) != GW_NONE)
        return;
    metadata->new_bytes += metadata->text.len;
    if (metadata->new_bytes > GW_METADATA_BYTES_MAX) {
        refuse(metadata, GW_METADATA_TOO_LARGE);
        return;
    }
    metadata->new_values += metadata->pass.splitter.values;
    if (metadata->new_values > GW_METADATA_VALUES_MAX) {
        refuse(metadata, "it has more than %u JSON values", GW_METADATA_VALUES_MAX);
        return;
    }
    if (metadata->seen.len == GW_DECLARATIONS_MAX) {
        refuse(metadata, "it has more than %u declarations", GW_DECLARATIONS_MAX);
        return;
    }
    struct gw_error cause;
    cause.text[0] = '\0';
    if ((schema->version == 2 ? gw_ctf2_parse : gw_tsdl_parse)(schema, metadata->text.at, metadata->text.len,
                                                               metadata->pass.lines + 1, &cause) == 0) {
        gw_map_put(&metadata->seen, hash, 0);
        gw_text_add(&metadata->accepted, metadata->text.at, metadata->text.len);
    } else if (!schema->events.len || ++metadata->faults >= FAULTS_MAX) {
        refuse(metadata, "%s", cause.text);
    } else if (!fault->text[0]) {
        *fault = cause;
    }
}

static void take_text(struct gw_metadata *metadata, const char *text, size_t len, struct gw_error *fault)
{
    struct gw_metadata_pass *pass = &metadata->pass;
    if (len && !metadata->schema.version)
        metadata->schema.version = text[0] == GW_CTF2_SEPARATOR ? 2 : 1;
    while (len && !pass->is_refused) {
        const size_t used = (metadata->schema.version == 2 ? gw_split_json : gw_split_tsdl)(&pass->splitter, text, len);
        if (metadata->text.len + used > GW_DECLARATION_BYTES_MAX || pass->splitter.values > GW_FRAGMENT_VALUES_MAX) {
            refuse(metadata, "line %u: a declaration has more than %u MiB, or more than %u JSON values",
                   pass->lines + 1, GW_DECLARATION_BYTES_MAX >> 20, GW_FRAGMENT_VALUES_MAX);
            return;
        }
        GW_RESERVE(metadata->text, metadata->text.len + used);
        memcpy(metadata->text.at + metadata->text.len, text, used);
        metadata->text.len += used;
        text += used;
        len -= used;
        if (pass->splitter.is_whole) {
            parse(metadata, fault);
            pass->lines += pass->splitter.lines;
            pass->splitter = (struct gw_splitter){ 0 };
            metadata->text.len = 0;
        }
    }
}

static uint32_t load32(const char *header, size_t at)
{
    uint32_t magic, value;
    memcpy(&magic, header, sizeof magic);
    memcpy(&value, header + at, sizeof value);
    return magic == PACKET_MAGIC ? value : __builtin_bswap32(value);
}

/* How long the header is, as far as the bytes so far tell. */
static size_t header_goal(const struct gw_metadata_pass *pass)
{
    if (pass->form == GW_METADATA_UNSEEN)
        return MAGIC_BYTES;
    const bool may_be_long = pass->header_len >= HEADER_BYTES && pass->header[MAJOR_AT] == 2 &&
                             load32(pass->header, CONTENT_SIZE_AT) / 8 >= sizeof pass->header;
    return may_be_long ? sizeof pass->header : HEADER_BYTES;
}

static void take_header(struct gw_metadata *metadata, struct gw_error *fault)
{
    struct gw_metadata_pass *pass = &metadata->pass;
    const bool has_magic = load32(pass->header, 0) == PACKET_MAGIC;
    const size_t len = pass->header_len;
    if (pass->form == GW_METADATA_UNSEEN && has_magic) {
        pass->form = GW_METADATA_PACKETS;
        return;
    }
    pass->header_len = 0;
    if (pass->form == GW_METADATA_UNSEEN) {
        pass->form = GW_METADATA_PLAIN;
        take_text(metadata, pass->header, len, fault);
        return;
    }
    const size_t content = load32(pass->header, CONTENT_SIZE_AT) / 8, size = load32(pass->header, PACKET_SIZE_AT) / 8;
    if (!has_magic || content < len || content > size) {
        refuse(metadata, "the packet at byte %zu has a damaged header", pass->bytes - len);
    } else if (pass->header[SCHEMES_AT] || pass->header[SCHEMES_AT + 1]) {
        refuse(metadata, "compressed or encrypted metadata is not supported");
    } else {
        pass->text_left = content - len;
        pass->padding_left = size - content;
        if (len > HEADER_BYTES && load32(pass->header, HEADER_SIZE_AT) != 8 * len)
            take_text(metadata, pass->header + HEADER_BYTES, len - HEADER_BYTES, fault);
    }
}

/* Takes some of the bytes, and returns how many. */
static size_t take(struct gw_metadata *metadata, const char *bytes, size_t len, struct gw_error *fault)
{
    struct gw_metadata_pass *pass = &metadata->pass;
    if (pass->form == GW_METADATA_PLAIN) {
        take_text(metadata, bytes, len, fault);
    } else if (pass->text_left) {
        len = GW_MIN(len, pass->text_left);
        pass->text_left -= len;
        take_text(metadata, bytes, len, fault);
    } else if (pass->padding_left) {
        len = GW_MIN(len, pass->padding_left);
        pass->padding_left -= len;
    } else {
        len = GW_MIN(len, header_goal(pass) - pass->header_len);
        memcpy(pass->header + pass->header_len, bytes, len);
        pass->header_len += len;
    }
    pass->bytes += len;
    if (pass->header_len == header_goal(pass))
        take_header(metadata, fault);
    return len;
}

int gw_metadata_feed(struct gw_metadata *metadata, const void *bytes, size_t len, struct gw_error *err)
{
    struct gw_error fault;
    fault.text[0] = '\0';
    metadata->total_bytes += len;
    for (size_t at = 0; at < len && !metadata->pass.is_refused;)
        at += take(metadata, (const char *)bytes + at, len - at, &fault);
    if (fault.text[0] || metadata->pass.is_refused)
        return GW_FAIL(err, "%s", fault.text[0] ? fault.text : metadata->refusal.text);
    return 0;
}

int gw_metadata_check_complete(const struct gw_metadata *metadata, struct gw_error *err)
{
    const struct gw_metadata_pass *pass = &metadata->pass;
    if (!metadata->total_bytes)
        return GW_FAIL(err, "it is empty");
    if (pass->header_len || pass->text_left || pass->splitter.has_content)
        return GW_FAIL(err, "it is cut short, or is not CTF, after line %u", pass->lines + 1);
    if (!metadata->schema.has_trace)
        return GW_FAIL(err, "it declares no trace");
    return 0;
}
