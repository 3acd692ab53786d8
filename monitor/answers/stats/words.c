#include "monitor/answers/stats/words.h"

#include "monitor/answers/table.h"

#include <inttypes.h>
#include <stdio.h>

#define BAR_WIDTH 40
#define NAME_HEAD 48
#define NAME_TAIL 16

bool gw_range_is_narrow(struct gw_range ns)
{
    return ns.max - ns.min <= ns.min / 100;
}

struct gw_words gw_words_figure(struct gw_range ns)
{
    if (ns.max == GW_UNBOUNDED)
        return ns.min ? gw_words_format("%s or more", gw_words_duration(ns.min).text) : gw_words_format("any");
    if (!ns.min && ns.max)
        return gw_words_format("up to %s", gw_words_duration(ns.max).text);
    return gw_range_is_narrow(ns) ? gw_words_duration(ns.estimate) : gw_words_range(ns.min, ns.max);
}

struct gw_words gw_words_tally(struct gw_range count)
{
    const struct gw_words least = gw_words_count((uint64_t)count.min);
    return count.max == count.min ? least
           : count.max == GW_UNBOUNDED
               ? gw_words_format("%s or more", least.text)
               : gw_words_format("%s to %s", least.text, gw_words_count((uint64_t)count.max).text);
}

struct gw_words gw_words_label(const struct gw_measure *measure, const struct gw_stats_label *label)
{
    /* Those of C++ can be hundreds of bytes long, and differ at either end. */
    const size_t len = label->name ? strlen(label->name) : 0;
    if (len > NAME_HEAD + NAME_TAIL + strlen("..."))
        return gw_words_format("%.*s...%s", NAME_HEAD, label->name, label->name + len - NAME_TAIL);
    if (label->number < 0)
        return gw_words_format("%s", label->name ? label->name : "");
    return label->name ? gw_words_format("%s (%" PRId64 ")", label->name, label->number)
                       : gw_words_format("%s %" PRId64, measure->name, label->number);
}

struct gw_words gw_words_whose(const struct gw_measure *measure, const struct gw_stats_label *label)
{
    if (label->tid == GW_NO_TID && !label->key)
        return gw_words_format(measure->is_users ? "any instance" : "any thread");
    return gw_words_subject(measure->model, label->tid, label->comm, label->key ? label->key : "");
}

#define LABEL_HEADINGS(measure) "SOURCE", "THREAD", "NAME", (measure).is_per_cpu ? ">CPU" : "KEY", "STATE"
#define LABEL_COLUMNS 5

static void add_label(struct gw_table *table, const struct gw_stats *stats, const struct gw_stats_label *label)
{
    char tid[24];
    snprintf(tid, sizeof tid, "%" PRId64, label->tid);
    gw_table_cell(table, stats->has_sources ? label->source : "");
    gw_table_cell(table, label->tid == GW_NO_TID ? "" : gw_words_subject("thread", label->tid, label->comm, "").text);
    gw_table_cell(table, gw_words_label(&stats->measure, label).text);
    gw_table_cell(table, label->key && strcmp(label->key, tid) != 0 ? label->key : "");
    gw_table_cell(table, label->state ? label->state : "");
}

static bool is_settled(const struct gw_stats_group *group)
{
    bool is_narrow = group->count.min == group->count.max;
    for (enum gw_figure figure = 0; figure < GW_FIGURE_COUNT; figure++)
        is_narrow &= gw_range_is_narrow(group->figures[figure]);
    return is_narrow;
}

enum row { ESTIMATE, LEAST, MOST };

static int64_t value_in(enum row row, struct gw_range range)
{
    return row == ESTIMATE ? range.estimate : row == LEAST ? range.min : range.max;
}

static void add_figures(struct gw_table *table, const char *heading, enum row row, const struct gw_stats_group *group)
{
    const int64_t count = value_in(row, group->count);
    gw_table_cell(table, heading);
    gw_table_cell(table, count == GW_UNBOUNDED ? "no bound" : gw_words_count((uint64_t)count).text);
    for (enum gw_figure figure = 0; figure < GW_FIGURE_COUNT; figure++) {
        const int64_t ns = value_in(row, group->figures[figure]);
        gw_table_cell(table, ns == GW_UNBOUNDED          ? "no bound"
                             : row == ESTIMATE && !count ? "-"
                                                         : gw_words_duration(ns).text);
    }
}

