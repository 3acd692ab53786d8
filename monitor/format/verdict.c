/* The closing verdict on a source, for a person. */
#include "monitor/format/format.h"
#include "monitor/format/models.h"
#include "monitor/format/words.h"
#include "monitor/records/patterns.h"

#include <inttypes.h>
#include <stdlib.h>

#define TOP_THREADS 5
#define NAMED_THREADS 3
#define LOW_SHARE 0.95
#define CLOSING_LINES 2 /* What is certain, and whether to trust the trace. */

enum ranking { BY_REPAIRS, BY_CPU, BY_LATENCY };

struct ranked {
    int64_t score;
    const struct gw_thread_row *row;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return GW_ORDER(a->row->totals.tid, b->row->totals.tid);
}

static bool is_named(const struct gw_style *style, const struct gw_thread_row *row)
{
    for (size_t i = 0; i < style->tid_count; i++)
        if (style->tids[i] == row->totals.tid)
            return true;
    for (size_t i = 0; i < style->comm_count; i++)
        if (gw_comm_matches(style->comms[i], row->comm))
            return true;
    return false;
}

static struct ranked *rank(const struct gw_style *style, const struct gw_summary *summary, enum ranking by,
                           size_t *count)
{
    const bool has_names = by != BY_REPAIRS && (style->comm_count || style->tid_count);
    struct ranked *list = gw_alloc(summary->thread_count, sizeof *list);
    *count = 0;
    for (const struct gw_thread_row *row = summary->threads; row < summary->threads + summary->thread_count; row++) {
        const int64_t score = by == BY_REPAIRS ? (int64_t)row->repairs
                              : by == BY_CPU   ? row->totals.cpu_estimate_ns
                                               : row->totals.latency_certain_ns;
        if (has_names ? score >= 0 && row->totals.end_ns && is_named(style, row) : score > 0)
            list[(*count)++] = (struct ranked){ score, row };
    }
    qsort(list, *count, sizeof *list, compare_ranked);
    const size_t named = style->detail == GW_DETAIL_BRIEF ? 1 : NAMED_THREADS;
    *count = has_names ? *count : GW_MIN(*count, by == BY_REPAIRS ? named : TOP_THREADS);
    return list;
}

static struct gw_words name_of(const struct gw_thread_row *row)
{
    return gw_words_subject("thread", row->totals.tid, row->comm, "");
}

static const char *caveat(const struct gw_thread_totals *totals)
{
    return totals->is_presumed_gone ? "  until it seems to end, in a gap" : "";
}

static void add_tables(struct gw_text *out, const struct gw_style *style, const struct gw_summary *summary)
{
    size_t count;
    struct ranked *list = rank(style, summary, BY_CPU, &count);
    if (count)
        gw_format_line(out, style, GW_BOLD, "  CPU time                    at least   estimate    at most", "%s", "");
    for (size_t i = 0; i < count; i++) {
        const struct gw_thread_totals *totals = &list[i].row->totals;
        gw_format_line(out, style, GW_PLAIN, "  ", "%-25s %10s %10s %10s%s", name_of(list[i].row).text,
                       gw_words_duration(totals->cpu_min_ns).text, gw_words_duration(totals->cpu_estimate_ns).text,
                       gw_words_duration(totals->cpu_max_ns).text, caveat(totals));
    }
    free(list);
    list = rank(style, summary, BY_LATENCY, &count);
    if (count)
        gw_format_line(out, style, GW_BOLD, "  Worst wake-up latency        certain   possible", "%s", "");
    for (size_t i = 0; i < count; i++)
        gw_format_line(out, style, GW_PLAIN, "  ", "%-25s %10s %10s%s", name_of(list[i].row).text,
                       gw_words_duration(list[i].row->totals.latency_certain_ns).text,
                       gw_words_duration(list[i].row->totals.latency_possible_ns).text, caveat(&list[i].row->totals));
    free(list);
}

