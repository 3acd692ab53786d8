#include "monitor/store/chunk/pack.h"

#include "monitor/store/chunk/rows.h"
#include "monitor/store/chunk/summary.h"

#include <stdlib.h>

#define SUMMARY_WORTH_BYTES 4096  /* A level that is smaller is read as fast as its summary would be. */
#define INTERVALS_PER_LANE_MIN 12 /* With fewer, a summary would be mostly the same names of lanes. */
#define DIGIT_BITS 11
#define FEW_PIECES 32
#define PIECES_AHEAD 8
#define CACHE_LINE_BYTES 64

static int by_lane(const void *left, const void *right)
{
    const struct gw_log_place *a = left, *b = right;
    return a->group != b->group   ? GW_ORDER(a->group, b->group)
           : a->model != b->model ? GW_ORDER(a->model, b->model)
           : a->key != b->key     ? GW_ORDER(a->key, b->key)
                                  : GW_ORDER(a->offset, b->offset);
}

static bool share_lane(const struct gw_log_place *a, const struct gw_log_place *b)
{
    return a->group == b->group && a->model == b->model && a->key == b->key;
}

/* A stable pass of a radix sort, by a digit of the distance from the least group. */
static void sort_by_digit(const struct gw_log_place *from, struct gw_log_place *to, size_t count, int64_t least,
                          unsigned shift)
{
    uint32_t starts[1 << DIGIT_BITS] = { 0 };
    for (size_t i = 0; i < count; i++)
        starts[(((uint64_t)from[i].group - (uint64_t)least) >> shift) % GW_COUNT(starts)]++;
    for (uint32_t i = 0, sum = 0; i < GW_COUNT(starts); i++) {
        sum += starts[i];
        starts[i] = sum - starts[i];
    }
    for (size_t i = 0; i < count; i++)
        to[starts[(((uint64_t)from[i].group - (uint64_t)least) >> shift) % GW_COUNT(starts)]++] = from[i];
}

/* Most groups are a few pieces of one thread. */
static void sort_group(struct gw_log_place *places, size_t count)
{
    if (count > FEW_PIECES) {
        qsort(places, count, sizeof *places, by_lane);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        const struct gw_log_place place = places[i];
        size_t at = i;
        for (; at && by_lane(&places[at - 1], &place) > 0; at--)
            places[at] = places[at - 1];
        places[at] = place;
    }
}

/* Returns how many lanes there are. */
static size_t sort_pieces(struct gw_encoder *encoder)
{
    const size_t count = encoder->places.len;
    struct gw_log_place *places = encoder->places.at, *spare = gw_resize(NULL, count, sizeof *spare);
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        least = GW_MIN(least, places[i].group);
        most = GW_MAX(most, places[i].group);
    }
    for (unsigned shift = 0; shift < 64 && ((uint64_t)most - (uint64_t)least) >> shift; shift += 2 * DIGIT_BITS) {
        sort_by_digit(places, spare, count, least, shift);
        sort_by_digit(spare, places, count, least, shift + DIGIT_BITS);
    }
    free(spare);
    size_t lanes = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && places[end].group == places[first].group)
            end++;
        sort_group(places + first, end - first);
        for (size_t i = first; i < end; i++)
            lanes += i == first || !share_lane(&places[i - 1], &places[i]);
    }
    return lanes;
}

/* The runs of one lane, as they are joined from its pieces. */
struct lane {
    GW_VECTOR(struct gw_packed_run) runs; /* Their bytes lie end to end in `bytes`. */
    struct gw_text bytes;
    int64_t at_ns;
};

static bool can_join(const struct lane *lane, const struct gw_log_piece *piece)
{
    const struct gw_packed_run *run = &lane->runs.at[lane->runs.len - 1];
    return run->len + piece->run.len <= GW_RUN_BYTES && piece->run.begin_ns >= run->begin_ns &&
           run->len >= piece->subject_len && piece->run.bytes[0] != GW_RUN_INFERRED &&
           memcmp(lane->bytes.at + lane->bytes.len - run->len, piece->run.bytes, piece->subject_len) == 0;
}

