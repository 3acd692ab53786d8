/* The metadata parser and the decoder, on layouts that the recordings do not have. */
#include "monitor/output/words.h"
#include "tests/support/check.h"
#include "transport/ctf/packet.h"

#include <inttypes.h>

#define TYPES "typealias integer { size = 8; } := u8; typealias integer { size = 16; } := unsigned short;\n"
#define TRACE(order) TYPES "trace { byte_order = " order "; };\n"
#define EVENT(fields) "event { name = e; fields := struct { " fields " }; };\n"
#define BYTES(text) text, sizeof(text) - 1
#define COMPACT                                                                                                   \
    "stream { event.header := struct { enum : integer { size = 5; } { compact = 0 ... 30, extended = 31 } id;"    \
    "variant <id> { struct { integer { size = 27; map = clock.c.value; } timestamp; } compact;"                   \
    "struct { integer { size = 32; } id; integer { size = 64; map = clock.c.value; } timestamp; } extended; } v;" \
    "} align(8); };"

static const struct layout {
    const char *name, *metadata, *data;
    size_t len;
    const char *events;
} layouts[] = {
    { "little-endian bit fields",
      TRACE("le") EVENT("integer { size = 3; signed = true; } a; integer { size = 13; } b;"), BYTES("\x0e\x01"),
      "0: a=-2 b=33;" },
    { "big-endian bit fields", TRACE("be") EVENT("integer { size = 3; signed = true; } a; integer { size = 13; } b;"),
      BYTES("\xc0\x21"), "0: a=-2 b=33;" },
    { "a word that spans nine bytes",
      TRACE("le") EVENT("integer { size = 4; } a; integer { size = 64; align = 1; } b; integer { size = 4; } c;"),
      BYTES("\x11\0\0\0\0\0\0\0\x38"), "0: a=1 b=9223372036854775809 c=3;" },
    { "a field's own byte order",
      TRACE("le") EVENT("integer { size = 16; byte_order = network; } a; unsigned short b;"), BYTES("\1\2\1\2"),
      "0: a=258 b=513;" },
    { "alignment after a string", TRACE("le") EVENT("string _s; integer { size = 32; align = 32; } n;"),
      BYTES("hi\0\xff\7\0\0\0four\0\xff\xff\xff\1\0\0\0"), "0: s=hi n=7;0: s=four n=1;" },
    { "sequences, also empty ones",
      TRACE("le") EVENT("u8 _n; unsigned short _a[_n]; integer { size = 8; encoding = UTF8; } t[n]; u8 z;"),
      BYTES("\2\0\0\0\0ok\5\0\6"), "0: n=2 a=[2] t=ok z=5;0: n=0 a=[0] t= z=6;" },
    { "a variant is skipped by its tag",
      TRACE("le") EVENT("enum : u8 { one, \"two\" = 5 ... 6 } k; variant <k> { u8 one; string _two; } v; u8 z;"),
      BYTES("\0\1\2\6abc\0\3"), "0: k=0 v= z=2;0: k=6 v= z=3;" },
    { "nested structures, and arrays of them",
      TRACE("le") "struct pair { u8 n; u8 a[n]; }; typedef struct pair pairs[2];" EVENT(
          "struct { u8 x, y; } p; pairs list; u8 z;"),
      BYTES("\1\2\1\xff\0\7"), "0: p.x=1 p.y=2 list=[2] z=7;" },
    { "a length in the context",
      TRACE("le") "stream { event.context := struct { u8 n; }; };" EVENT("u8 a[stream.event.context.n]; u8 z;"),
      BYTES("\2\0\0\7"), "0: n=2 a=[2] z=7;" },
    { "floating point",
      TRACE("be")
          EVENT("floating_point { exp_dig = 8; mant_dig = 24; } f; floating_point { exp_dig = 11; mant_dig = 53; } d;"),
      BYTES("\x3f\xc0\0\0\xc0\x04\0\0\0\0\0\0"), "0: f=1.5 d=-2.5;" },
    { "a short timestamp wraps, and an extended one resets the clock", TRACE("le") COMPACT EVENT("u8 a;"),
      BYTES("\xe0\xff\xff\xff\1\x20\0\0\0\2\x1f\0\0\0\0\0\0\0\0\1\0\0\0\3"),
      "134217727: a=1;134217729: a=2;4294967296: a=3;" },
    { "a clock has a frequency and an offset",
      TRACE("le") "clock { name = c; freq = 1000; offset_s = -1; offset = 3000; };" COMPACT EVENT("u8 a;"),
      BYTES("\xa0\0\0\0\1"), "2005000000: a=1;" },
    { "an event past the packet's end", TRACE("le") EVENT("u8 n; u8 a[n];"), BYTES("\1\0\xff\0"),
      "0: n=1 a=[1];an event runs past the end of its packet" },
    { "an id that is not declared", TRACE("le") COMPACT EVENT("u8 a;"), BYTES("\3\0\0\0\1"),
      "event id 3 is not in the metadata" },
    { "an event of no size", TRACE("le") EVENT(""), BYTES("\0"), "0:;an event has no size" },
};

