#include "monitor/store/chunk/pack.h"

#include "monitor/store/chunk/rows.h"
#include "monitor/store/chunk/summary.h"

#include <stdlib.h>

#define SUMMARY_WORTH_BYTES 4096 /* A level that is smaller is read as fast as its summary would be. */
/* With fewer, a summary would be mostly the same names of lanes. */
#define INTERVALS_PER_RUN_MIN 12
#define CELLS_PER_RUN_MIN 2
#define RUNS_AHEAD 8

struct packer {
    struct gw_compressor *compressor;
    struct gw_text plain, compressed, entries, chunks;
    uint32_t chunk_count;
    struct gw_chunk_entry entry;
    int64_t entry_before_ns, run_before_ns;
};

/* Enough of a draft to order most without a look at it. */
struct place {
    int64_t group;
    uint32_t model, index;
};

static int by_lane(const void *left, const void *right, void *runs)
{
    const struct place *a = left, *b = right;
    if (a->group != b->group || a->model != b->model)
        return a->group != b->group ? GW_ORDER(a->group, b->group) : GW_ORDER(a->model, b->model);
    const struct gw_draft *x = (struct gw_draft *)runs + a->index, *y = (struct gw_draft *)runs + b->index;
    return x->tid != y->tid ? GW_ORDER(x->tid, y->tid) : x->key != y->key ? GW_ORDER(x->key, y->key) : GW_ORDER(x, y);
}

/* The runs of one lane stay in order. */
static void sort_runs(struct gw_encoder *encoder)
{
    const size_t count = encoder->runs.len;
    struct place *order = gw_resize(NULL, count, sizeof *order);
    struct gw_draft *sorted = gw_resize(NULL, count, sizeof *sorted);
    for (uint32_t i = 0; i < count; i++)
        order[i] = (struct place){ encoder->runs.at[i].group, encoder->runs.at[i].model, i };
    qsort_r(order, count, sizeof *order, by_lane, encoder->runs.at);
    for (size_t i = 0; i < count; i++)
        sorted[i] = encoder->runs.at[order[i].index];
    free(order);
    free(encoder->runs.at);
    encoder->runs.at = sorted;
    encoder->runs.cap = count;
}

static void end_chunk(struct packer *packer)
{
    const struct gw_chunk_entry *entry = &packer->entry;
    gw_put_signed(&packer->entries, entry->first_group);
    gw_put_signed(&packer->entries, entry->last_group);
    gw_put_signed(&packer->entries, entry->begin_ns - packer->entry_before_ns);
    gw_put_unsigned(&packer->entries, (uint64_t)(entry->end_ns - entry->begin_ns));
    gw_put_unsigned(&packer->entries, entry->models);
    packer->entry_before_ns = entry->begin_ns;
    gw_compress(packer->compressor, &packer->plain, &packer->compressed);
    gw_put_unsigned(&packer->entries, packer->compressed.len);
    gw_text_add(&packer->chunks, packer->compressed.at, packer->compressed.len);
    packer->chunk_count++;
    packer->plain.len = 0;
}

static void put_run(struct packer *packer, const struct gw_draft *run, uint64_t model_bit)
{
    struct gw_chunk_entry *entry = &packer->entry;
    if (packer->plain.len > GW_RUN_BYTES / 4 && packer->plain.len + run->bytes.len > GW_RUN_BYTES)
        end_chunk(packer);
    if (!packer->plain.len) {
        *entry = (struct gw_chunk_entry){ run->group, run->group, run->begin_ns, run->end_ns };
        packer->run_before_ns = 0;
    }
    entry->last_group = run->group;
    entry->begin_ns = GW_MIN(entry->begin_ns, run->begin_ns);
    entry->end_ns = GW_MAX(entry->end_ns, run->end_ns);
    entry->models |= model_bit;
    gw_put_signed(&packer->plain, run->begin_ns - packer->run_before_ns);
    gw_put_unsigned(&packer->plain, (uint64_t)(run->end_ns - run->begin_ns));
    gw_put_unsigned(&packer->plain, (uint64_t)run->blur_ns);
    gw_put_bytes(&packer->plain, run->bytes.at, run->bytes.len);
    packer->run_before_ns = run->begin_ns;
}

