/* Compression. The first byte says whether the rest is plain (0) or one zstd frame with a checksum (1). */
#pragma once

#include "core/text.h"

/* To skim takes out little more than long repeats, and is ten times as fast. */
enum gw_effort { GW_SKIM, GW_SQUEEZE, GW_EFFORT_COUNT };

/* A zeroed one is ready. It serves one thread. */
struct gw_compressor {
    struct ZSTD_CCtx_s *packers[GW_EFFORT_COUNT];
    struct ZSTD_DCtx_s *unpacker;
};

void gw_compressor_fini(struct gw_compressor *compressor);

/* Appends to `out`, and returns how many bytes. */
size_t gw_compress(struct gw_compressor *compressor, enum gw_effort effort, const struct gw_text *plain,
                   struct gw_text *out);

/* Replaces what `out` holds. */
bool gw_decompress(struct gw_compressor *compressor, const void *bytes, size_t len, size_t plain_max,
                   struct gw_text *out);
