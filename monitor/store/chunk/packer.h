/* Makes one level of a segment from its runs, which must come in the order of their groups. */
#pragma once

#include "monitor/store/chunk/compress.h"
#include "monitor/store/chunk/dictionary.h"

#define GW_RUN_BYTES 8192 /* A chunk is cut after about this many, and so is a run of records. */

/* Zero it, and set the first two. */
struct gw_packer {
    struct gw_compressor *compressor;
    const struct gw_dictionary *dictionary;
    size_t plain_bytes; /* Of its runs, less those of inferred events. */
    int64_t begin_ns, end_ns;
    struct gw_text plain, entries, level;
    uint32_t chunk_count, chunks_to_skim, backoff;
    struct gw_chunk_entry entry;
    int64_t entry_before_ns, run_before_ns;
    GW_VECTOR(uint64_t) model_bits; /* By the index of a name. 0 until it is needed. */
};

void gw_packer_add(struct gw_packer *packer, const struct gw_packed_run *run, int64_t group, uint32_t model);
void gw_packer_finish(struct gw_packer *packer); /* Leaves the result in `level`. There must have been a run. */
void gw_packer_fini(struct gw_packer *packer);
