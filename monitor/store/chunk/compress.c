#include "monitor/store/chunk/compress.h"

#include <zstd.h>

#define SQUEEZE_LEVEL 1
#define SKIM_LEVEL (-200)
#define MATCH_BYTES 7
#define HASH_BITS 8
#define WORTH_BYTES 64
#define RATIO_MAX 32768 /* No frame does better, so one that claims to is refused before memory is set aside. */

enum { PLAIN, ZSTD };

void gw_compressor_fini(struct gw_compressor *compressor)
{
    for (size_t i = 0; i < GW_EFFORT_COUNT; i++)
        ZSTD_freeCCtx(compressor->packers[i]);
    ZSTD_freeDCtx(compressor->unpacker);
}

static ZSTD_CCtx *new_packer(enum gw_effort effort)
{
    ZSTD_CCtx *packer = gw_checked(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(packer, ZSTD_c_compressionLevel, effort == GW_SKIM ? SKIM_LEVEL : SQUEEZE_LEVEL);
    ZSTD_CCtx_setParameter(packer, ZSTD_c_checksumFlag, 1);
    /* Durations hardly repeat, so looking less for matches halves the time and adds 3% to the size. */
    ZSTD_CCtx_setParameter(packer, ZSTD_c_minMatch, MATCH_BYTES);
    ZSTD_CCtx_setParameter(packer, ZSTD_c_hashLog, HASH_BITS);
    return packer;
}

size_t gw_compress(struct gw_compressor *compressor, enum gw_effort effort, const struct gw_text *plain,
                   struct gw_text *out)
{
    if (!compressor->packers[effort])
        compressor->packers[effort] = new_packer(effort);
    const size_t room = ZSTD_compressBound(plain->len);
    char *at = gw_text_room(out, 1 + room);
    size_t len = plain->len >= WORTH_BYTES
                     ? ZSTD_compress2(compressor->packers[effort], at + 1, room, plain->at, plain->len)
                     : 0;
    at[0] = !len || ZSTD_isError(len) ? PLAIN : ZSTD;
    if (at[0] == PLAIN && (len = plain->len))
        memcpy(at + 1, plain->at, len);
    out->len += 1 + len;
    return 1 + len;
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
