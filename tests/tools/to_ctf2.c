/* Prints LTTng's CTF 1.8 metadata as CTF 2, in the form that LTTng 2.15 writes:
 *
 *   to-ctf2 METADATA */
#include "core/file.h"
#include "transport/ctf/metadata.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The structures around a field, innermost first. */
struct around {
    const struct gw_type *type;
    const struct around *outer;
};

static struct gw_metadata metadata;
static bool in_header;

static json_t *field_class(const struct gw_type *type, const char *name, const struct around *around);

static const char *role_of(const char *name)
{
    static const char *const roles[][2] = {
        { "magic", "packet-magic-number" },
        { "stream_id", "data-stream-class-id" },
        { "stream_instance_id", "data-stream-id" },
        { "timestamp", "default-clock-timestamp" },
        { "timestamp_begin", "default-clock-timestamp" },
        { "timestamp_end", "packet-end-default-clock-timestamp" },
        { "content_size", "packet-content-length" },
        { "packet_size", "packet-total-length" },
        { "packet_seq_num", "packet-sequence-number" },
        { "events_discarded", "discarded-event-record-counter-snapshot" },
        { "id", "event-record-class-id" },
    };
    for (size_t i = 0; in_header && i < GW_COUNT(roles); i++)
        if (strcmp(name, roles[i][0]) == 0)
            return roles[i][1];
    return NULL;
}

static json_t *ranges_of(const struct gw_type *tag, const char *name)
{
    json_t *ranges = json_array();
    for (const struct gw_label *label = tag->labels; label < tag->labels + tag->label_count; label++)
        if (strcmp(gw_plain_name(label->name), gw_plain_name(name)) == 0)
            json_array_append_new(ranges, json_pack("[II]", (json_int_t)label->low, (json_int_t)label->high));
    return ranges;
}

static json_t *number(const struct gw_type *type, const char *name)
{
    const bool is_big = type->order == GW_ORDER_NATIVE ? metadata.schema.big_endian : type->order == GW_ORDER_BIG;
    json_t *mappings = type->label_count ? json_object() : NULL;
    for (size_t i = 0; i < type->label_count; i++)
        json_object_set_new(mappings, type->labels[i].name, ranges_of(type, type->labels[i].name));
    return json_pack("{ss sI ss si si so* so*}", "type",
                     type->kind == GW_TYPE_REAL ? "fixed-length-floating-point-number"
                     : type->is_signed          ? "fixed-length-signed-integer"
                                                : "fixed-length-unsigned-integer",
                     "length", (json_int_t)type->bits, "byte-order", is_big ? "big-endian" : "little-endian",
                     "alignment", (int)type->align_bits, "preferred-display-base", type->base ? type->base : 10,
                     "mappings", mappings, "roles", role_of(name) ? json_pack("[s]", role_of(name)) : NULL);
}

static json_t *location(const char *reference, const struct around *around, const struct gw_type **target)
{
    json_t *path = json_array();
    for (; around; around = around->outer, json_array_append_new(path, json_null())) {
        for (size_t i = 0; i < around->type->member_count; i++) {
            const struct gw_member *member = &around->type->members[i];
            if (strcmp(member->name, reference) != 0 && strcmp(gw_plain_name(member->name), reference) != 0)
                continue;
            *target = member->type;
            json_array_append_new(path, json_string(gw_plain_name(member->name)));
            return json_pack("{so}", "path", path);
        }
    }
    fprintf(stderr, "cannot translate the reference \"%s\"\n", reference);
    exit(2);
}

static json_t *array(const struct gw_type *type, const struct around *around)
{
    const struct gw_type *length;
    const bool is_text = gw_type_is_text(type);
    return json_pack(
        "{ss+ so* so}", "type", type->reference ? "dynamic" : "static", is_text ? "-length-string" : "-length-array",
        "element-field-class", is_text ? NULL : field_class(type->element, "", around),
        type->reference ? "length-field-location" : "length",
        type->reference ? location(type->reference, around, &length) : json_integer((json_int_t)type->length));
}

static json_t *compound(const struct gw_type *type, const struct around *around)
{
    const struct gw_type *tag = NULL;
    const struct around inner = { type, around };
    json_t *selector = type->kind == GW_TYPE_VARIANT ? location(type->reference, around, &tag) : NULL;
    json_t *members = json_array();
    for (size_t i = 0; i < type->member_count; i++) {
        const char *name = gw_plain_name(type->members[i].name);
        json_array_append_new(members, json_pack("{ss so so*}", "name", name, "field-class",
                                                 field_class(type->members[i].type, name, tag ? around : &inner),
                                                 "selector-field-ranges", tag ? ranges_of(tag, name) : NULL));
    }
    if (tag)
        return json_pack("{ss so so}", "type", "variant", "selector-field-location", selector, "options", members);
    return json_pack("{ss si so}", "type", "structure", "minimum-alignment", (int)type->align_bits, "member-classes",
                     members);
}

