/* The metadata parser and the decoder, on layouts that the recordings do not have. */
#include "core/file.h"
#include "monitor/format/words.h"
#include "tests/support/check.h"
#include "tests/support/simulator.h"
#include "transport/copy/copy.h"
#include "transport/ctf/batch.h"
#include "transport/ctf/kept.h"
#include "transport/folder/append.h"

#include <inttypes.h>
#include <stdio.h>

#define TYPES "typealias integer { size = 8; } := u8; typealias integer { size = 16; } := unsigned short;\n"
#define TRACE(order) TYPES "trace { byte_order = " order "; };\n"
#define EVENT(fields) "event { name = e; fields := struct { " fields " }; };\n"
#define BYTES(text) text, sizeof(text) - 1
#define COMPACT                                                                                                   \
    "stream { event.header := struct { enum : integer { size = 5; } { compact = 0 ... 30, extended = 31 } id;"    \
    "variant <id> { struct { integer { size = 27; map = clock.c.value; } timestamp; } compact;"                   \
    "struct { integer { size = 32; } id; integer { size = 64; map = clock.c.value; } timestamp; } extended; } v;" \
    "} align(8); };"

/* CTF 2, with ' for ". */
#define FRAGMENT(type, rest) "\x1e{'type':'" type "'," rest "}\n"
#define PREAMBLE FRAGMENT("preamble", "'version':2")
#define ALIAS(name, cls) FRAGMENT("field-class-alias", "'name':'" name "','field-class':" cls)
#define CLASS(type, rest) "{'type':'" type "'," rest "}"
#define UINT(bits, rest) CLASS("fixed-length-unsigned-integer", "'byte-order':'little-endian','length':" #bits rest)
#define ROLE(bits, role) UINT(bits, ",'roles':['" role "']")
#define MEMBER(name, cls) "{'name':'" name "','field-class':" cls "},"
#define STRUCT(members) CLASS("structure", "'member-classes':[" members "]")
#define BLOB(location) CLASS("dynamic-length-blob", "'length-field-location':" location)
#define OPTION(ranges, cls) "{'selector-field-ranges':" ranges ",'field-class':" cls "},"
#define VARIANT(tag, options) CLASS("variant", "'selector-field-location':{'path':['" tag "']},'options':[" options "]")
#define STREAM2(rest) PREAMBLE ALIAS("u8", UINT(8, ",'alignment':8")) FRAGMENT("data-stream-class", "'id':0" rest)
#define EVENT2(members) FRAGMENT("event-record-class", "'name':'e','payload-field-class':" STRUCT(members))
#define CTF2(members) STREAM2("") EVENT2(members)
#define U8(name) MEMBER(name, "'u8'")
#define CLOCKS                                            \
    FRAGMENT("clock-class", "'id':'other','frequency':1") \
    FRAGMENT("clock-class", "'id':'c','frequency':1000,'offset-from-origin':{'seconds':2,'cycles':1}")
#define TIME(name, bits) MEMBER(name, ROLE(bits, "default-clock-timestamp"))
#define CONTEXT \
    "'packet-context-field-class':" STRUCT(MEMBER("packet_size", ROLE(8, "packet-content-length")) TIME("t", 16))
#define HEADER \
    "'event-record-header-field-class':" STRUCT(TIME("id", 8) MEMBER("timestamp", ROLE(8, "event-record-class-id")))
#define MISNAMED_STREAM FRAGMENT("data-stream-class", "'default-clock-class-id':'c'," CONTEXT "," HEADER)

