#include "monitor/store/chunk/packer.h"

#include <stdlib.h>

/* Chunks of little but durations cost the most to compress, and gain the least. After each that shrinks by less than
 * this share, more and more of the next are only skimmed. */
#define WORTH_ONE_IN 5
#define CHUNKS_SKIMMED_MAX 32

static void end_chunk(struct gw_packer *packer)
{
    const struct gw_chunk_entry *entry = &packer->entry;
    gw_put_signed(&packer->entries, entry->first_group);
    gw_put_signed(&packer->entries, entry->last_group);
    gw_put_signed(&packer->entries, entry->begin_ns - packer->entry_before_ns);
    gw_put_unsigned(&packer->entries, (uint64_t)(entry->end_ns - entry->begin_ns));
    gw_put_unsigned(&packer->entries, entry->models);
    packer->entry_before_ns = entry->begin_ns;
    const size_t len =
        gw_compress(packer->compressor, packer->chunks_to_skim ? GW_SKIM : GW_SQUEEZE, &packer->plain, &packer->level);
    if (packer->chunks_to_skim) {
        packer->chunks_to_skim--;
    } else {
        const bool has_paid = len <= packer->plain.len - packer->plain.len / WORTH_ONE_IN;
        packer->chunks_to_skim = packer->backoff = has_paid ? 0 : GW_MIN(2 * packer->backoff + 1, CHUNKS_SKIMMED_MAX);
    }
    gw_put_unsigned(&packer->entries, len);
    packer->chunk_count++;
    packer->plain.len = 0;
}

static uint64_t model_bit(struct gw_packer *packer, uint32_t model)
{
    while (packer->model_bits.len <= model)
        *GW_PUSH(packer->model_bits) = 0;
    if (!packer->model_bits.at[model])
        packer->model_bits.at[model] = gw_model_bit(packer->dictionary->head.strings.at[model]);
    return packer->model_bits.at[model];
}

void gw_packer_add(struct gw_packer *packer, const struct gw_packed_run *run, int64_t group, uint32_t model)
{
    struct gw_chunk_entry *entry = &packer->entry;
    if (packer->plain.len > GW_RUN_BYTES / 4 && packer->plain.len + run->len > GW_RUN_BYTES)
        end_chunk(packer);
    if (!packer->plain.len) {
        *entry = (struct gw_chunk_entry){ group, group, run->begin_ns, run->end_ns };
        packer->run_before_ns = 0;
    }
    const bool is_first = !packer->chunk_count && !packer->plain.len;
    packer->begin_ns = is_first ? run->begin_ns : GW_MIN(packer->begin_ns, run->begin_ns);
    packer->end_ns = is_first ? run->end_ns : GW_MAX(packer->end_ns, run->end_ns);
    entry->last_group = group;
    entry->begin_ns = GW_MIN(entry->begin_ns, run->begin_ns);
    entry->end_ns = GW_MAX(entry->end_ns, run->end_ns);
    entry->models |= model_bit(packer, model);
    gw_put_signed(&packer->plain, run->begin_ns - packer->run_before_ns);
    gw_put_unsigned(&packer->plain, (uint64_t)(run->end_ns - run->begin_ns));
    gw_put_unsigned(&packer->plain, (uint64_t)run->blur_ns);
    gw_put_bytes(&packer->plain, run->bytes, run->len);
    packer->run_before_ns = run->begin_ns;
    packer->plain_bytes += group == GW_GROUP_INFERRED ? 0 : run->len;
}

void gw_packer_finish(struct gw_packer *packer)
{
    end_chunk(packer);
    gw_put_dictionary(&packer->plain, packer->dictionary);
    gw_put_unsigned(&packer->plain, packer->chunk_count);
    gw_text_add(&packer->plain, packer->entries.at, packer->entries.len);
    gw_put_unsigned(&packer->plain, packer->dictionary->head.has_repeats);

    struct gw_text head = { 0 }, *level = &packer->level;
    gw_compress(packer->compressor, GW_SQUEEZE, &packer->plain, &head);
    gw_text_room(level, GW_HEAD_AT + head.len);
    memmove(level->at + GW_HEAD_AT + head.len, level->at, level->len);
    for (size_t i = 0; i < GW_HEAD_AT; i++)
        level->at[i] = (char)(head.len >> 8 * i);
    memcpy(level->at + GW_HEAD_AT, head.at, head.len);
    level->len += GW_HEAD_AT + head.len;
    free(head.at);
}

void gw_packer_fini(struct gw_packer *packer)
{
    free(packer->plain.at);
    free(packer->entries.at);
    free(packer->level.at);
    free(packer->model_bits.at);
}