static void describe_loss(struct gw_text *line, const struct gw_summary *summary)
{
    if (summary->is_from_counters)
        gw_text_put(line, "by the session daemon's counters, ");
    else
        gw_text_printf(line, "%s read, ", gw_words_counted(summary->events, "event").text);
    const bool is_exact = gw_summary_is_exact(summary);
    if (!summary->events_lost && !summary->uncounted_gaps) {
        gw_text_put(line, is_exact ? "none lost" : "loss unknown");
        return;
    }
    if (summary->events_lost) {
        gw_text_printf(line, "%s%s lost",
                       !is_exact             ? "at least "
                       : summary->has_window ? "up to "
                                             : "",
                       gw_words_count(summary->events_lost).text);
        if (!summary->is_from_counters && is_exact && !gw_doubts_have(&summary->doubts, GW_DOUBT_EVENTS_SKIPPED))
            gw_text_printf(line, " (%s)", gw_words_percent(gw_summary_lost_share(summary)).text);
        gw_text_put(line, summary->uncounted_gaps ? " and " : "");
    }
    if (summary->packets_lost)
        gw_text_printf(line, "%s of unknown content lost", gw_words_counted(summary->packets_lost, "packet").text);
    else if (summary->uncounted_gaps)
        gw_text_put(line, "an unknown number unreadable");
    gw_text_printf(line, " in %s", gw_words_counted(summary->gaps - summary->skipped_gaps, "gap").text);
}

static struct gw_words still_missing(const struct gw_summary *summary)
{
    const uint64_t missing = summary->events_lost - GW_MIN(summary->events_recovered, summary->events_lost);
    if (gw_summary_is_exact(summary))
        return gw_words_format("%s%s", summary->has_window ? "up to " : "", gw_words_count(missing).text);
    return missing ? gw_words_format("at least %s", gw_words_count(missing).text)
                   : gw_words_format("an unknown number");
}

static void add_recovery(struct gw_text *out, const struct gw_style *style, const struct gw_summary *summary)
{
    const uint64_t *gaps = summary->recoveries, worked = gaps[GW_RECOVERY_WHOLE] + gaps[GW_RECOVERY_PARTIAL];
    enum gw_recovery_result commonest = GW_RECOVERY_NOT_SPANNED;
    for (enum gw_recovery_result result = commonest; result < GW_RECOVERY_RESULT_COUNT; result++)
        commonest = gaps[result] > gaps[commonest] ? result : commonest;
    const struct gw_words events = gw_words_counted(summary->events_recovered, "event");
    if (gw_summary_is_wholly_recovered(summary))
        gw_format_line(out, style, GW_PLAIN, "  ", "%s recovered: all that were lost", events.text);
    else if (worked)
        gw_format_line(out, style, GW_PLAIN, "  ", "%s recovered, %s still missing: %s", events.text,
                       still_missing(summary).text,
                       gw_words_recovery(gaps[commonest] ? commonest : GW_RECOVERY_NOT_RECORDED));
    else if (gaps[commonest])
        gw_format_line(out, style, GW_PLAIN, "  ", "nothing recovered: %s", gw_words_recovery(commonest));
}

static void add_damage(struct gw_text *out, const struct gw_style *style, const struct gw_summary *summary)
{
    struct gw_text line = { 0 };
    gw_text_put(&line, gw_words_counted(summary->incoherences, "incoherence").text);
    if (summary->unexplained)
        gw_text_printf(&line, " (%s unexplained)", gw_words_count(summary->unexplained).text);
    gw_text_printf(&line, ", %s inferred, %s affected", gw_words_counted(summary->inferred, "event").text,
                   gw_words_counted(summary->threads_affected, "thread").text);
    size_t count;
    struct ranked *list = rank(style, summary, BY_REPAIRS, &count);
    for (size_t i = 0; i < count; i++)
        gw_text_printf(&line, "%s%s", i ? ", " : ": ", name_of(list[i].row).text);
    gw_format_line(out, style, GW_PLAIN, "  ", "%s%s", gw_text_string(&line),
                   count && summary->threads_affected > count ? ", ..." : "");
    free(list);
    free(line.at);
}

