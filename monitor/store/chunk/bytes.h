/* The numbers and texts that chunks and batches are made of. Numbers are LEB128, and signed ones are zigzagged. */
#pragma once

#include "core/text.h"

#include <endian.h>

#define GW_VARINT_BYTES_MAX 10

GW_INLINE char *gw_varint_at(char *at, uint64_t number)
{
    for (; number > 127; number >>= 7)
        *at++ = (char)(number | 128);
    *at++ = (char)number;
    return at;
}

/* The same, without a branch on a length that cannot be foreseen, as that of a duration cannot. */
GW_INLINE char *gw_varint_wide_at(char *at, uint64_t number)
{
    if (GW_UNLIKELY(number >> 28))
        return gw_varint_at(at, number);
    const uint32_t low = (uint32_t)number, top_bit = (uint32_t)(31 - __builtin_clz(low | 1));
    const uint32_t more = top_bit * 37 >> 8; /* Divides by 7, below 28. */
    const uint32_t spread = (low & 0x7f) | (low << 1 & 0x7f00) | (low << 2 & 0x7f0000) | (low << 3 & 0x7f000000);
    const uint32_t word = htole32(spread | 0x808080U >> (24 - 8 * more));
    memcpy(at, &word, sizeof word);
    return at + more + 1;
}

GW_INLINE uint64_t gw_zigzag(int64_t number)
{
    return (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);
}

static inline void gw_put_unsigned(struct gw_text *out, uint64_t number)
{
    const char *end = gw_varint_at(gw_text_room(out, GW_VARINT_BYTES_MAX), number);
    out->len = (size_t)(end - out->at);
}

static inline void gw_put_signed(struct gw_text *out, int64_t number)
{
    gw_put_unsigned(out, gw_zigzag(number));
}

/* Their length, the bytes, and a NUL, so that a text can be used where it lies. */
static inline void gw_put_bytes(struct gw_text *out, const void *bytes, size_t len)
{
    gw_put_unsigned(out, len);
    if (len)
        gw_text_add(out, bytes, len);
    gw_text_add(out, "", 1);
}

/* Reads bytes that are not trusted. After a fault it is bad and at its end, and gives zeros. */
struct gw_scan {
    const uint8_t *at, *end;
    bool is_bad;
};

static inline struct gw_scan gw_scan_of(const void *bytes, size_t len)
{
    return (struct gw_scan){ bytes, len ? (const uint8_t *)bytes + len : bytes };
}

static inline bool gw_scan_fail(struct gw_scan *in)
{
    in->at = in->end;
    in->is_bad = true;
    return false;
}

GW_INLINE uint64_t gw_get_unsigned(struct gw_scan *in)
{
    uint64_t number = 0;
    for (unsigned shift = 0; in->at != in->end && shift < 64; shift += 7) {
        const uint8_t byte = *in->at++;
        number |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            return number;
    }
    return gw_scan_fail(in);
}

/* The same, for what gw_varint_wide_at is for. */
GW_INLINE uint64_t gw_get_wide(struct gw_scan *in)
{
    uint32_t word = UINT32_MAX;
    if (GW_LIKELY(in->end - in->at >= (ptrdiff_t)sizeof word))
        memcpy(&word, in->at, sizeof word);
    word = le32toh(word);
    const uint32_t ends = ~word & 0x80808080;
    if (GW_UNLIKELY(!ends))
        return gw_get_unsigned(in);
    in->at += __builtin_ctz(ends) / 8 + 1;
    word &= ends ^ (ends - 1);
    return (word & 0x7f) | (word >> 1 & 0x3f80) | (word >> 2 & 0x1fc000) | (word >> 3 & 0xfe00000);
}

GW_INLINE void gw_skip_numbers(struct gw_scan *in, uint64_t count)
{
    while (count && in->at != in->end)
        count -= *in->at++ < 128;
    in->is_bad |= count != 0;
}

GW_INLINE uint64_t gw_get_below(struct gw_scan *in, uint64_t limit)
{
    const uint64_t number = gw_get_unsigned(in);
    return number < limit ? number : gw_scan_fail(in);
}

GW_INLINE int64_t gw_get_signed(struct gw_scan *in)
{
    const uint64_t number = gw_get_unsigned(in);
    return (int64_t)(number >> 1 ^ (0 - (number & 1)));
}

/* A time, as a signed distance from another. */
GW_INLINE int64_t gw_get_time(struct gw_scan *in, int64_t from_ns)
{
    const int64_t ns = (int64_t)((uint64_t)from_ns + (uint64_t)gw_get_signed(in));
    return ns >= GW_TIME_MIN && ns <= GW_TIME_MAX ? ns : gw_scan_fail(in);
}

/* A time, as a distance after another. */
GW_INLINE int64_t gw_get_later(struct gw_scan *in, int64_t from_ns)
{
    const uint64_t ns = gw_get_wide(in);
    return from_ns + (int64_t)(ns <= (uint64_t)(GW_TIME_MAX - from_ns) ? ns : gw_scan_fail(in));
}

/* A count of things that take at least a byte each. */
static inline size_t gw_get_count(struct gw_scan *in)
{
    const uint64_t count = gw_get_unsigned(in);
    return count <= (size_t)(in->end - in->at) ? (size_t)count : gw_scan_fail(in);
}

static inline const char *gw_get_bytes(struct gw_scan *in, size_t *len)
{
    *len = gw_get_count(in);
    const char *bytes = (const char *)in->at;
    if (*len == (size_t)(in->end - in->at) || bytes[*len]) {
        *len = gw_scan_fail(in);
        return "";
    }
    in->at += *len + 1;
    return bytes;
}