static json_t *field_class(const struct gw_type *type, const char *name, const struct around *around)
{
    if (type->kind == GW_TYPE_STRING)
        return json_pack("{ss}", "type", "null-terminated-string");
    if (type->kind == GW_TYPE_ARRAY)
        return array(type, around);
    return type->kind <= GW_TYPE_REAL ? number(type, name) : compound(type, around);
}

static json_t *scope(const struct gw_type *type, bool is_header)
{
    in_header = is_header;
    return type ? field_class(type, "", NULL) : NULL;
}

static void print(json_t *fragment)
{
    putchar(GW_CTF2_SEPARATOR);
    if (json_dumpf(fragment, stdout, JSON_INDENT(2) | JSON_SORT_KEYS) < 0)
        exit(2);
    json_decref(fragment);
}

static json_t *uuid_bytes(const char *text)
{
    json_t *bytes = text ? json_array() : NULL;
    for (const char *at = text; at && at[0] && at[1]; at += 2 + (at[2] == '-'))
        json_array_append_new(bytes, json_integer(strtol((char[]){ at[0], at[1], 0 }, NULL, 16)));
    return bytes;
}

static json_t *version(int part)
{
    return part < 0 ? NULL : json_integer(part);
}

static void print_schema(const struct gw_schema *schema)
{
    const struct gw_trace_info *info = &schema->info;
    const struct gw_clock *clock = schema->clocks.at;
    print(json_pack("{ss si so*}", "type", "preamble", "version", 2, "uuid", uuid_bytes(info->uuid)));
    print(json_pack("{ss so* s{ss* ss* ss* ss* ss* ss* so* so* so*}}", "type", "trace-class",
                    "packet-header-field-class", scope(schema->packet_header, true), "environment", "hostname",
                    info->hostname, "trace_name", info->session, "trace_creation_datetime", info->created, "domain",
                    info->domain, "kernel_release", info->kernel_release, "tracer_name", info->tracer_name,
                    "tracer_major", version(info->tracer_major), "tracer_minor", version(info->tracer_minor),
                    "tracer_patchlevel", version(info->tracer_patch)));
    print(json_pack("{ss ss sI ss s{sI sI}}", "type", "clock-class", "id", clock->name, "frequency",
                    (json_int_t)clock->frequency, "origin", "unix-epoch", "offset-from-origin", "seconds",
                    (json_int_t)clock->offset_s + clock->offset_cycles / (json_int_t)clock->frequency, "cycles",
                    (json_int_t)clock->offset_cycles % (json_int_t)clock->frequency));
    for (const struct gw_stream_decl *at = schema->streams.at; at < schema->streams.at + schema->streams.len; at++)
        print(json_pack("{ss sI ss so* so* so*}", "type", "data-stream-class", "id", (json_int_t)at->id,
                        "default-clock-class-id", clock->name, "packet-context-field-class",
                        scope(at->packet_context, true), "event-record-header-field-class",
                        scope(at->event_header, true), "event-record-common-context-field-class",
                        scope(at->event_context, false)));
    for (const struct gw_event_decl *at = schema->events.at; at < schema->events.at + schema->events.len; at++)
        print(json_pack("{ss sI sI ss so* so*}", "type", "event-record-class", "id", (json_int_t)at->id,
                        "data-stream-class-id", (json_int_t)at->stream_id, "name", at->name,
                        "specific-context-field-class", scope(at->context, false), "payload-field-class",
                        scope(at->fields, false)));
}

int main(int argc, char **argv)
{
    struct gw_error err = { 0 };
    size_t len = 0;
    char *bytes = argc == 2 ? gw_file_load(argv[1], GW_METADATA_BYTES_MAX, &len, &err) : NULL;
    gw_metadata_init(&metadata);
    const bool is_read = bytes && gw_metadata_feed(&metadata, bytes, len, &err) == 0 && metadata.schema.clocks.len;
    if (is_read)
        print_schema(&metadata.schema);
    else
        fprintf(stderr, "usage: to-ctf2 METADATA, with a clock. %s\n", err.text);
    gw_metadata_fini(&metadata);
    free(bytes);
    return is_read ? 0 : 2;
}