static void describe_doubt(struct gw_text *line, const struct gw_summary *summary, enum gw_doubt doubt)
{
    const struct gw_doubts *doubts = &summary->doubts;
    static const char *const sentences[GW_DOUBT_COUNT] = {
        [GW_DOUBT_NO_EVENTS] = ("It has no events. Check the names of the enabled events, any filter, and that the "
                                "session was started."),
        [GW_DOUBT_LOSS_UNCOUNTED] = "Its tracer does not record what it loses, so nothing is called certain.",
        [GW_DOUBT_SWITCHES_ABSENT] = "sched_switch is enabled but never occurs, so threads and CPUs were not followed.",
        [GW_DOUBT_PROCESSES_UNREAD] = ("The relay may have withheld the last events of processes with buffers of their "
                                       "own. --relay-dir must name the folder that has this session."),
        [GW_DOUBT_EVENTS_SKIPPED] = "gapwatch fell behind and skipped some events. The relay's folder has them.",
        [GW_DOUBT_COUNTER_NARROW] = "Its counter of lost events is so narrow that it may have wrapped unseen.",
    };
    if (doubt == GW_DOUBT_CPU_UNOBSERVED) {
        gw_text_printf(line, "The host has a CPU %" PRIu32 ", and the trace has nothing from it.",
                       doubts->unobserved_cpu);
    } else if (doubt == GW_DOUBT_ENDED_FULL) {
        gw_text_put(line, "A buffer");
        if (doubts->full_cpu != GW_NONE)
            gw_text_printf(line, " of CPU %" PRIu32, doubts->full_cpu);
        gw_text_printf(line, " was full at %s and wrote nothing more. What it lost after that is in no count.",
                       gw_words_clock(doubts->full_ns).text);
    } else if (doubt == GW_DOUBT_TIME_BACKWARDS) {
        gw_text_printf(line, "Time went back by up to %s, so %s could not be placed.",
                       gw_words_duration(doubts->backwards_ns).text,
                       gw_words_counted(doubts->backwards_events, "event").text);
    } else if (doubt == GW_DOUBT_EVENTS_SKIPPED && summary->skipped_ns) {
        gw_text_printf(line, "gapwatch fell behind and skipped up to %s of events. The relay's folder has them.",
                       gw_words_duration(summary->skipped_ns).text);
    } else if (doubt == GW_DOUBT_NO_EVENTS && summary->is_window_paused) {
        gw_text_put(line, "The whole window lies in that pause.");
    } else if (sentences[doubt]) {
        gw_text_put(line, sentences[doubt]);
    }
}

static void add_doubts(struct gw_text *out, const struct gw_style *style, const struct gw_summary *summary)
{
    const struct gw_doubts doubts = gw_summary_doubts(summary);
    struct gw_text line = { 0 };
    for (uint32_t left = gw_summary_is_outside(summary) ? 0 : doubts.found; left; left &= left - 1) {
        const enum gw_doubt doubt = (enum gw_doubt)__builtin_ctz(left);
        line.len = 0;
        if (doubt != GW_DOUBT_NO_EVENTS || summary->is_complete)
            describe_doubt(&line, summary, doubt);
        if (line.len)
            gw_format_line(out, style, GW_PLAIN, "  ", "%s", gw_text_string(&line));
    }
    free(line.at);
}

static void describe_trust(struct gw_text *line, const struct gw_summary *summary)
{
    const char *what = summary->has_window ? "This window" : "This trace";
    const bool is_trusted = gw_summary_is_trusted(summary);
    if (!summary->is_complete)
        gw_text_put(line, summary->has_window
                              ? "Part of this trace could not be read, so this window cannot be trusted."
                              : "This trace could not be read in full, so these figures cover only a part.");
    else if (summary->is_from_counters)
        gw_text_put(line, summary->gaps ? "This session has lost events."
                                        : "The counters show no loss; no event was checked.");
    else if (gw_summary_is_outside(summary))
        gw_text_put(line, "This window lies outside this trace.");
    else if (gw_summary_verdict(summary) == GW_VERDICT_UNVERIFIABLE)
        gw_text_printf(line, "%s cannot be trusted: no loss was seen, but it cannot show that there was none.", what);
    else if (is_trusted && gw_summary_is_wholly_recovered(summary))
        gw_text_printf(line, "%s can be trusted with its recorder: every lost event came back.", what);
    else if (is_trusted && summary->gaps)
        gw_text_printf(line, "%s can be trusted: its loss is within the %g%% allowed.", what, 100 * summary->loss_max);
    else if (is_trusted && summary->incoherences)
        gw_text_printf(line, "%s can be trusted: it lost nothing, and an earlier loss explains its incoherences.",
                       what);
    else if (is_trusted)
        gw_text_printf(line, "%s can be trusted: nothing was lost and nothing is incoherent.", what);
    else if (summary->unexplained)
        gw_text_printf(line, "%s cannot be trusted: events are missing that no counter shows.", what);
    else if (summary->loss_max > 0 && !gw_summary_is_exact(summary))
        gw_text_printf(line, "%s cannot be trusted: how many events are missing is not known.", what);
    else if (summary->loss_max > 0 && gw_summary_lost_share(summary) > summary->loss_max)
        gw_text_printf(line, "%s cannot be trusted: its loss is over the %g%% allowed.", what, 100 * summary->loss_max);
    else if (summary->counters.of[GW_COUNTER_HOLES_LATE])
        gw_text_printf(line, "%s cannot be trusted as recorded.", what);
    else
        gw_text_printf(line, "%s cannot be trusted as recorded: rely only on what is marked certain%s.", what,
                       summary->events_recovered ? " or recovered" : "");
}

