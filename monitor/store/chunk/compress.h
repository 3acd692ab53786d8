/* Compression. The first byte says whether the rest is plain (0) or one zstd frame with a checksum (1). */
#pragma once

#include "core/text.h"

/* A zeroed one is ready. It serves one thread. */
struct gw_compressor {
    struct ZSTD_CCtx_s *packer;
    struct ZSTD_DCtx_s *unpacker;
};

void gw_compressor_fini(struct gw_compressor *compressor);

/* Both replace what `out` holds. */
void gw_compress(struct gw_compressor *compressor, const struct gw_text *plain, struct gw_text *out);
bool gw_decompress(struct gw_compressor *compressor, const void *bytes, size_t len, size_t plain_max,
                   struct gw_text *out);
