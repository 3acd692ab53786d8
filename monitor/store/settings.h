#pragma once

#include "monitor/settings/declaration.h"

/* So much of the timeline, compressed, makes a digest. A question measures up to twice that for itself. */
#define GW_DIGEST_BYTES (16 << 20)

struct gw_store_settings {
    const char *path, *relay_dir;
    uint64_t size_max_bytes;
    int64_t age_max_ns, detail_age_max_ns; /* 0 for no limit. */

    uint64_t digest_bytes;
    bool is_durable; /* Each commit waits for the disk. */

    /* These are not options, but follow from those of other parts. */
    bool is_wanted;         /* Without a path, keep a bounded recent window in memory. */
    unsigned spool_records; /* Also keep each commit as a batch, with the totals and these types of record. */
    /* With the bit for intervals, they and inferred events travel for the sources that match one of these shell
     * patterns, or for all if there is none. */
    const char *const *spool_sources;
    size_t spool_source_count;
};

extern const struct gw_declaration gw_store_declaration;
