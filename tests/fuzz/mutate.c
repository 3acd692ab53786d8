/* Changes that leave a trace readable. Most of libFuzzer's own break the metadata, or shift a stream out of step, and
 * so never reach the models. */
#include "tests/fuzz/fuzz.h"
#include "tests/support/simulator.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define HEADER_BYTES 96 /* A packet's header and context lie within these. */
#define PATCH_BYTES_MAX 128

struct input {
    uint8_t *data;
    size_t size, size_max;
    size_t streams; /* Where the metadata ends. */
    uint64_t random;
};

static uint64_t below(struct input *in, uint64_t bound)
{
    return sim_random(&in->random, (uint32_t)bound);
}

/* Close to a power of two or its negative, or to what it was. */
static uint64_t odd_number(struct input *in, uint64_t was)
{
    static const unsigned widths[] = { 0, 7, 8, 16, 27, 31, 32, 61, 62, 63 };
    const uint64_t step = GW_BIT(below(in, 2) ? widths[below(in, GW_COUNT(widths))] : below(in, 64));
    const uint64_t from = below(in, 2) ? was : 0;
    return (below(in, 2) ? from + step : from - step) + below(in, 3) - 1;
}

/* Returns where something of that length fits in the streams: anywhere, or near the start of a packet. */
static size_t pick_place(struct input *in, size_t len)
{
    size_t at = in->streams + below(in, in->size - in->streams);
    const uint8_t *magic = below(in, 2) ? memmem(in->data + at, in->size - at, "\xc1\x1f\xfc\xc1", 4) : NULL;
    if (magic)
        at = (size_t)(magic - in->data) + 4 * (1 + below(in, HEADER_BYTES / 4));
    return GW_MIN(at, in->size - len);
}

static void change_field(struct input *in)
{
    const size_t len = (size_t)1 << below(in, 4), at = pick_place(in, len);
    uint64_t number = 0;
    memcpy(&number, in->data + at, len);
    number = odd_number(in, number);
    memcpy(in->data + at, &number, len);
}

static void copy_patch(struct input *in)
{
    const size_t len = 1 + below(in, below(in, 2) ? 8 : PATCH_BYTES_MAX), from = pick_place(in, len);
    memmove(in->data + pick_place(in, len), in->data + from, len);
}

static void change_number_in_metadata(struct input *in)
{
    size_t begin = 1 + below(in, in->streams);
    while (begin < in->streams && !(isdigit(in->data[begin]) && strchr(" :[", in->data[begin - 1])))
        begin++;
    size_t end = begin;
    uint64_t was = 0;
    for (; end < in->streams && isdigit(in->data[end]); end++)
        was = was * 10 + (uint64_t)(in->data[end] - '0');
    char text[24];
    const size_t len = (size_t)snprintf(text, sizeof text, "%" PRId64, (int64_t)odd_number(in, was));
    if (begin == end || in->size - (end - begin) + len > in->size_max)
        return;
    memmove(in->data + begin + len, in->data + end, in->size - end);
    memcpy(in->data + begin, text, len);
    in->size += len - (end - begin);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t size_max, unsigned seed)
{
    const uint8_t *separator = memmem(data, size, FUZZ_SEPARATOR, strlen(FUZZ_SEPARATOR));
    struct input in = { data, size, size_max, separator ? (size_t)(separator - data) : 0, seed };
    if (!in.streams || size - in.streams < PATCH_BYTES_MAX || below(&in, 4) == 0)
        return LLVMFuzzerMutate(data, size, size_max);
    const uint64_t choice = below(&in, 8);
    if (choice == 0)
        change_number_in_metadata(&in);
    else if (choice < 3)
        copy_patch(&in);
    else
        change_field(&in);
    return in.size;
}
