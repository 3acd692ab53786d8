#include "monitor/stays/spread.h"

#include "core/gap.h"

#include <stdlib.h>

#define MILLION 1000000
#define COUNT_MAX (UINT64_C(1) << 40) /* Stands for any number of stays, and can be multiplied by a million. */

int64_t gw_bucket_least_ns(unsigned bucket)
{
    const unsigned kept = GW_MIN(bucket, GW_BUCKET_MAX);
    return kept < 256 ? kept : (kept % 128 + 128) * (INT64_C(1) << (kept / 128 - 1));
}

int64_t gw_bucket_most_ns(unsigned bucket)
{
    return bucket >= GW_BUCKET_MAX ? GW_UNBOUNDED : gw_bucket_least_ns(bucket + 1) - 1;
}

void gw_sorter_sort(struct gw_sorter *sorter)
{
    sorter->sorted.len = 0;
    for (size_t top = 0; top < GW_COUNT(sorter->used_words); top++) {
        for (uint64_t *words = &sorter->used_words[top]; *words; *words &= *words - 1) {
            const size_t word = top * 64 + (size_t)__builtin_ctzll(*words);
            GW_RESERVE(sorter->sorted, sorter->sorted.len + 64);
            for (uint64_t bits = sorter->used[word]; bits; bits &= bits - 1) {
                const size_t code = word * 64 + (size_t)__builtin_ctzll(bits);
                sorter->sorted.at[sorter->sorted.len++] =
                    (struct gw_code_count){ (uint32_t)code, sorter->counts[code] };
                sorter->counts[code] = 0;
            }
            sorter->used[word] = 0;
        }
    }
}

void gw_sorter_free(struct gw_sorter *sorter)
{
    if (sorter)
        free(sorter->sorted.at);
    free(sorter);
}

void gw_extremes_add(struct gw_extremes *sum, const struct gw_extremes *more)
{
    sum->sure_ns = GW_MAX(sum->sure_ns, more->sure_ns);
    sum->seen_ns = GW_MAX(sum->seen_ns, more->seen_ns);
    sum->guessed_ns = GW_MAX(sum->guessed_ns, more->guessed_ns);
    sum->most_ns = GW_MAX(sum->most_ns, more->most_ns);
    sum->room_ns = GW_MAX(sum->room_ns, more->room_ns);
    sum->open_ns = GW_MAX(sum->open_ns, more->open_ns);
    sum->hidden = gw_add_saturated(sum->hidden, more->hidden);
    sum->strays = gw_add_saturated(sum->strays, more->strays);
}

struct gw_spread gw_spread_of(struct gw_sorter *sorter, const struct gw_extremes *extremes, bool has_free_room)
{
    struct gw_spread spread = { .extremes = *extremes, has_free_room };
    gw_sorter_sort(sorter);
    for (size_t i = 0; i < sorter->sorted.len; i++) {
        struct gw_code_count *item = &sorter->sorted.at[i];
        const size_t share = item->code >> GW_BUCKET_BITS;
        item->code %= 1U << GW_BUCKET_BITS;
        item->count = GW_MIN(gw_add_saturated(item->count, spread.shares[share].len ? item[-1].count : 0), COUNT_MAX);
        if (!spread.shares[share].len++)
            spread.shares[share].at = item;
    }
    return spread;
}

