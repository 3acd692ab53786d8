#include "transport/ctf/program.h"

#include "transport/ctf/schema.h"

static const uint8_t *byte_at(const struct gw_reader *reader, uint64_t bits)
{
    return reader->data + (bits - reader->base_bits) / 8;
}

static uint64_t reverse(uint64_t word, uint64_t bits)
{
    uint64_t reversed = 0;
    for (; bits--; word >>= 1)
        reversed = reversed << 1 | (word & 1);
    return reversed;
}

uint64_t gw_reader_load(const struct gw_reader *reader, uint64_t at_bits, const struct gw_read *read)
{
    const uint8_t *at = byte_at(reader, at_bits);
    const unsigned shift = at_bits % 8;
    uint64_t word = gw_load_le64(at);
    if (read->big_endian) {
        word = __builtin_bswap64(word) << shift | (uint64_t)at[8] >> (8 - shift);
        word >>= (64 - read->size) & 63;
    } else if (shift) {
        word = word >> shift | (uint64_t)at[8] << (64 - shift);
    }
    if (read->is_reversed)
        word = reverse(word, read->size);
    return gw_extend(word, read->size, read->is_signed);
}

static double to_real(uint64_t word, uint64_t bits)
{
    const union {
        uint32_t word;
        float real;
    } narrow = { (uint32_t)word };
    const struct gw_value wide = { .u = word };
    return bits == 32 ? (double)narrow.real : wide.real;
}

static enum gw_decode_status run_block(const struct gw_op *op, struct gw_reader *reader, struct gw_value *registers)
{
    if (op->bits > reader->limit_bits - reader->at_bits)
        return GW_DECODE_SHORT;
    for (const struct gw_read *read = op->reads; read < op->reads + op->count; read++) {
        if (read->kind == GW_READ_WORD || read->kind == GW_READ_TEXT) {
            gw_read_plain(read, byte_at(reader, reader->at_bits), registers);
        } else if (read->kind == GW_READ_LENGTH) {
            registers[read->slot].len = read->size;
        } else {
            const uint64_t word = gw_reader_load(reader, reader->at_bits + read->offset_bits, read);
            if (read->kind == GW_READ_CLOCK)
                reader->clock = gw_clock_advance(reader->clock, word, gw_extend(UINT64_MAX, read->size, false));
            else if (read->kind == GW_READ_REAL)
                registers[read->slot].real = to_real(word, read->size);
            else
                registers[read->slot].u = word;
        }
    }
    reader->at_bits += op->bits;
    return GW_DECODE_OK;
}

static void store_span(const struct gw_op *op, const struct gw_reader *reader, uint64_t len, struct gw_value *registers)
{
    if (op->slot != GW_NO_SLOT)
        registers[op->slot] = (struct gw_value){ .text = (const char *)byte_at(reader, reader->at_bits), .len = len };
}

static enum gw_decode_status run_string(const struct gw_op *op, struct gw_reader *reader, struct gw_value *registers)
{
    const uint8_t *text = byte_at(reader, reader->at_bits);
    const uint8_t *nul = memchr(text, 0, (size_t)((reader->limit_bits - reader->at_bits) / 8));
    if (!nul)
        return GW_DECODE_SHORT;
    store_span(op, reader, (uint64_t)(nul - text), registers);
    reader->at_bits += 8 * (uint64_t)(nul - text + 1);
    return GW_DECODE_OK;
}

static enum gw_decode_status run_wide_string(const struct gw_op *op, struct gw_reader *reader)
{
    while (op->bits <= reader->limit_bits - reader->at_bits) {
        const uint64_t unit = gw_extend(gw_load_le64(byte_at(reader, reader->at_bits)), op->bits, false);
        reader->at_bits += op->bits;
        if (!unit)
            return GW_DECODE_OK;
    }
    return GW_DECODE_SHORT;
}

/* LEB128. Bits past the 64th are dropped. */
static enum gw_decode_status run_varint(const struct gw_op *op, struct gw_reader *reader, struct gw_value *registers)
{
    uint64_t word = 0, bits = 0;
    for (uint8_t byte = 0x80; byte & 0x80; reader->at_bits += 8, bits = GW_MIN(bits + 7, 64)) {
        if (reader->limit_bits - reader->at_bits < 8)
            return GW_DECODE_SHORT;
        byte = *byte_at(reader, reader->at_bits);
        word |= bits < 64 ? (uint64_t)(byte & 0x7f) << bits : 0;
    }
    for (size_t i = 0; i < op->count; i++) {
        if (op->reads[i].kind == GW_READ_CLOCK)
            reader->clock = gw_clock_advance(reader->clock, word, gw_extend(UINT64_MAX, bits, false));
        else
            registers[op->reads[i].slot].u = gw_extend(word, bits, op->reads[i].is_signed);
    }
    return GW_DECODE_OK;
}

static enum gw_decode_status run_sequence(const struct gw_op *op, struct gw_reader *reader, struct gw_value *registers)
{
    const uint64_t length = registers[op->source].u;
    uint64_t bits = 0;
    if (length && __builtin_mul_overflow(length - 1, gw_align_up(op->bits, op->align_bits), &bits))
        return GW_DECODE_INVALID;
    bits = gw_add_saturated(bits, length ? op->bits : 0);
    if (bits > reader->limit_bits - reader->at_bits)
        return GW_DECODE_SHORT;
    store_span(op, reader, length, registers);
    reader->at_bits += bits;
    return GW_DECODE_OK;
}

static enum gw_decode_status run_loop(const struct gw_op *op, struct gw_reader *reader, struct gw_value *registers)
{
    const uint64_t length = op->source == GW_NO_SLOT ? op->length : registers[op->source].u;
    store_span(op, reader, length, registers);
    for (uint64_t i = 0; i < length; i++) {
        const uint64_t before = reader->at_bits;
        const enum gw_decode_status result = gw_program_run(&op->body, reader, registers);
        /* An item that takes no bits reads nothing, so all the rest would take none too. */
        if (result != GW_DECODE_OK || reader->at_bits == before)
            return result;
    }
    return GW_DECODE_OK;
}

static enum gw_decode_status run_variant(const struct gw_op *op, struct gw_reader *reader, struct gw_value *registers)
{
    const uint64_t tag = registers[op->source].u;
    for (const struct gw_choice *choice = op->choices; choice < op->choices + op->count; choice++)
        if (tag - choice->low <= choice->high - choice->low)
            return gw_program_run(&choice->body, reader, registers);
    return GW_DECODE_INVALID;
}

enum gw_decode_status gw_program_run(const struct gw_program *program, struct gw_reader *reader,
                                     struct gw_value *registers)
{
    enum gw_decode_status result = GW_DECODE_OK;
    for (size_t i = 0; i < program->op_count && result == GW_DECODE_OK; i++) {
        const struct gw_op *op = &program->ops[i];
        reader->at_bits = gw_align_up(reader->at_bits, op->align_bits);
        if (reader->at_bits > reader->limit_bits)
            return GW_DECODE_SHORT;
        switch (op->kind) {
        case GW_OP_BLOCK:
            result = run_block(op, reader, registers);
            break;
        case GW_OP_STRING:
            result = op->bits ? run_wide_string(op, reader) : run_string(op, reader, registers);
            break;
        case GW_OP_SEQUENCE:
            result = run_sequence(op, reader, registers);
            break;
        case GW_OP_LOOP:
            result = run_loop(op, reader, registers);
            break;
        case GW_OP_VARINT:
            result = run_varint(op, reader, registers);
            break;
        case GW_OP_VARIANT:
            result = run_variant(op, reader, registers);
            break;
        }
    }
    return result;
}