/* Nothing was lost, or all of it came back, and nothing else keeps events from the trace. */
static bool misses_nothing(const struct gw_summary *summary)
{
    return gw_summary_is_trusted(summary) && !summary->is_partial && !summary->counters.of[GW_COUNTER_TRACER_PAUSES] &&
           (gw_summary_verdict(summary) == GW_VERDICT_CLEAN || gw_summary_is_wholly_recovered(summary));
}

static bool is_little_certain(const struct gw_summary *summary, enum gw_kernel_model number)
{
    for (const struct gw_model_share *model = summary->models; model < summary->models + summary->model_count; model++)
        if (gw_model_number(model->name) == number)
            return model->certain_ns < LOW_SHARE * model->total_ns;
    return false;
}

static void add_certainty(struct gw_text *out, const struct gw_style *style, const struct gw_summary *summary,
                          const struct gw_told *told)
{
    struct gw_text line = { 0 };
    for (const struct gw_model_share *model = summary->models; model < summary->models + summary->model_count; model++)
        if (model->total_ns > 0)
            gw_text_printf(&line, "%s%s %s", line.len ? ", " : "", model->name,
                           gw_words_percent(model->certain_ns / model->total_ns).text);
    if (line.len)
        gw_format_line(out, style, GW_PLAIN, "  ", "Time that is certain%s: %s",
                       summary->events_recovered ? " or recovered" : "", gw_text_string(&line));
    free(line.at);
    /* Where nothing is missing, a low share would otherwise look like damage. After an alert there is no room. A
     * window's may well come from a loss before it. */
    if (!misses_nothing(summary) || summary->has_window || (told->incidents && summary->gaps))
        return;
    if (is_little_certain(summary, GW_MODEL_CPU))
        gw_format_line(out, style, GW_PLAIN, "  ",
                       "That is no loss: some CPUs were recorded, or switched threads, for only part of the time.");
    else if (is_little_certain(summary, GW_MODEL_THREAD))
        gw_format_line(out, style, GW_PLAIN, "  ",
                       "That is no loss: a sleeping thread's state is a guess until it is first woken.");
}

static void add_worst_wait(struct gw_text *out, const struct gw_style *style, const struct gw_summary *summary)
{
    const struct gw_thread_row *worst = NULL;
    int64_t possible_ns = 0;
    for (const struct gw_thread_row *row = summary->threads; row < summary->threads + summary->thread_count; row++) {
        worst = row->totals.latency_certain_ns > (worst ? worst->totals.latency_certain_ns : 0) ? row : worst;
        possible_ns = GW_MAX(possible_ns, row->totals.latency_possible_ns);
    }
    if (!worst)
        return;
    const struct gw_words seen = gw_words_duration(worst->totals.latency_certain_ns);
    if (possible_ns <= worst->totals.latency_certain_ns || misses_nothing(summary))
        gw_format_line(out, style, GW_PLAIN, "  ", "Worst wake-up latency: %s, of %s", seen.text, name_of(worst).text);
    else
        gw_format_line(out, style, GW_PLAIN, "  ", "Worst wake-up latency seen: %s, of %s; a longer one may be hidden",
                       seen.text, name_of(worst).text);
}

static void add_loss(struct gw_text *out, const struct gw_style *style, const char *when,
                     const struct gw_summary *summary, uint64_t incoherences)
{
    struct gw_text line = { 0 };
    describe_loss(&line, summary);
    if (incoherences)
        gw_text_printf(&line, ", %s", gw_words_counted(incoherences, "incoherence").text);
    gw_format_line(out, style, GW_PLAIN, "  ", "%s%s", when, gw_text_string(&line));
    free(line.at);
}

static void add_caveats(struct gw_text *out, const struct gw_style *style, const struct gw_summary *summary)
{
    if (summary->counters.of[GW_COUNTER_TRACER_PAUSES])
        gw_format_line(out, style, GW_PLAIN, "  ",
                       "Tracing seems to have been stopped %s, and nothing is certain while it was.",
                       summary->counters.of[GW_COUNTER_TRACER_PAUSES] == 1
                           ? "once"
                           : gw_words_counted(summary->counters.of[GW_COUNTER_TRACER_PAUSES], "time").text);
    if (summary->is_partial)
        gw_format_line(out, style, GW_PLAIN, "  ",
                       "The session's settings hide some events. Those do not count as lost.");
    if (summary->is_excerpt && !gw_summary_is_outside(summary))
        gw_format_line(out, style, GW_PLAIN, "  ",
                       "Only the part around the window was read. Threads silent there are unknown, and not counted.");
    if (summary->nearby_gaps)
        gw_format_line(out, style, GW_PLAIN, "  ",
                       "A gap lies just outside this window. If it lost a very large event, that may belong here.");
    if (summary->counters.of[GW_COUNTER_HOLES_LATE])
        gw_format_line(out, style, GW_PLAIN, "  ",
                       "Word of %s came too late: what was called certain there may be wrong. Raise --horizon.",
                       gw_words_counted(summary->counters.of[GW_COUNTER_HOLES_LATE], "gap").text);
}