struct bound {
    char names[8][16];
    enum gw_field_kind kinds[8];
    uint32_t count;
};

static void bind(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    struct bound *bound = ctx;
    binding->slot_count = bound->count = (uint32_t)GW_MIN(cls->field_count, GW_COUNT(bound->kinds));
    for (uint32_t i = 0; i < bound->count; i++) {
        binding->field_of_slot[i] = i;
        bound->kinds[i] = cls->fields[i].kind;
        strncpy(bound->names[i], cls->fields[i].name, sizeof bound->names[i] - 1);
    }
}

/* A byte at a time, since a relay can cut metadata anywhere. */
static int load(struct gw_decoder *decoder, const char *metadata, size_t len, struct bound *bound, struct gw_error *err)
{
    gw_decoder_init(decoder);
    for (size_t i = 0; i < len; i++)
        if (gw_decoder_feed(decoder, metadata + i, 1, err) < 0 ||
            gw_decoder_bind(decoder, &(struct gw_sink){ .ctx = bound, .bind = bind }, err) < 0)
            return -1;
    return gw_metadata_check_complete(&decoder->metadata, err);
}

static void test_layout(void **state)
{
    const struct layout *layout = *state;
    struct gw_decoder decoder;
    struct bound bound = { 0 };
    struct gw_error err = { 0 };
    load(&decoder, layout->metadata, strlen(layout->metadata), &bound, &err);
    assert_string_equal(err.text, "");
    struct gw_packet *packet = gw_packet_new(layout->len);
    memcpy(packet->data, layout->data, layout->len);
    assert_int_equal(gw_decoder_read_packet(&decoder, packet->data, packet->len, packet->len, &packet->info, &err),
                     GW_RUN_OK);

    struct gw_text events = { 0 };
    struct gw_cursor cursor = { 0 };
    struct gw_value slots[GW_REGISTERS_MAX] = { 0 };
    gw_cursor_open(&cursor, packet, &err);
    while (gw_cursor_header(&cursor) == GW_STEP_EVENT && gw_cursor_body(&cursor, slots)) {
        gw_text_printf(&events, "%" PRId64 ":", cursor.time_ns);
        for (uint32_t i = 0; i < bound.count; i++) {
            gw_text_printf(&events, " %s=%s", bound.names[i],
                           gw_words_datum(&(struct gw_datum){ "", bound.kinds[i], slots[i] }).text);
            if (bound.kinds[i] == GW_FIELD_ARRAY)
                gw_text_printf(&events, "[%" PRIu64 "]", slots[i].len);
        }
        gw_text_put(&events, ";");
    }
    gw_text_put(&events, err.text);
    assert_string_equal(gw_text_string(&events), layout->events);
    free(events.at);
    gw_cursor_fini(&cursor);
    gw_packet_unref(packet);
    gw_decoder_fini(&decoder);
}

