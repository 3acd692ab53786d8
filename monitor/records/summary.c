/* Passes the verdict on a summary. */
#include "monitor/records/record.h"

struct gw_doubts gw_summary_doubts(const struct gw_summary *summary)
{
    struct gw_doubts doubts = summary->doubts;
    if (!summary->is_complete)
        gw_doubts_note(&doubts, GW_DOUBT_INPUT_UNREAD);
    if (summary->is_from_counters)
        gw_doubts_note(&doubts, GW_DOUBT_COUNTERS_ONLY);
    else if (!summary->events && !summary->earlier && !summary->gaps &&
             (summary->begin_ns > summary->end_ns || summary->is_window_paused))
        gw_doubts_note(&doubts, GW_DOUBT_NO_EVENTS);
    return doubts;
}

bool gw_summary_is_exact(const struct gw_summary *summary)
{
    /* These leave the tracer's own count whole. */
    const uint32_t harmless = 1U << GW_DOUBT_NO_EVENTS | 1U << GW_DOUBT_COUNTERS_ONLY | 1U << GW_DOUBT_TIME_BACKWARDS |
                              1U << GW_DOUBT_SWITCHES_ABSENT | 1U << GW_DOUBT_EVENTS_SKIPPED;
    return !(gw_summary_doubts(summary).found & ~harmless) && !summary->uncounted_gaps && !summary->packets_lost;
}

struct gw_summary gw_summary_whole(const struct gw_summary *summary)
{
    struct gw_summary whole = *summary;
    const struct gw_summary *earlier = summary->earlier;
    if (!earlier)
        return whole;
    whole.earlier = NULL;
    whole.events += earlier->events;
    whole.events_lost = gw_add_saturated(whole.events_lost, earlier->events_lost);
    whole.packets_lost = gw_add_saturated(whole.packets_lost, earlier->packets_lost);
    whole.gaps += earlier->gaps;
    whole.events_recovered += earlier->events_recovered;
    for (size_t i = 0; i < GW_RECOVERY_RESULT_COUNT; i++)
        whole.recoveries[i] += earlier->recoveries[i];
    whole.uncounted_gaps += earlier->uncounted_gaps;
    whole.incoherences += earlier->incoherences;
    whole.unexplained += earlier->unexplained;
    whole.inferred += earlier->inferred;
    whole.begin_ns = GW_MIN(whole.begin_ns, earlier->begin_ns);
    whole.end_ns = GW_MAX(whole.end_ns, earlier->end_ns);
    whole.is_complete &= earlier->is_complete;
    gw_doubts_merge(&whole.doubts, &earlier->doubts);
    return whole;
}

enum gw_verdict gw_summary_verdict(const struct gw_summary *summary)
{
    const struct gw_summary whole = gw_summary_whole(summary);
    if (whole.gaps || whole.incoherences)
        return GW_VERDICT_DAMAGED;
    return gw_summary_doubts(&whole).found ? GW_VERDICT_UNVERIFIABLE : GW_VERDICT_CLEAN;
}

bool gw_summary_is_trusted(const struct gw_summary *summary)
{
    const struct gw_summary whole = gw_summary_whole(summary);
    const bool is_within_limit =
        whole.loss_max >= 1 || (gw_summary_is_exact(&whole) && gw_summary_lost_share(&whole) <= whole.loss_max);
    return !gw_summary_doubts(&whole).found && (is_within_limit || gw_summary_is_wholly_recovered(&whole)) &&
           !whole.unexplained;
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
               : "no filter, tracker or disabling came and went between two questions to the session daemon";
}

const char *gw_verdict_name(enum gw_verdict verdict)
{
    static const char *const names[] = { "clean", "damaged", "unverifiable" };
    return names[verdict];
}