static const struct layout {
    const char *name, *metadata, *data;
    size_t len;
    const char *events;
    const char *copied; /* What babeltrace2 prints of a copy, in short. NULL if the trace is refused. */
} layouts[] = {
    { "little-endian bit fields",
      TRACE("le") EVENT("integer { size = 3; signed = true; } a; integer { size = 13; } b;"), BYTES("\x0e\x01"),
      "0: a=-2 b=33;", "{a=-2,b=33}" },
    { "big-endian bit fields", TRACE("be") EVENT("integer { size = 3; signed = true; } a; integer { size = 13; } b;"),
      BYTES("\xc0\x21"), "0: a=-2 b=33;", "{a=-2,b=33}" },
    { "a word that spans nine bytes",
      TRACE("le") EVENT("integer { size = 4; } a; integer { size = 64; align = 1; } b; integer { size = 4; } c;"),
      BYTES("\x11\0\0\0\0\0\0\0\x38"), "0: a=1 b=9223372036854775809 c=3;", "{a=1,b=9223372036854775809,c=3}" },
    { "a field's own byte order",
      TRACE("le") EVENT("integer { size = 16; byte_order = network; } a; unsigned short b;"), BYTES("\1\2\1\2"),
      "0: a=258 b=513;", "{a=258,b=513}" },
    { "alignment after a string", TRACE("le") EVENT("string _s; integer { size = 32; align = 32; } n;"),
      BYTES("hi\0\xff\7\0\0\0four\0\xff\xff\xff\1\0\0\0"), "0: s=hi n=7;0: s=four n=1;", "{s='hi',n=7}{s='four',n=1}" },
    { "sequences, also empty ones",
      TRACE("le") EVENT("u8 _n; unsigned short _a[_n]; integer { size = 8; encoding = UTF8; } t[n]; u8 z;"),
      BYTES("\2\0\0\0\0ok\5\0\6"), "0: n=2 a=[2] t=ok z=5;0: n=0 a=[0] t= z=6;",
      "{n=2,a=[0,0],t='ok',z=5}{n=0,a=[],t='',z=6}" },
    { "a variant is skipped by its tag",
      TRACE("le") EVENT("enum : u8 { one, \"two\" = 5 ... 6 } k; variant <k> { u8 one; string _two; } v; u8 z;"),
      BYTES("\0\1\2\6abc\0\3"), "0: k=0 v= z=2;0: k=6 v= z=3;",
      "{k=('one':0),v={tag=('option_0':0),value={1}},z=2}{k=('two':6),v={tag=('option_1':1),value={'abc'}},z=3}" },
    { "nested structures, and arrays of them",
      TRACE("le") "struct pair { u8 n; u8 a[n]; }; typedef struct pair pairs[2];" EVENT(
          "struct { u8 x, y; } p; pairs list; u8 z;"),
      BYTES("\1\2\1\xff\0\7"), "0: p.x=1 p.y=2 list=[2] z=7;", "{p={x=1,y=2},list=[{n=1,a=[255]},{n=0,a=[]}],z=7}" },
    { "a length in the context",
      TRACE("le") "stream { event.context := struct { u8 n; }; };" EVENT("u8 a[stream.event.context.n]; u8 z;"),
      BYTES("\2\0\0\7"), "0: n=2 a=[2] z=7;", "{n=2},{a={length=2,items=[0,0]},z=7}" },
    { "floating point",
      TRACE("be")
          EVENT("floating_point { exp_dig = 8; mant_dig = 24; } f; floating_point { exp_dig = 11; mant_dig = 53; } d;"),
      BYTES("\x3f\xc0\0\0\xc0\x04\0\0\0\0\0\0"), "0: f=1.5 d=-2.5;", "{f=1.5,d=-2.5}" },
    { "a short timestamp wraps, and an extended one resets the clock", TRACE("le") COMPACT EVENT("u8 a;"),
      BYTES("\xe0\xff\xff\xff\1\x20\0\0\0\2\x1f\0\0\0\0\0\0\0\0\1\0\0\0\3"),
      "134217727: a=1;134217729: a=2;4294967296: a=3;", "{a=1}{a=2}{a=3}" },
    { "a clock has a frequency and an offset",
      TRACE("le") "clock { name = c; freq = 1000; offset_s = -1; offset = 3000; };" COMPACT EVENT("u8 a;"),
      BYTES("\xa0\0\0\0\1"), "2005000000: a=1;", "{a=1}" },
    { "an event past the packet's end", TRACE("le") EVENT("u8 n; u8 a[n];"), BYTES("\1\0\xff\0"),
      "0: n=1 a=[1];an event runs past the end of its packet" },
    { "an id that is not declared", TRACE("le") COMPACT EVENT("u8 a;"), BYTES("\3\0\0\0\1"),
      "event id 3 is not in the metadata" },
    { "two uses of one type keep their lengths apart",
      TRACE("le") "struct count { u8 n; };" EVENT("struct count p, q; u8 a[p.n];"), BYTES("\1\2\0"),
      "0: p.n=1 q.n=2 a=[1];", "{p={n=1},q={n=2},a={length=1,items=[0]}}" },
    { "CTF 2: names keep their underscores and dots", CTF2(U8("_n") U8("a.b") MEMBER("c", BLOB("{'path':['a.b']}"))),
      BYTES("\1\2xy"), "0: _n=1 a.b=2 c=[2];", "{_n=1,a_2eb=2,c=[120,121]}" },
    { "CTF 2: integers of variable length",
      CTF2(MEMBER("u", "{'type':'variable-length-unsigned-integer'}")
               MEMBER("s", "{'type':'variable-length-signed-integer'}")
                   MEMBER("n", "{'type':'variable-length-unsigned-integer'}") MEMBER("b", BLOB("{'path':['n']}"))),
      BYTES("\xe5\x8e\x26\xc0\xbb\x78\x81\0x"), "0: u=624485 s=-123456 n=1 b=[1];",
      "{u=624485,s=-123456,n=1,b=[120]}" },
    { "CTF 2: bits in reverse, and a number too wide to read",
      CTF2(MEMBER("r", UINT(8, ",'bit-order':'last-to-first'")) MEMBER("w", UINT(72, "")) U8("z")),
      BYTES("\003123456789\7"), "0: r=192 w= z=7;", "{r=192,w={bytes=[49,50,51,52,53,54,55,56,57]},z=7}" },
    { "CTF 2: strings of every kind",
      CTF2(MEMBER("a", "{'type':'null-terminated-string'}") MEMBER("b", CLASS("static-length-string", "'length':3"))
               U8("n") MEMBER("c", CLASS("dynamic-length-string",
                                         "'length-field-location':{'origin':'event-record-payload','path':['n']}"))
                   MEMBER("w", CLASS("null-terminated-string", "'encoding':'utf-16le'")) U8("z")),
      BYTES("hi\0ok\0\2nox\0\0y\0\0\7"), "0: a=hi b=ok n=2 c=no w= z=7;",
      "{a='hi',b='ok',n=2,c='no',w='x\u7900',z=7}" },
    { "CTF 2: an optional field, by a boolean or by ranges",
      CTF2(
          MEMBER("on", CLASS("fixed-length-boolean", "'byte-order':'big-endian','length':8"))
              MEMBER("a", CLASS("optional", "'selector-field-location':{'path':['on']},'field-class':'u8'")) MEMBER(
                  "b",
                  CLASS("optional",
                        "'selector-field-location':{'path':['on']},'selector-field-ranges':[[2,3]],'field-class':'u8'"))
                  U8("z")),
      BYTES("\0\7\1x\6\2xy\5"), "0: on=0 a= b= z=7;0: on=1 a= b= z=6;0: on=2 a= b= z=5;",
      "{on=0,a={tag=('option_1':1),value={{}}},b={tag=('option_1':1),value={{}}},z=7}{on=1,a={tag=('option_0':0),value="
      "{120}},b={tag=('option_1':1),value={{}}},z=6}{on=2,a={tag=('option_0':0),value={120}},b={tag=('option_0':0),"
      "value={121}},z=5}" },
    { "CTF 2: ranges past 2^63",
      CTF2(MEMBER("k", UINT(64, ",'mappings':{'18446744073709551615':[[9223372036854775808,18446744073709551615]]}"))
               MEMBER("v", VARIANT("k", OPTION("[[9223372036854775808,18446744073709551615]]", "'u8'"))) U8("z")),
      BYTES("\0\0\0\0\0\0\0\x80x\7"), "0: k=9223372036854775808 v= z=7;",
      "{k=('18446744073709551615':9223372036854775808),v={tag=('option_0':0),value={120}},z=7}" },
    { "CTF 2: a length in whichever option was chosen",
      CTF2(U8("k")
               MEMBER("v", VARIANT("k", OPTION("[[0,0]]", STRUCT(U8("n"))) OPTION("[[1,1]]", STRUCT(U8("x") U8("n")))))
                   MEMBER("b", BLOB("{'path':['v','n']}"))),
      BYTES("\0\1a\1x\2ab"), "0: k=0 v= b=[1];0: k=1 v= b=[2];",
      "{k=0,v={tag=('option_0':0),value={{n=1}}},b={length=1,items=[97]}}{k=1,v={tag=('option_1':1),value={{x=120,n=2}}"
      "},b={length=2,items=[97,98]}}" },
    { "CTF 2: a length in the current item, and in a parent",
      CTF2(U8("m") MEMBER("a", CLASS("static-length-array",
                                     "'length':2,'element-field-class':" STRUCT(
                                         U8("n") MEMBER("b", BLOB("{'origin':'event-record-payload','path':['a','n']}"))
                                             MEMBER("c", BLOB("{'path':[null,'m']}"))))) U8("z")),
      BYTES("\1\2bbc\0c\7"), "0: m=1 a=[2] z=7;",
      "{m=1,a=[{n=2,b=[98,98],c={length=1,items=[99]}},{n=0,b=[],c={length=1,items=[99]}}],z=7}" },
    { "CTF 2: an array's alignment is not its items'",
      CTF2(U8("n") MEMBER(
          "a", CLASS("dynamic-length-array",
                     "'minimum-alignment':32,'length-field-location':{'path':['n']},'element-field-class':'u8'"))
               U8("z")),
      BYTES("\2...ab\7"), "0: n=2 a=[2] z=7;", "{n=2,a=[97,98],z=7}" },
    { "CTF 2: headers go by roles, and not by names", PREAMBLE CLOCKS MISNAMED_STREAM EVENT2(MEMBER("a", UINT(8, ""))),
      BYTES("\x30\0\1\5\0\7padding"), "2262000000: a=7;", "{a=7}" },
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

/* Turns what the macros of CTF 2 give into JSON. */
static struct gw_text expand(const char *metadata)
{
    struct gw_text text = { 0 };
    for (const char *at = metadata; *at; at++)
        if (strncmp(at, ",]", 2) != 0)
            gw_text_add(&text, *at == '\'' ? "\"" : at, 1);
    return text;
}

static int load_text(struct gw_decoder *decoder, const char *metadata, struct bound *bound, struct gw_error *err)
{
    const struct gw_text text = expand(metadata);
    const int rc = load(decoder, text.at, text.len, bound, err);
    free(text.at);
    return rc;
}

static void test_layout(void **state)
{
    const struct layout *layout = *state;
    struct gw_decoder decoder;
    struct bound bound = { 0 };
    struct gw_error err = { 0 };
    load_text(&decoder, layout->metadata, &bound, &err);
    assert_string_equal(err.text, "");
    struct gw_packet *packet = gw_packet_new(layout->len);
    memcpy(packet->data, layout->data, layout->len);
    assert_int_equal(gw_decoder_read_packet(&decoder, packet->data, packet->len, packet->len, &packet->info, &err),
                     GW_DECODE_OK);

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

static void write_file(const char *folder, const char *name, const char *bytes, size_t len)
{
    char *path = gw_format("%s/%s", folder, name);
    assert_int_equal(gw_file_append(path, bytes, len, &(struct gw_error){ 0 }), 0);
    free(path);
}

static void babeltrace_reads_a_copy_of_the_layout(void **state)
{
    const struct layout *layout = *state;
    char original[] = "/tmp/gapwatch-ctf-XXXXXX", copy[] = "/tmp/gapwatch-ctf-XXXXXX", printed[512] = "";
    assert_true(mkdtemp(original) && mkdtemp(copy));
    const struct gw_text metadata = expand(layout->metadata);
    write_file(original, "metadata", metadata.at, metadata.len);
    write_file(original, "stream", layout->data, layout->len);
    struct gw_finder finder = { 0 };
    struct gw_error err = { 0 };
    assert_int_equal(gw_finder_search(&finder, original, &err), 0);
    const int rc = gw_copy_write(&(struct gw_copy_opts){ finder.traces.at, copy }, &(struct gw_copy_totals){ 0 }, &err);
    char *command = gw_format("babeltrace2 %s 2>&1 | sed -E 's/^.* e: | |gapwatch_|container = |\\[[0-9]+] =//g' | "
                              "tr -d '\\n' | tr '\"' \\'",
                              copy);
    FILE *output = popen(command, "r"); /* NOLINT(cert-env33-c) */
    printed[fread(printed, 1, sizeof printed - 1, output)] = '\0';
    pclose(output);
    gw_folder_remove(original);
    gw_folder_remove(copy);
    gw_finder_fini(&finder);
    free(command);
    free(metadata.at);
    assert_int_equal(rc, layout->copied ? 0 : -1);
    if (layout->copied)
        assert_string_equal(printed, layout->copied);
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
    { "the fragment at line 1: this is CTF 3", FRAGMENT("preamble", "'version':3") },
    { "it needs the extensions of \"x.org\"", FRAGMENT("preamble", "'version':2,'extensions':{'x.org':{'y':1}}") },
    { "the first fragment must be a preamble", FRAGMENT("trace-class", "'uid':'a'") },
    { "the fragment at line 2: it is not JSON", PREAMBLE "\x1e{'type':'trace-class" PREAMBLE },
    { "it is cut short", PREAMBLE "\x1e{'type':" },
    { "\"id\" must be an integer", PREAMBLE FRAGMENT("data-stream-class", "'id':'one'") },
    { "the clock \"c\" is not declared", STREAM2(",'default-clock-class-id':'c'") },
    { "line 4: event \"e\": field \"a\": the alias \"u9\" is not declared", CTF2(MEMBER("a", "'u9'")) },
    { "\"float\" is not a type of field class", CTF2(MEMBER("a", "{'type':'float'}")) },
    { "\"length\" is missing", CTF2(MEMBER("a", "{'type':'static-length-blob'}")) },
    { "a number's length is 0", CTF2(MEMBER("a", UINT(0, ""))) },
    { "no integer field \"n\" comes", CTF2(MEMBER("a", BLOB("{'path':['n']}")) U8("n")) },
    { "no integer field \"m\" comes", CTF2(U8("m") MEMBER("a", BLOB("{'path':[null,'m']}"))) },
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
    assert_int_equal(load_text(&decoder, mistake->metadata, &(struct bound){ 0 }, &err), -1);
    assert_contains(err.text, mistake->message);
    gw_decoder_fini(&decoder);
}

static const struct framing {
    const char *name, *text;
    uint8_t major, header_bytes;
} framings[] = {
    { "CTF 1.8", TRACE("le") "/* a; comment */ env { hostname = \"a;}\\\"b\"; };" EVENT("u8 a;"), 1, 37 },
#define JSON_TEXT                                                                                                 \
    "\x1e{\"type\":\"preamble\",\"version\":2}\x1e{\"type\":\"trace-class\",\"environment\":{\"hostname\":\"a;}"  \
    "\\\"b\"}}"                                                                                                   \
    "\x1e{\"type\":\"data-stream-class\"}\x1e{\"type\":\"event-record-class\",\"payload-field-class\":{\"type\":" \
    "\"structure\",\"member-classes\":[{\"name\":\"a\",\"field-class\":{\"type\":\"null-terminated-string\"}}]}}"
    { "CTF 2 in the packets of 1.8", JSON_TEXT, 1, 37 },
    { "CTF 2 with the short header", JSON_TEXT, 2, 37 },
    { "CTF 2 with the long header", JSON_TEXT, 2, 44 },
};

static void packets_can_end_anywhere_in_the_text(void **state)
{
    const struct framing *framing = *state;
    struct gw_text packets = { 0 };
    for (size_t at = 0; at < strlen(framing->text); at += 9) {
        const size_t len = GW_MIN(9, strlen(framing->text) - at);
        const uint32_t magic = 0x75d11d57, sizes[] = { (uint32_t)(8 * (framing->header_bytes + len)), 8 * 60 };
        const uint32_t header_bits = 8 * 44;
        char packet[60] = { [35] = (char)framing->major };
        memcpy(packet, &magic, sizeof magic);
        memcpy(packet + 24, sizes, sizeof sizes);
        memcpy(packet + 40, &header_bits, sizeof header_bits);
        memcpy(packet + framing->header_bytes, framing->text + at, len);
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

static void a_second_copy_adds_only_what_is_new(void **state)
{
    (void)state;
    const char *text = TRACE("le") COMPACT EVENT("u8 a;") "event { name = f; id = 1; };";
    struct gw_decoder decoder;
    struct gw_error err = { 0 };
    load(&decoder, text, strlen(text) - 9, &(struct bound){ 0 }, &(struct gw_error){ 0 });
    for (int i = 0; i < 3; i++) {
        gw_metadata_restart(&decoder.metadata);
        assert_int_equal(gw_decoder_feed(&decoder, text, strlen(text), &err), 0);
    }
    assert_int_equal(decoder.channels.len, 1);
    assert_int_equal(decoder.metadata.schema.events.len, 2);
    assert_int_equal(decoder.metadata.new_bytes, strlen(text));
    gw_decoder_fini(&decoder);
}

static void a_faulty_event_class_costs_only_itself(void **state)
{
    (void)state;
    const char *text = TRACE("le") EVENT("u8 a;") EVENT("u9 b;") "event { name = f; id = 1; };";
    struct gw_decoder decoder;
    struct gw_error err = { 0 };
    gw_decoder_init(&decoder);
    assert_int_equal(gw_decoder_feed(&decoder, text, strlen(text), &err), -1);
    assert_string_equal(err.text, "line 4: type \"u9\" is not declared");
    assert_string_equal(decoder.metadata.schema.events.at[1].name, "f");
    gw_decoder_fini(&decoder);
}

static void bind_in_turn(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    *binding = (struct gw_binding){ .wanted = true, .handler = (*(uint32_t *)ctx)++, .slot_count = 3 };
    binding->field_of_slot[0] = GW_NONE;
    binding->field_of_slot[1] = cls->field_count ? 0 : GW_NONE;
    binding->field_of_slot[2] = cls->field_count ? 1 : GW_NONE;
}

static void describe_events(struct gw_text *out, const struct gw_event *event, const struct gw_event *end)
{
    for (; event < end; event++) {
        gw_text_printf(out, "%" PRId64 " %" PRIu32, event->time_ns, event->handler);
        if (event->handler)
            gw_text_printf(out, " %.*s %" PRIu64, (int)event->slots[1].len, event->slots[1].text, event->slots[2].u);
        gw_text_put(out, ";");
    }
}

/* The packet stays in its file, and is many windows long. A few of its strings are longer than a window. */
static void texts_last_as_long_as_their_batch_and_their_copies_longer(void **state)
{
    (void)state;
    enum { EVENT_COUNT = 60000, LONG_TEXT_BYTES = 100000 };
    static const char metadata[] = TRACE("le") "clock { name = c; };" COMPACT "event { name = bare; id = 0; };"
                                               "event { name = plain; id = 1; fields := struct { integer { size = 8; "
                                               "encoding = UTF8; } t[2]; u8 n; }; };"
                                               "event { name = loose; id = 2; fields := struct { string t; u8 n; }; };";
    struct gw_text data = { 0 }, expected = { 0 }, at_once = { 0 }, later = { 0 };
    uint64_t random = 1;
    for (uint32_t time = 1; time <= EVENT_COUNT; time++) {
        const uint32_t id = sim_random(&random, 3), header = time << 5 | id;
        const uint32_t len = id < 2 ? 2 * id : sim_random(&random, 5000) ? sim_random(&random, 40) : LONG_TEXT_BYTES;
        gw_text_add(&data, (char[]){ (char)header, (char)(header >> 8), (char)(header >> 16), 0 }, 4);
        gw_text_printf(&expected, "%" PRIu32 " %" PRIu32 "%s", time, id, id ? " " : ";");
        for (uint32_t i = 0; i < len; i++)
            gw_text_printf(&data, "%c", 'a' + (int)sim_random(&random, 26));
        if (!id)
            continue;
        gw_text_add(&expected, data.at + data.len - len, len);
        gw_text_printf(&expected, " %" PRIu32 ";", time % 100);
        gw_text_add(&data, "", id == 2);
        gw_text_add(&data, (char[]){ (char)(time % 100) }, 1);
    }
    char folder[] = "/tmp/gapwatch-XXXXXX";
    assert_non_null(mkdtemp(folder));
    write_file(folder, "stream", data.at, data.len);
    char *path = gw_format("%s/stream", folder);

    struct gw_decoder decoder;
    struct gw_error err = { 0 };
    gw_decoder_init(&decoder);
    assert_int_equal(gw_decoder_feed(&decoder, metadata, sizeof metadata - 1, &err), 0);
    assert_int_equal(gw_decoder_bind(&decoder, &(struct gw_sink){ &(uint32_t){ 0 }, bind_in_turn }, &err), 0);
    struct gw_packet packet = { .len = data.len, .path = path };
    assert_int_equal(gw_decoder_read_packet(&decoder, (uint8_t *)data.at, data.len, data.len, &packet.info, &err),
                     GW_DECODE_OK);

    struct gw_cursor cursor = { 0 };
    struct gw_decoded batch = { 0 };
    struct gw_kept_events kept;
    struct gw_arena texts = { 0 };
    struct gw_value registers[GW_REGISTERS_MAX] = { 0 };
    size_t batches = 0;
    gw_kept_events_init(&kept, &decoder, EVENT_COUNT);
    gw_cursor_open(&cursor, &packet, &err);
    for (; gw_decoded_fill(&batch, &cursor, 0, registers) == GW_STEP_EVENT; batches++) {
        describe_events(&at_once, batch.next, batch.end);
        gw_kept_events_add(&kept, batch.next, (size_t)(batch.end - batch.next), &texts);
    }
    gw_cursor_fini(&cursor);
    gw_decoded_fini(&batch);
    gw_folder_remove(folder);
    describe_events(&later, kept.events, kept.events + kept.len);
    assert_string_equal(err.text, "");
    assert_true(strcmp(gw_text_string(&at_once), gw_text_string(&expected)) == 0);
    assert_true(strcmp(gw_text_string(&later), expected.at) == 0);
    assert_true(batches < 2 * EVENT_COUNT / GW_BATCH_EVENTS);

    gw_kept_events_fini(&kept);
    gw_arena_fini(&texts);
    gw_decoder_fini(&decoder);
    free(path);
    free(data.at);
    free(expected.at);
    free(at_once.at);
    free(later.at);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_second_copy_adds_only_what_is_new),
                                        cmocka_unit_test(a_faulty_event_class_costs_only_itself),
                                        cmocka_unit_test(texts_last_as_long_as_their_batch_and_their_copies_longer) };
    return RUN_ROWS(test_layout, layouts) + RUN_ROWS(babeltrace_reads_a_copy_of_the_layout, layouts) +
           RUN_ROWS(test_mistake, mistakes) + RUN_ROWS(packets_can_end_anywhere_in_the_text, framings) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