#define NEST4(inner) "struct { struct { struct { struct { " inner " } a; } a; } a; } a;"
#define NEST16(inner) NEST4(NEST4(NEST4(NEST4(inner))))
#define WIDEN(from, to) "typealias struct { " from " a, b, c, d, e, f, g, h, i, j, k, l; } := " to ";"

static const struct mistake {
    const char *message, *metadata;
} mistakes[] = {
    { "it is empty", "" },
    { "it declares no trace", TYPES },
    { "it is cut short, or is not CTF, after line 2", TRACE("le") "event { name = " },
    { "this is CTF 2", "\x1e{\"type\": \"preamble\"}" },
    { "line 3: integer size is 0", TRACE("le") EVENT("integer { size = 0; } a;") },
    { "line 3: integer size is 65", TRACE("le") EVENT("integer { size = 65; } a;") },
    { "line 3: alignment 3 is not a power of two", TRACE("le") EVENT("integer { size = 8; align = 3; } a;") },
    { "line 3: type \"u9\" is not declared", TRACE("le") EVENT("u9 a;") },
    { "line 2: expected a byte order, found \"up\"", TRACE("up") },
    { "expected a number of at most 64 bits", TRACE("le") EVENT("u8 a[99999999999999999999];") },
    { "a type is larger than 2 GiB", TRACE("le") EVENT("u8 a[4000000000][4000000000];") },
    { "event \"e\": no integer field \"n\" comes before", TRACE("le") EVENT("u8 a[n]; u8 n;") },
    { "event \"e\": its stream 4 is not declared", TRACE("le") "event { name = e; stream_id = 4; };" },
    { "its id 2000000 is past the limit", TRACE("le") "event { name = e; id = 2000000; };" },
    { "a clock's frequency is 0", TRACE("le") "clock { freq = 0; };" },
    { "nested more than 48 deep", TRACE("le") EVENT(NEST16(NEST16(NEST16("u8 a;")))) },
    { "more than 16384 fields", TRACE("le") WIDEN("u8", "a") WIDEN("a", "b") WIDEN("b", "c") WIDEN("c", "d") },
};

static void test_mistake(void **state)
{
    const struct mistake *mistake = *state;
    struct gw_decoder decoder;
    struct gw_error err = { 0 };
    assert_int_equal(load(&decoder, mistake->metadata, strlen(mistake->metadata), &(struct bound){ 0 }, &err), -1);
    assert_contains(err.text, mistake->message);
    gw_decoder_fini(&decoder);
}

static void packets_can_end_anywhere_in_the_text(void **state)
{
    (void)state;
    const char *text = TRACE("le") "/* a; comment */ env { hostname = \"a;}\\\"b\"; };" EVENT("u8 a;");
    struct gw_text packets = { 0 };
    for (size_t at = 0; at < strlen(text); at += 7) {
        const size_t len = GW_MIN(7, strlen(text) - at);
        const uint32_t magic = 0x75d11d57, sizes[] = { (uint32_t)(8 * (37 + len)), 8 * 50 };
        char packet[50] = { 0 };
        memcpy(packet, &magic, sizeof magic);
        memcpy(packet + 24, sizes, sizeof sizes);
        strncat(packet + 37, text + at, len);
        gw_text_add(&packets, packet, sizeof packet);
    }
    struct gw_decoder decoder;
    struct bound bound = { 0 };
    assert_int_equal(load(&decoder, packets.at, packets.len, &bound, &(struct gw_error){ 0 }), 0);
    assert_string_equal(decoder.metadata.schema.info.hostname, "a;}\"b");
    assert_string_equal(bound.names[0], "a");
    gw_decoder_fini(&decoder);
    free(packets.at);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(packets_can_end_anywhere_in_the_text) };
    return RUN_ROWS(test_layout, layouts) + RUN_ROWS(test_mistake, mistakes) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