static struct gw_text pack_level(struct packer *packer, const struct gw_encoder *encoder)
{
    const struct gw_head *head = &encoder->head;
    packer->chunk_count = 0;
    packer->entries.len = packer->chunks.len = packer->plain.len = 0;
    packer->entry_before_ns = 0;
    for (size_t i = 0; i < encoder->runs.len; i++) {
        const struct gw_draft *run = &encoder->runs.at[i];
        __builtin_prefetch(encoder->runs.at[GW_MIN(i + RUNS_AHEAD, encoder->runs.len - 1)].bytes.at);
        put_run(packer, run, gw_model_bit(head->strings.at[run->model]));
    }
    end_chunk(packer);

    gw_put_unsigned(&packer->plain, head->strings.len - 1);
    for (size_t i = 1; i < head->strings.len; i++)
        gw_put_bytes(&packer->plain, head->strings.at[i], strlen(head->strings.at[i]));
    gw_put_unsigned(&packer->plain, head->forms.len);
    if (head->forms.len)
        gw_text_add(&packer->plain, encoder->form_bytes.at, encoder->form_bytes.len);
    gw_put_unsigned(&packer->plain, packer->chunk_count);
    gw_text_add(&packer->plain, packer->entries.at, packer->entries.len);
    gw_compress(packer->compressor, &packer->plain, &packer->compressed);

    struct gw_text level = { 0 };
    gw_text_room(&level, GW_HEAD_AT + packer->compressed.len + packer->chunks.len);
    while (level.len < GW_HEAD_AT) {
        level.at[level.len] = (char)(packer->compressed.len >> 8 * level.len);
        level.len++;
    }
    gw_text_add(&level, packer->compressed.at, packer->compressed.len);
    gw_text_add(&level, packer->chunks.at, packer->chunks.len);
    return level;
}

static size_t plain_bytes(const struct gw_encoder *encoder)
{
    size_t bytes = 0;
    for (size_t i = 0; i < encoder->runs.len; i++)
        bytes += encoder->runs.at[i].group == GW_GROUP_INFERRED ? 0 : encoder->runs.at[i].bytes.len;
    return bytes;
}

static bool may_shrink(const struct gw_encoder *level)
{
    const size_t items_min = level->has_cells ? CELLS_PER_RUN_MIN : INTERVALS_PER_RUN_MIN;
    return level->count >= items_min * level->runs.len && plain_bytes(level) >= SUMMARY_WORTH_BYTES;
}

void gw_pack_segment(struct gw_encoder *encoder, struct gw_compressor *compressor, struct gw_text *rows)
{
    struct gw_encoder *levels[GW_LEVELS_MAX] = { encoder };
    unsigned count = 1;
    sort_runs(encoder);
    if (encoder->has_cells)
        levels[count++] = gw_summarise(encoder, 1);
    while (count < GW_LEVELS_MAX && may_shrink(levels[count - 1])) {
        levels[count] = gw_summarise(levels[count - 1], count);
        if (plain_bytes(levels[count]) > plain_bytes(levels[count - 1]) / 2)
            break;
        count++;
    }
    int64_t begin_ns = GW_TIME_MAX, end_ns = GW_TIME_MIN;
    for (size_t i = 0; i < encoder->runs.len; i++) {
        begin_ns = GW_MIN(begin_ns, encoder->runs.at[i].begin_ns);
        end_ns = GW_MAX(end_ns, encoder->runs.at[i].end_ns);
    }

    struct packer packer = { compressor };
    struct gw_item items[GW_SEGMENT_LEVEL + GW_LEVELS_MAX] = { GW_INT(begin_ns), GW_INT(end_ns) };
    struct gw_text packed[GW_LEVELS_MAX] = { 0 };
    for (unsigned level = encoder->has_cells; level < count; level++) {
        packed[level] = pack_level(&packer, levels[level]);
        items[GW_SEGMENT_LEVEL + level] = GW_BLOB(packed[level].at, packed[level].len);
    }
    gw_row_put(rows, GW_TABLE_SEGMENT, items, GW_COUNT(items));
    for (unsigned level = 0; level < GW_LEVELS_MAX; level++) {
        gw_encoder_free(level ? levels[level] : NULL);
        free(packed[level].at);
    }
    free(packer.plain.at);
    free(packer.compressed.at);
    free(packer.entries.at);
    free(packer.chunks.at);
}