/* A piece's first interval counts from the piece's begin, so it gets a skip if the run ends elsewhere. */
static void join(struct lane *lane, const struct gw_log_piece *piece)
{
    struct gw_packed_run *run = &lane->runs.at[lane->runs.len - 1];
    struct gw_scan in = gw_scan_of(piece->run.bytes + piece->subject_len, piece->run.len - piece->subject_len);
    const size_t before = lane->bytes.len;
    if (piece->run.begin_ns != lane->at_ns) {
        gw_put_unsigned(&lane->bytes, gw_get_unsigned(&in));
        gw_put_unsigned(&lane->bytes, gw_get_unsigned(&in) | GW_HAS_SKIP);
        gw_put_signed(&lane->bytes, piece->run.begin_ns - lane->at_ns);
    }
    gw_text_add(&lane->bytes, (const char *)in.at, (size_t)(in.end - in.at));
    run->len += lane->bytes.len - before;
    run->end_ns = GW_MAX(run->end_ns, piece->run.end_ns);
    run->count += piece->run.count;
}

/* Returns the place after the lane's last. */
static const struct gw_log_place *join_lane(struct lane *lane, const struct gw_encoder *encoder,
                                            const struct gw_log_place *first)
{
    const struct gw_log_place *place = first, *end = encoder->places.at + encoder->places.len;
    lane->runs.len = lane->bytes.len = 0;
    for (; place < end && share_lane(first, place); place++) {
        struct gw_log_piece piece;
        const char *ahead = encoder->log.at + (end - place > PIECES_AHEAD ? place[PIECES_AHEAD].offset : 0);
        __builtin_prefetch(ahead);
        __builtin_prefetch(ahead + CACHE_LINE_BYTES);
        gw_encoder_piece(encoder, place, &piece);
        if (lane->runs.len && can_join(lane, &piece)) {
            join(lane, &piece);
        } else {
            *GW_PUSH(lane->runs) = piece.run;
            gw_text_add(&lane->bytes, piece.run.bytes, piece.run.len);
        }
        lane->at_ns = piece.at_ns;
    }
    for (size_t i = 0, at = 0; i < lane->runs.len; at += lane->runs.at[i++].len)
        lane->runs.at[i].bytes = lane->bytes.at + at;
    return place;
}

void gw_pack_segment(struct gw_encoder *encoder, struct gw_compressor *compressor, struct gw_text *rows)
{
    gw_encoder_flush(encoder);
    struct gw_packer levels[GW_LEVELS_MAX] = { { compressor, &encoder->dictionary } };
    struct gw_summary_maker *maker = NULL;
    if (encoder->count >= INTERVALS_PER_LANE_MIN * sort_pieces(encoder) && encoder->log.len >= SUMMARY_WORTH_BYTES) {
        maker = gw_summary_maker_new(levels + 1, compressor);
        gw_summary_add_head(maker, &encoder->dictionary.head);
    }
    struct lane lane = { 0 };
    for (const struct gw_log_place *place = encoder->places.at, *next; place < encoder->places.at + encoder->places.len;
         place = next) {
        next = join_lane(&lane, encoder, place);
        for (size_t i = 0; i < lane.runs.len; i++)
            gw_packer_add(levels, &lane.runs.at[i], place->group, place->model);
        if (maker && place->group != GW_GROUP_INFERRED)
            gw_summary_add_lane(maker, place->group, lane.runs.at, lane.runs.len);
    }
    gw_pack_levels(levels, rows);
    for (size_t i = 0; i < GW_LEVELS_MAX; i++)
        gw_packer_fini(&levels[i]);
    gw_summary_maker_free(maker);
    free(lane.runs.at);
    free(lane.bytes.at);
}

static bool is_worth_having(const struct gw_packer *level, const struct gw_packer *finer)
{
    return level->plain_bytes && finer->plain_bytes >= SUMMARY_WORTH_BYTES && gw_summary_shrinks(level, finer);
}

void gw_pack_levels(struct gw_packer levels[GW_LEVELS_MAX], struct gw_text *rows)
{
    const size_t first = !levels[0].plain.len;
    struct gw_item items[GW_SEGMENT_LEVEL + GW_LEVELS_MAX] = { GW_INT(levels[first].begin_ns),
                                                               GW_INT(levels[first].end_ns) };
    for (size_t i = first; i < GW_LEVELS_MAX && (i == first || is_worth_having(&levels[i], &levels[i - 1])); i++) {
        gw_packer_finish(&levels[i]);
        items[GW_SEGMENT_LEVEL + i] = GW_BLOB(levels[i].level.at, levels[i].level.len);
    }
    gw_row_put(rows, GW_TABLE_SEGMENT, items, GW_COUNT(items));
}