/* Where a gap leaves the figures open, their bounds are in two more rows. */
static void add_group(struct gw_table *table, const struct gw_stats *stats, const struct gw_stats_group *group)
{
    add_label(table, stats, &group->label);
    add_figures(table, is_settled(group) ? "" : "about", ESTIMATE, group);
    for (enum row row = LEAST; row <= MOST && !is_settled(group); row++) {
        for (int i = 0; i < LABEL_COLUMNS; i++)
            gw_table_cell(table, "");
        add_figures(table, row == LEAST ? "at least" : "at most", row, group);
    }
}

static void put_histogram(struct gw_text *out, const struct gw_stats *stats, const struct gw_stats_group *group)
{
    struct gw_table table = { { ">FROM", ">COUNT", ">AT LEAST", ">AT MOST", "" } };
    struct gw_table title = { { "", "", "", "", "" } };
    const bool has_bounds = !is_settled(group);
    int64_t tallest = 1;
    for (size_t i = 0; i < group->bin_count; i++)
        tallest = GW_MAX(tallest, group->bins[i].count.estimate);
    for (size_t i = 0; i < group->bin_count; i++) {
        const struct gw_range count = group->bins[i].count;
        char bar[BAR_WIDTH + 1] = "";
        memset(bar, '#', (size_t)((count.estimate * BAR_WIDTH + tallest - 1) / tallest));
        gw_table_cell(&table, gw_words_duration(group->bins[i].from_ns).text);
        gw_table_cell(&table, gw_words_count((uint64_t)count.estimate).text);
        gw_table_cell(&table, has_bounds ? gw_words_count((uint64_t)count.min).text : "");
        gw_table_cell(&table, !has_bounds                 ? ""
                              : count.max == GW_UNBOUNDED ? "no bound"
                                                          : gw_words_count((uint64_t)count.max).text);
        gw_table_cell(&table, bar);
    }
    /* A table with no headings starts with an empty line. */
    if (stats->groups.len > 1) {
        add_label(&title, stats, &group->label);
        gw_table_close(&title, out);
    } else {
        gw_text_put(out, "\n");
    }
    gw_table_close(&table, out);
}

static struct gw_words certainty_of(const struct gw_slow_stay *stay)
{
    if (!stay->gap)
        return gw_words_format("%s", stay->certainty == GW_UNKNOWN ? "possible" : gw_certainty_name(stay->certainty));
    const char *lead = stay->duration_ns.min                              ? "it did happen, and runs into"
                       : stay->label.tid == GW_NO_TID && !stay->label.key ? "possible for any, in"
                                                                          : "possible, in";
    const struct gw_words more = gw_words_format(" and %s more", gw_words_count(stay->gap_count - 1).text);
    return gw_words_format("%s the gap at %s%s", lead, gw_words_clock(stay->gap_ns).text,
                           stay->gap_count > 1 ? more.text : "");
}

static void put_slowest(struct gw_text *out, const struct gw_stats *stats)
{
    struct gw_table table = { { ">LENGTH", "FROM", LABEL_HEADINGS(stats->measure), "CERTAINTY" } };
    for (size_t i = 0; i < stats->slowest.len; i++) {
        const struct gw_slow_stay *stay = &stats->slowest.at[i];
        gw_table_cell(&table, gw_words_figure(stay->duration_ns).text);
        gw_table_cell(&table, gw_words_date(stay->begin_ns).text);
        add_label(&table, stats, &stay->label);
        gw_table_cell(&table, certainty_of(stay).text);
    }
    gw_text_put(out, out->len && stats->slowest.len ? "\n" : "");
    gw_table_close(&table, out);
}

void gw_stats_words(struct gw_text *out, const struct gw_stats *stats, bool has_histograms)
{
    struct gw_table table = { { LABEL_HEADINGS(stats->measure), ">", ">COUNT", ">P50", ">P90", ">P99", ">MAX" } };
    for (size_t i = 0; i < stats->groups.len; i++)
        add_group(&table, stats, &stats->groups.at[i]);
    gw_table_close(&table, out);
    for (size_t i = 0; has_histograms && i < stats->groups.len; i++)
        if (stats->groups.at[i].bin_count)
            put_histogram(out, stats, &stats->groups.at[i]);
    put_slowest(out, stats);
}
