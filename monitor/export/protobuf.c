#include "monitor/export/protobuf.h"

#define VARINT_BYTES_MAX 10

enum wire_type { WIRE_VARINT, WIRE_FIXED64, WIRE_DELIMITED };

static size_t encode(char bytes[VARINT_BYTES_MAX], uint64_t value)
{
    size_t len = 0;
    for (; value > 127; value >>= 7)
        bytes[len++] = (char)(value | 128);
    bytes[len++] = (char)value;
    return len;
}

static void put_varint(struct gw_text *out, uint64_t value)
{
    const size_t len = encode(gw_text_room(out, VARINT_BYTES_MAX), value);
    out->len += len;
}

void gw_proto_number(struct gw_text *out, unsigned field, uint64_t value)
{
    put_varint(out, field << 3 | WIRE_VARINT);
    put_varint(out, value);
}

void gw_proto_real(struct gw_text *out, unsigned field, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    put_varint(out, field << 3 | WIRE_FIXED64);
    for (unsigned shift = 0; shift < 64; shift += 8)
        gw_text_add(out, &(char){ (char)(bits >> shift) }, 1);
}

void gw_proto_text(struct gw_text *out, unsigned field, const char *text, size_t len_max)
{
    if (!text)
        return;
    const size_t start = gw_proto_begin(out, field);
    gw_text_printable(out, text, len_max);
    gw_proto_end(out, start);
}

size_t gw_proto_begin(struct gw_text *out, unsigned field)
{
    put_varint(out, field << 3 | WIRE_DELIMITED);
    put_varint(out, 0);
    return out->len;
}

/* One byte was left for the length, and most messages need no more. */
void gw_proto_end(struct gw_text *out, size_t start)
{
    char bytes[VARINT_BYTES_MAX];
    const size_t len = out->len - start, extra = encode(bytes, len) - 1;
    if (extra) {
        gw_text_room(out, extra);
        memmove(out->at + start + extra, out->at + start, len);
        out->len += extra;
    }
    memcpy(out->at + start - 1, bytes, extra + 1);
}
