/* Macros and arithmetic that every folder uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define GW_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define GW_MIN(a, b) ((a) < (b) ? (a) : (b))
#define GW_MAX(a, b) ((a) > (b) ? (a) : (b))
#define GW_CLAMP(value, low, high) GW_MAX(low, GW_MIN(value, high))
#define GW_ORDER(a, b) (((a) > (b)) - ((a) < (b))) /* -1, 0 or 1, for qsort. */
#define GW_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define GW_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define GW_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define GW_UNPREDICTABLE(condition) __builtin_expect_with_probability(!!(condition), 1, 0.5)
#define GW_INLINE static inline __attribute__((always_inline))
#define GW_APART static __attribute__((noinline)) /* So that its caller needs few registers. */
#define GW_BIT(n) (UINT64_C(1) << (n))

/* Every time lies within these two, so the difference of any two times fits an int64_t. */
#define GW_TIME_MIN (-(INT64_C(1) << 62) + 1)
#define GW_TIME_MAX ((INT64_C(1) << 62) - 1)
#define GW_NS_PER_MS INT64_C(1000000)
#define GW_NS_PER_S INT64_C(1000000000)

/* No index, no CPU, no thread: whichever the field holds. */
#define GW_NONE UINT32_MAX

/* Folds value into hash, which must be a constant or a hash already: two plain numbers would collide whenever they
 * differ in the same bits. Gap ids are built from it, so its results are part of the record format. */
static inline uint64_t gw_hash(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ (hash >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return hash ^ (hash >> 29);
}

static inline uint64_t gw_hash_bytes(const char *bytes, size_t len)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < len; i++)
        hash = (hash ^ (uint8_t)bytes[i]) * UINT64_C(0x100000001b3);
    return gw_hash(hash, len);
}

static inline uint64_t gw_hash_text(uint64_t hash, const char *text)
{
    return gw_hash(hash, text ? gw_hash_bytes(text, strlen(text)) : 0);
}

#define GW_CACHE_LINE_BYTES 64

GW_INLINE void gw_prefetch(const void *at, size_t len)
{
    for (size_t offset = 0; offset < len; offset += GW_CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)at + offset, 1);
    __builtin_prefetch((const char *)at + len - 1, 1);
}

static inline uint64_t gw_add_saturated(uint64_t a, uint64_t b)
{
    return a + b < a ? UINT64_MAX : a + b;
}

/* Durations overlap, across CPUs and threads, so a sum can pass any of them. It is held to the range of a time. */
static inline int64_t gw_add_ns(int64_t a_ns, int64_t b_ns)
{
    int64_t sum_ns;
    if (__builtin_add_overflow(a_ns, b_ns, &sum_ns))
        sum_ns = b_ns < 0 ? GW_TIME_MIN : GW_TIME_MAX;
    return GW_CLAMP(sum_ns, GW_TIME_MIN, GW_TIME_MAX);
}

/* Held to the same range. A plain cast will not do: the longest durations round up to 2^63. */
static inline int64_t gw_whole_ns(double ns)
{
    return ns >= 0x1p62 ? GW_TIME_MAX : ns > -0x1p62 ? (int64_t)ns : GW_TIME_MIN;
}
