/* Both metadata parsers, and the programs that they compile. An input is a metadata stream. */
#include "tests/fuzz/fuzz.h"
#include "transport/ctf/packet.h"

#include <stdlib.h>

static void feed(struct gw_decoder *decoder, const uint8_t *data, size_t size, size_t piece)
{
    gw_decoder_init(decoder);
    for (size_t at = 0; at < size && !gw_decoder_is_refused(decoder); at += piece)
        gw_decoder_feed(decoder, data + at, GW_MIN(piece, size - at), &(struct gw_error){ 0 });
    gw_metadata_check_complete(&decoder->metadata, &(struct gw_error){ 0 });
}

/* Runs the first few programs on small numbers, which pass for lengths and tags. */
static void decode(const struct gw_channel *channel, uint64_t seed)
{
    const struct gw_sink sink = fuzz_greedy_sink();
    struct gw_packet *packet = gw_packet_new(128);
    for (size_t i = 0; i < packet->len; i++)
        packet->data[i] = (uint8_t)(gw_hash(seed, i) % 4 ? 0 : gw_hash(i, seed) & 0x83);
    for (size_t id = 0; id < GW_MIN(channel->events.len, 16); id++) {
        const struct gw_event_code *code = &channel->events.at[id];
        struct gw_value registers[GW_REGISTERS_MAX] = { 0 };
        struct gw_reader reader = { packet->data, .limit_bits = 8 * packet->len };
        gw_program_run(id % 2 ? &channel->event_header : &channel->packet, &reader, registers);
        reader.at_bits = id;
        if (gw_program_run(&code->program, &reader, registers) == GW_DECODE_OK)
            sink.on_events(NULL, &(struct gw_event){ .handler = code->handler, .slots = registers }, 1);
    }
    gw_packet_unref(packet);
}

/* However the bytes are cut, they must declare the same. */
static void run(const uint8_t *data, size_t size)
{
    const struct gw_sink sink = fuzz_greedy_sink();
    struct gw_decoder whole, cut;
    feed(&whole, data, size, size);
    feed(&cut, data, size, 1 + size % 61);
    if (!gw_decoder_is_refused(&whole) && !gw_decoder_is_refused(&cut) &&
        (whole.metadata.seen.len != cut.metadata.seen.len ||
         whole.metadata.schema.events.len != cut.metadata.schema.events.len))
        abort();
    gw_decoder_bind(&whole, &sink, &(struct gw_error){ 0 });
    if (whole.channels.len)
        decode(whole.channels.at[0], size);
    gw_decoder_fini(&whole);
    gw_decoder_fini(&cut);
}

static bool is_ctf2(const uint8_t *data, size_t size)
{
    return memchr(data, GW_CTF2_SEPARATOR, GW_MIN(size, 45)) != NULL;
}

void fuzz_tsdl(const uint8_t *data, size_t size)
{
    if (size && data[0] != GW_CTF2_SEPARATOR)
        run(data, size);
}

void fuzz_ctf2(const uint8_t *data, size_t size)
{
    if (is_ctf2(data, size))
        run(data, size);
}
