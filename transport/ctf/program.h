/* A decode program: what is left of a type once every field that nobody reads has become a number of bits to skip. */
#pragma once

#include "core/event.h"

#include <string.h>

#define GW_REGISTERS_MAX 128 /* Bound slots first, then the lengths and tags that the program itself needs. */
#define GW_NO_SLOT UINT8_MAX
#define GW_DATA_SLACK_BYTES 16 /* Readable bytes that must follow the data: integers are loaded a word at a time. */

enum gw_read_kind {
    GW_READ_WORD, /* A little-endian integer that starts on a byte. */
    GW_READ_TEXT,
    GW_READ_BITS, /* Any other integer. */
    GW_READ_REAL,
    GW_READ_LENGTH,
    GW_READ_CLOCK, /* The low bits of the stream's clock. */
};

struct gw_read {
    uint64_t offset_bits; /* From the start of the block. */
    uint64_t size;        /* Bits of a number, or items of a text or an array. */
    uint64_t mask, sign;  /* Of a word: its bits, and the highest of them if it is signed. */
    uint8_t kind, slot;
    bool is_signed, big_endian, is_reversed;
};

struct gw_program {
    const struct gw_op *ops;
    size_t op_count;
};

struct gw_choice {
    uint64_t low, high;
    struct gw_program body;
};

enum gw_op_kind { GW_OP_BLOCK, GW_OP_STRING, GW_OP_SEQUENCE, GW_OP_LOOP, GW_OP_VARIANT, GW_OP_VARINT };

struct gw_op {
    enum gw_op_kind kind;
    uint32_t align_bits;
    uint64_t bits;   /* Of a block, of one item of a sequence, or of a wide string's code unit. */
    uint64_t length; /* Of a loop that has no source. */
    uint8_t slot;    /* Receives a string, sequence or loop. */
    uint8_t source;  /* The register with the length or the tag. */
    size_t count;    /* Of reads or choices. */
    const struct gw_read *reads;
    const struct gw_choice *choices;
    struct gw_program body;
};

/* Positions count bits from the start of the packet, and `data` holds those from base_bits to limit_bits. */
struct gw_reader {
    const uint8_t *data;
    uint64_t base_bits, at_bits, limit_bits;
    uint64_t clock;
};

enum gw_decode_status { GW_DECODE_OK, GW_DECODE_SHORT, GW_DECODE_INVALID };

/* Decodes one value into the registers, and moves the reader past it. After a failure the position means nothing. */
enum gw_decode_status gw_program_run(const struct gw_program *program, struct gw_reader *reader,
                                     struct gw_value *registers);

/* An integer of any size, order and place. The caller has checked that it lies within the reader's limit. */
uint64_t gw_reader_load(const struct gw_reader *reader, uint64_t at_bits, const struct gw_read *read);

GW_INLINE uint64_t gw_load_le64(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    word = __builtin_bswap64(word);
#endif
    return word;
}

/* Keeps the low bits of a word. */
GW_INLINE uint64_t gw_extend(uint64_t word, uint64_t bits, bool is_signed)
{
    const unsigned spare = (unsigned)(64 - bits) & 63;
    return is_signed ? (uint64_t)((int64_t)(word << spare) >> spare) : word << spare >> spare;
}

/* A short timestamp gives the clock's low bits, which have wrapped at most once since the last one. */
GW_INLINE uint64_t gw_clock_advance(uint64_t clock, uint64_t low_bits, uint64_t mask)
{
    return clock + ((low_bits - clock) & mask);
}

/* Runs a read of kind GW_READ_WORD or GW_READ_TEXT on a block that starts on a byte. */
GW_INLINE void gw_read_plain(const struct gw_read *read, const uint8_t *block, struct gw_value *registers)
{
    const uint8_t *at = block + read->offset_bits / 8;
    if (read->kind == GW_READ_TEXT)
        registers[read->slot] = (struct gw_value){ .text = (const char *)at, .len = read->size };
    else
        registers[read->slot].u = ((gw_load_le64(at) & read->mask) ^ read->sign) - read->sign;
}
