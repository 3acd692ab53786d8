#include "monitor/alert/gauge.h"

#define LIMIT_BUCKET 6
#define STEP_NS (5 * GW_NS_PER_S)
#define STAYS_MIN 500    /* That a percentile is taken over. */
#define FIRST_STAYS 100  /* Until there have been so many, the rest are taken to be in time. */
#define OVER_TOLERATED 5 /* Fewer say little of a percentile. */

double gw_gauge_bucket_ns(const struct gw_gauge *gauge, size_t bucket)
{
    return (double)gauge->limit->ns * (1 << bucket) / (1 << LIMIT_BUCKET);
}

static void observe(struct gw_gauge *gauge, int64_t ns)
{
    size_t bucket = 0;
    while (bucket < GW_GAUGE_BUCKETS && (double)ns > gw_gauge_bucket_ns(gauge, bucket))
        bucket++;
    gauge->buckets[bucket]++;
    gauge->sum_ns += (double)ns;
}

static double count_of(uint64_t count)
{
    return count == GW_COUNT_UNKNOWN ? 1e15 : (double)count;
}

void gw_gauge_lose(struct gw_gauge *gauge, uint64_t events)
{
    gauge->steps[gauge->step].lost += count_of(events);
}

/* Of all stays, how many may be past the limit. */
static double share_allowed(const struct gw_gauge *gauge)
{
    return (1000000 - gw_figure_millionths(gauge->limit->figure)) / 1e6;
}

static void add_to_step(struct gw_gauge *gauge, const struct gw_stay *stay, bool is_over, bool may_be_over)
{
    struct gw_gauge_step *step = &gauge->steps[gauge->step];
    if (stay->end_ns - step->begin_ns >= STEP_NS && step->sure * GW_GAUGE_STEPS >= STAYS_MIN) {
        step = &gauge->steps[gauge->step = (gauge->step + 1) % GW_GAUGE_STEPS];
        *step = (struct gw_gauge_step){ 0 };
    }
    step->begin_ns = step->sure ? step->begin_ns : stay->end_ns;
    if (stay->kind == GW_STAY_HIDDEN) {
        const int64_t fitting = (stay->end_ns - stay->begin_ns) / gauge->limit->ns;
        step->hidden += count_of(stay->count);
        step->hidden_over += (double)fitting;
    } else if (stay->kind == GW_STAY_POSSIBLE) {
        step->possible++;
        step->possible_over += may_be_over;
    } else {
        step->sure++;
        step->sure_over += is_over;
        step->unsure_over += may_be_over && !is_over;
    }
}

struct gw_gauge_step gw_gauge_recent(const struct gw_gauge *gauge)
{
    struct gw_gauge_step sum = { 0 };
    for (const struct gw_gauge_step *step = gauge->steps; step < gauge->steps + GW_GAUGE_STEPS; step++) {
        sum.sure += step->sure;
        sum.sure_over += step->sure_over;
        sum.unsure_over += step->unsure_over;
        sum.possible += step->possible;
        sum.possible_over += step->possible_over;
        sum.hidden += step->hidden;
        sum.hidden_over += step->hidden_over;
        sum.lost += step->lost;
    }
    sum.hidden = GW_MIN(sum.hidden, sum.lost / gauge->limit->measure.shared_cost);
    sum.hidden_over = GW_MIN(sum.hidden_over, sum.hidden);
    return sum;
}

static bool is_too_many(const struct gw_gauge *gauge, double over, double all)
{
    return over > OVER_TOLERATED && over > GW_MAX(all, FIRST_STAYS) * share_allowed(gauge);
}

static enum gw_breach judge_percentile(const struct gw_gauge *gauge, bool is_over)
{
    const struct gw_gauge_step sum = gw_gauge_recent(gauge);
    const double added_over = sum.possible_over + sum.hidden_over;
    if (is_too_many(gauge, sum.sure_over, sum.sure + sum.possible + sum.hidden))
        return is_over ? GW_BREACH_CERTAIN : GW_BREACH_NONE;
    return is_too_many(gauge, sum.sure_over + sum.unsure_over + added_over, sum.sure + added_over) ? GW_BREACH_POSSIBLE
                                                                                                   : GW_BREACH_NONE;
}

enum gw_breach gw_gauge_take(struct gw_gauge *gauge, const struct gw_stay *stay)
{
    const struct gw_limit *limit = gauge->limit;
    const enum gw_stay_kind kind = stay->kind;
    const bool is_sure = kind == GW_STAY_EXACT || kind == GW_STAY_BOUNDED || kind == GW_STAY_OPEN;
    const bool is_over = is_sure && stay->least_ns >= limit->ns,
               may_be_over = stay->end_ns - stay->begin_ns >= limit->ns;
    const bool is_percentile = limit->figure != GW_MAXIMUM;
    if (kind == GW_STAY_GUESSED || (kind == GW_STAY_OPEN && is_percentile))
        return GW_BREACH_NONE;
    if (kind == GW_STAY_EXACT || (kind == GW_STAY_UNPROVED && stay->least_ns))
        observe(gauge, stay->least_ns);
    if (is_percentile)
        add_to_step(gauge, stay, is_over, may_be_over);
    if (!may_be_over)
        return GW_BREACH_NONE;
    const enum gw_breach breach = is_over ? GW_BREACH_CERTAIN : GW_BREACH_POSSIBLE;
    gauge->breaches[breach] += kind != GW_STAY_OPEN;
    return is_percentile ? judge_percentile(gauge, is_over) : breach;
}