/* In the buckets before this one. */
static uint64_t below(const struct gw_spread *spread, enum gw_share share, unsigned bucket)
{
    const struct gw_code_count *items = spread->shares[share].at;
    size_t low = 0;
    for (size_t high = spread->shares[share].len; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (items[middle].code < bucket)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? items[low - 1].count : 0;
}

static uint64_t total(const struct gw_spread *spread, enum gw_share share)
{
    return spread->shares[share].len ? spread->shares[share].at[spread->shares[share].len - 1].count : 0;
}

static uint64_t measured_below(const struct gw_spread *spread, unsigned bucket)
{
    return below(spread, GW_SHARE_EXACT, bucket) + below(spread, GW_SHARE_UNPROVED, bucket);
}

static uint64_t sure_count(const struct gw_spread *spread)
{
    return total(spread, GW_SHARE_EXACT) + total(spread, GW_SHARE_UNPROVED) + total(spread, GW_SHARE_SURE_LEAST);
}

static uint64_t estimated_below(const struct gw_spread *spread, unsigned bucket)
{
    return measured_below(spread, bucket) + below(spread, GW_SHARE_GUESSED, bucket);
}

/* The most hidden stays that can be in this bucket or a later one. Those of one instance cannot overlap, so they must
 * fit its stretches end to end. */
static uint64_t hidden_from(const struct gw_spread *spread, unsigned bucket)
{
    const uint64_t most = GW_MIN(spread->extremes.hidden, COUNT_MAX);
    const int64_t least_ns = gw_bucket_least_ns(bucket);
    if (least_ns > spread->extremes.room_ns || bucket > GW_BUCKET_MAX)
        return 0;
    if (spread->has_free_room || !least_ns)
        return most;
    const struct gw_code_count *rooms = spread->shares[GW_SHARE_ROOM].at;
    double fitting = 0;
    for (size_t i = spread->shares[GW_SHARE_ROOM].len; i-- && rooms[i].code >= bucket && fitting < (double)most;) {
        const int64_t each = gw_bucket_most_ns(rooms[i].code) / least_ns;
        fitting += (double)(rooms[i].count - (i ? rooms[i - 1].count : 0)) * (double)each;
    }
    return fitting < (double)most ? (uint64_t)fitting : most;
}

/* The most unproved stays in these buckets that can in truth be shorter: each hidden stay can cut one short. */
static uint64_t cut_short(const struct gw_spread *spread, unsigned first_bucket, unsigned end_bucket)
{
    const uint64_t unproved =
        below(spread, GW_SHARE_UNPROVED, end_bucket) - below(spread, GW_SHARE_UNPROVED, first_bucket);
    return GW_MIN(unproved, spread->extremes.hidden);
}

static struct gw_range range_of(int64_t min, int64_t estimate, int64_t max)
{
    return (struct gw_range){ min, GW_CLAMP(estimate, min, max), GW_MAX(min, max) };
}

static struct gw_range count_range(uint64_t min, uint64_t estimate, uint64_t max)
{
    return range_of((int64_t)min, (int64_t)estimate, max >= COUNT_MAX ? GW_UNBOUNDED : (int64_t)max);
}

struct gw_range gw_spread_count(const struct gw_spread *spread)
{
    return count_range(sure_count(spread), estimated_below(spread, GW_BUCKET_MAX + 1),
                       sure_count(spread) + total(spread, GW_SHARE_MAYBE_LEAST) + hidden_from(spread, 0));
}

struct gw_range gw_spread_between(const struct gw_spread *spread, unsigned first_bucket, unsigned last_bucket)
{
    const unsigned end = last_bucket + 1;
    const uint64_t measured = measured_below(spread, end) - measured_below(spread, first_bucket);
    const uint64_t starting = below(spread, GW_SHARE_SURE_LEAST, end) + below(spread, GW_SHARE_MAYBE_LEAST, end);
    const uint64_t over =
        below(spread, GW_SHARE_SURE_MOST, first_bucket) + below(spread, GW_SHARE_MAYBE_MOST, first_bucket);
    return count_range(measured - cut_short(spread, first_bucket, end),
                       estimated_below(spread, end) - estimated_below(spread, first_bucket),
                       measured + starting - GW_MIN(over, starting) + hidden_from(spread, first_bucket) +
                           cut_short(spread, end, GW_BUCKET_MAX + 1));
}

struct gw_range gw_spread_longest(const struct gw_spread *spread)
{
    const struct gw_extremes *extremes = &spread->extremes;
    const int64_t least_ns = GW_MAX(extremes->sure_ns, extremes->seen_ns);
    return range_of(least_ns, extremes->guessed_ns,
                    GW_MAX(GW_MAX(least_ns, extremes->most_ns), extremes->hidden ? extremes->room_ns : 0));
}

static bool reaches_rank(uint64_t at_or_below, uint64_t count, uint32_t millionths)
{
    return at_or_below && at_or_below * MILLION >= count * millionths;
}

/* Each says whether the percentile is at or below a bucket. It can be, if every stay that may not have happened did so
 * only where it is that short. */
static bool can_be_within(const struct gw_spread *spread, unsigned bucket, uint32_t millionths)
{
    const uint64_t helping = below(spread, GW_SHARE_MAYBE_LEAST, bucket + 1) + hidden_from(spread, 0);
    return reaches_rank(measured_below(spread, bucket + 1) + below(spread, GW_SHARE_SURE_LEAST, bucket + 1) + helping +
                            cut_short(spread, bucket + 1, GW_BUCKET_MAX + 1),
                        sure_count(spread) + helping, millionths);
}

/* It must be, if that holds even with only those that can be longer. */
static bool must_be_within(const struct gw_spread *spread, unsigned bucket, uint32_t millionths)
{
    const uint64_t count = sure_count(spread) + total(spread, GW_SHARE_MAYBE_MOST) -
                           below(spread, GW_SHARE_MAYBE_MOST, bucket + 1) + hidden_from(spread, bucket + 1);
    return !count || reaches_rank(measured_below(spread, bucket + 1) + below(spread, GW_SHARE_SURE_MOST, bucket + 1),
                                  count, millionths);
}

static bool seems_within(const struct gw_spread *spread, unsigned bucket, uint32_t millionths)
{
    const uint64_t count = estimated_below(spread, GW_BUCKET_MAX + 1);
    return !count || reaches_rank(estimated_below(spread, bucket + 1), count, millionths);
}

static unsigned first_bucket(const struct gw_spread *spread, uint32_t millionths,
                             bool (*is_within)(const struct gw_spread *, unsigned, uint32_t))
{
    unsigned low = 0;
    for (unsigned high = GW_BUCKET_MAX; low < high;) {
        const unsigned middle = (low + high) / 2;
        if (is_within(spread, middle, millionths))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct gw_range gw_spread_percentile(const struct gw_spread *spread, uint32_t millionths)
{
    const struct gw_range count = gw_spread_count(spread), longest = gw_spread_longest(spread);
    /* Of so few, it is the longest. */
    if (GW_MIN(count.max, (int64_t)COUNT_MAX) * (MILLION - millionths) < MILLION)
        return longest;
    const unsigned likely = first_bucket(spread, millionths, seems_within);
    const int64_t likely_ns = gw_bucket_least_ns(likely);
    const int64_t most_ns = GW_MIN(gw_bucket_most_ns(first_bucket(spread, millionths, must_be_within)), longest.max);
    const int64_t least_ns = gw_bucket_least_ns(first_bucket(spread, millionths, can_be_within));
    return range_of(GW_MIN(least_ns, most_ns),
                    GW_MIN(likely_ns + (gw_bucket_most_ns(likely) - likely_ns) / 2, longest.estimate), most_ns);
}