static size_t lines_left(const struct gw_text *out, size_t start, const struct gw_told *told)
{
    return GW_BRIEF_LINES - GW_MIN(told->lines + gw_format_lines_since(out, start), GW_BRIEF_LINES);
}

/* A tight one has the counts in the place of the time. */
static void add_heading(struct gw_text *out, const struct gw_style *style, const struct gw_origin *origin,
                        const struct gw_summary *summary, bool is_tight)
{
    const struct gw_summary whole = gw_summary_whole(summary);
    struct gw_text line = { 0 };
    if (is_tight)
        describe_loss(&line, summary);
    else if (whole.begin_ns <= whole.end_ns)
        gw_text_printf(&line, "%s from %s", gw_words_duration(whole.end_ns - whole.begin_ns).text,
                       gw_words_date(whole.begin_ns).text);
    gw_format_line(out, style, GW_BOLD, "verdict", " %s: %s%s%s", origin->source,
                   gw_verdict_name(gw_summary_verdict(summary)), line.len ? ", " : "", gw_text_string(&line));
    free(line.at);
}

static void add_trust(struct gw_text *out, const struct gw_style *style, const struct gw_summary *summary,
                      const struct gw_told *told)
{
    const struct gw_summary whole = gw_summary_whole(summary);
    struct gw_text line = { 0 };
    add_doubts(out, style, &whole);
    gw_text_put(&line, "  ");
    describe_trust(&line, &whole);
    gw_format_line(out, style, gw_summary_is_trusted(summary) ? GW_GREEN : GW_RED, gw_text_string(&line), "%s", "");
    free(line.at);
    if (gw_summary_assumption(summary) && (!told->incidents || gw_summary_is_trusted(summary)))
        gw_format_line(out, style, GW_PLAIN, "  ", "Assumed: %s.", gw_summary_assumption(summary));
}

void gw_format_verdict(struct gw_text *out, const struct gw_style *style, const struct gw_origin *origin,
                       const struct gw_summary *summary, const struct gw_told *told)
{
    const size_t start = out->len;
    const bool is_brief = style->detail == GW_DETAIL_BRIEF;
    const bool shows_tables = style->has_tables && (!is_brief || style->comm_count || style->tid_count);
    /* Where an alert has used up the lines, it has also given the time. */
    const bool is_tight = is_brief && told->incidents && !summary->earlier &&
                          lines_left(out, start, told) <= 1 + CLOSING_LINES + (size_t)(summary->events_recovered > 0);
    add_heading(out, style, origin, summary, is_tight);
    if (style->detail == GW_DETAIL_LEAST)
        return;
    if (summary->earlier)
        add_loss(out, style, "in earlier runs: ", summary->earlier, summary->earlier->incoherences);
    if (!is_tight)
        add_loss(out, style, summary->earlier ? "in this run: " : "", summary, 0);
    add_recovery(out, style, summary);
    if (told->incidents ? summary->incoherences > told->incoherences : summary->incoherences || summary->inferred)
        add_damage(out, style, summary);
    add_certainty(out, style, summary, told);
    if (style->has_tables && !shows_tables)
        add_worst_wait(out, style, summary);
    add_caveats(out, style, summary);
    add_trust(out, style, summary, told);
    /* Without a loss, the advice is to enable more events. In brief that matters only if no model has run. */
    if ((!is_brief || summary->gaps || !summary->model_count) && !gw_told_advice(told, &summary->advice))
        gw_format_advice(out, style, &summary->advice, lines_left(out, start, told));
    if (shows_tables)
        add_tables(out, style, summary);
    if (summary->has_window && (style->comm_count || style->tid_count))
        gw_format_line(out, style, GW_PLAIN, "  ",
                       "For a thread's figures in a window, use --store and ask \"gapwatch query --top-cpu\".");
    else if (is_brief && !told->incidents && gw_summary_verdict(summary) == GW_VERDICT_DAMAGED &&
             lines_left(out, start, told))
        gw_format_line(out, style, GW_PLAIN, "  ", "--verbose adds the alerts%s.",
                       summary->has_window ? " and all the advice" : ", all the advice, and each thread's figures");
}
