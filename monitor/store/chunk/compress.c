#include "monitor/store/chunk/compress.h"

#include <zstd.h>

#define LEVEL 1
#define MATCH_BYTES 7
#define HASH_BITS 8
#define WORTH_BYTES 64
#define RATIO_MAX 32768 /* No frame does better, so one that claims to is refused before memory is set aside. */

enum { PLAIN, ZSTD };

void gw_compressor_fini(struct gw_compressor *compressor)
{
    ZSTD_freeCCtx(compressor->packer);
    ZSTD_freeDCtx(compressor->unpacker);
}

void gw_compress(struct gw_compressor *compressor, const struct gw_text *plain, struct gw_text *out)
{
    if (!compressor->packer && (compressor->packer = ZSTD_createCCtx())) {
        ZSTD_CCtx_setParameter(compressor->packer, ZSTD_c_compressionLevel, LEVEL);
        ZSTD_CCtx_setParameter(compressor->packer, ZSTD_c_checksumFlag, 1);
        /* Durations hardly repeat, so looking less for matches halves the time and adds 3% to the size. */
        ZSTD_CCtx_setParameter(compressor->packer, ZSTD_c_minMatch, MATCH_BYTES);
        ZSTD_CCtx_setParameter(compressor->packer, ZSTD_c_hashLog, HASH_BITS);
    }
    out->len = 0;
    const size_t room = ZSTD_compressBound(plain->len);
    char *at = gw_text_room(out, 1 + room);
    const size_t len = compressor->packer && plain->len >= WORTH_BYTES
                           ? ZSTD_compress2(compressor->packer, at + 1, room, plain->at, plain->len)
                           : 0;
    const bool is_plain = !len || ZSTD_isError(len);
    at[0] = is_plain ? PLAIN : ZSTD;
    out->len = is_plain ? 1 : 1 + len;
    if (is_plain && plain->len)
        gw_text_add(out, plain->at, plain->len);
}

bool gw_decompress(struct gw_compressor *compressor, const void *bytes, size_t len, size_t plain_max,
                   struct gw_text *out)
{
    const char *at = bytes;
    out->len = 0;
    if (len && at[0] == PLAIN && len - 1 <= plain_max) {
        gw_text_add(out, at + 1, len - 1);
        return true;
    }
    if (!len || at[0] != ZSTD)
        return false;
    if (!compressor->unpacker)
        compressor->unpacker = gw_checked(ZSTD_createDCtx());
    const unsigned long long size = ZSTD_getFrameContentSize(at + 1, len - 1);
    if (size > plain_max || size / RATIO_MAX > len ||
        ZSTD_decompressDCtx(compressor->unpacker, gw_text_room(out, size), size, at + 1, len - 1) != size)
        return false;
    out->len = size;
    return true;
}
