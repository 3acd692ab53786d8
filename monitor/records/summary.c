/* Passes the verdict on a summary. */
#include "monitor/records/record.h"

struct gw_doubts gw_summary_doubts(const struct gw_summary *summary)
{
    struct gw_doubts doubts = summary->doubts;
    if (!summary->is_complete)
        gw_doubts_note(&doubts, GW_DOUBT_INPUT_UNREAD);
    if (summary->is_from_counters)
        gw_doubts_note(&doubts, GW_DOUBT_COUNTERS_ONLY);
    else if (!summary->events && !summary->continues_run && summary->begin_ns > summary->end_ns && !summary->gaps)
        gw_doubts_note(&doubts, GW_DOUBT_NO_EVENTS);
    return doubts;
}

bool gw_summary_is_exact(const struct gw_summary *summary)
{
    /* These leave the tracer's own count whole. */
    const uint32_t harmless = 1U << GW_DOUBT_NO_EVENTS | 1U << GW_DOUBT_COUNTERS_ONLY | 1U << GW_DOUBT_TIME_BACKWARDS |
                              1U << GW_DOUBT_SWITCHES_ABSENT;
    return !(gw_summary_doubts(summary).found & ~harmless) && !summary->uncounted_gaps && !summary->packets_lost;
}

enum gw_verdict gw_summary_verdict(const struct gw_summary *summary)
{
    if (summary->gaps || summary->incoherences)
        return GW_VERDICT_DAMAGED;
    return gw_summary_doubts(summary).found ? GW_VERDICT_UNVERIFIABLE : GW_VERDICT_CLEAN;
}

bool gw_summary_is_trusted(const struct gw_summary *summary)
{
    const bool is_within_limit =
        summary->loss_max >= 1 || (gw_summary_is_exact(summary) && gw_summary_lost_share(summary) <= summary->loss_max);
    return !gw_summary_doubts(summary).found && is_within_limit && !summary->unexplained;
}

const char *gw_summary_assumption(const struct gw_summary *summary)
{
    const struct gw_model_share *model = summary->models, *end = model + summary->model_count;
    while (model < end && model->certain_ns <= 0)
        model++;
    const bool claims_something = model < end || gw_summary_is_trusted(summary);
    if (!claims_something || !(summary->assumes_unfiltered || summary->assumes_unchanged))
        return NULL;
    return summary->assumes_unfiltered
               ? "no filter, tracker, pause or disabled event hid anything without leaving a sign"
               : "no filter or tracker came and went between two questions to the session daemon";
}

const char *gw_verdict_name(enum gw_verdict verdict)
{
    static const char *const names[] = { "clean", "damaged", "unverifiable" };
    return names[verdict];
}
