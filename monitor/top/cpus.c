/* Events and loss on each CPU, over all its channels. */
#include "monitor/top/panes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define FIGURE_COLUMNS 32 /* What a row has beside its two sparklines. */
#define SPARK_COLUMNS_MAX 120

struct cpu {
    uint64_t number; /* UINT64_MAX for streams that belong to none. */
    struct gw_counts totals;
    double events[SPARK_COLUMNS_MAX], lost[SPARK_COLUMNS_MAX], uncounted[SPARK_COLUMNS_MAX], gaps[SPARK_COLUMNS_MAX];
};

int gw_sparkline_columns(int screen_width)
{
    return GW_CLAMP((screen_width - FIGURE_COLUMNS) / 2, 1, SPARK_COLUMNS_MAX);
}

void gw_counts_add(struct gw_counts *totals, const json_t *counts)
{
    totals->events = gw_add_saturated(totals->events, gw_member_count(counts, "events"));
    totals->events_lost = gw_add_saturated(totals->events_lost, gw_member_count(counts, "events_lost"));
    totals->packets_lost = gw_add_saturated(totals->packets_lost, gw_member_count(counts, "packets_lost"));
    totals->gaps = gw_add_saturated(totals->gaps, gw_member_count(counts, "gaps"));
}

struct gw_words gw_counts_lost_share(const struct gw_counts *totals)
{
    const double lost = (double)totals->events_lost;
    if (totals->packets_lost || (totals->gaps && !totals->events_lost))
        return (struct gw_words){ "" };
    return gw_words_percent(totals->events_lost ? lost / (lost + (double)totals->events) : 0);
}

/* There are as many buckets as columns, except just after a resize. No bucket may be skipped even then. */
static void add_series(double *columns, size_t width, const json_t *stream, const char *name)
{
    const json_t *series = json_object_get(json_object_get(stream, "series"), name);
    const size_t count = json_array_size(series);
    for (size_t x = 0; x < width; x++) {
        const size_t first = x * count / width, end = GW_MAX((x + 1) * count / width, first + 1);
        for (size_t i = first; i < end; i++)
            columns[x] += json_number_value(json_array_get(series, i)) / (double)(end - first);
    }
}

static struct gw_words brief(double number)
{
    static const char *const units[] = { "", "k", "M", "G", "T", "P", "E" };
    size_t unit = 0;
    for (; number >= 999.5 && unit + 1 < GW_COUNT(units); unit++)
        number /= 1000;
    struct gw_words words;
    snprintf(words.text, sizeof words.text, "%.*f%s", number < 99.95 && (unit || number != floor(number)), number,
             units[unit]);
    return number > 0 && number < 0.05 ? (struct gw_words){ "<0.1" } : words;
}

/* Anything at all shows. */
static const char *spark(double value, double most)
{
    static const char *const blocks[] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇" };
    static const char *const signs[] = { "_", "-", "-", "=", "=", "#", "#" };
    const size_t level = (size_t)fmax(0, fmin(ceil(7 * value / most) - 1, 6));
    return gw_glyph(blocks[level], signs[level]);
}

static void draw_cpu(struct gw_pen *pen, const struct cpu *cpu, double seconds, double most_events, double most_lost)
{
    const int width = gw_sparkline_columns(pen->width);
    const enum gw_attr attr = cpu->totals.gaps ? GW_ATTR_BAD : GW_ATTR_FAINT;
    char number[24] = "-";
    if (cpu->number != UINT64_MAX)
        snprintf(number, sizeof number, "%ju", (uintmax_t)cpu->number);
    gw_pen_line(pen);
    gw_pen_cell(pen, GW_ATTR_STRONG, 4, number);
    gw_pen_cell(pen, GW_ATTR_PLAIN, 8, brief((double)cpu->totals.events / seconds).text);
    for (int x = 0; x < width; x++)
        gw_pen_print(pen, GW_ATTR_DATA, "%s", cpu->events[x] > 0 ? spark(cpu->events[x], most_events) : " ");

    const struct gw_words share = gw_counts_lost_share(&cpu->totals);
    const bool is_counted = cpu->totals.events_lost || !cpu->totals.gaps;
    gw_pen_cell(pen, attr, 8, is_counted ? brief((double)cpu->totals.events_lost / seconds).text : "?");
    for (int x = 0; x < width; x++) {
        if (cpu->uncounted[x] > 0 || (cpu->gaps[x] > 0 && !is_counted))
            gw_pen_print(pen, GW_ATTR_BAD, "?");
        else if (cpu->lost[x] > 0 || cpu->gaps[x] > 0)
            gw_pen_print(pen, GW_ATTR_BAD, "%s", spark(cpu->lost[x], most_lost));
        else
            gw_pen_print(pen, GW_ATTR_FAINT, "%s", gw_glyph("·", "."));
    }
    gw_pen_cell(pen, attr, 8, share.text[0] ? gw_words_tight(share).text : "?");
}

static int order_by_need(const void *left, const void *right)
{
    const struct cpu *a = left, *b = right;
    const int orders[] = {
        GW_ORDER(b->totals.packets_lost, a->totals.packets_lost),
        GW_ORDER(b->totals.events_lost, a->totals.events_lost),
        GW_ORDER(b->totals.gaps, a->totals.gaps),
        GW_ORDER(b->totals.events, a->totals.events),
    };
    for (size_t i = 0; i < GW_COUNT(orders); i++)
        if (orders[i])
            return orders[i];
    return GW_ORDER(a->number, b->number);
}

static void draw_heading(struct gw_pen *pen, const json_t *rates)
{
    const int width = gw_sparkline_columns(pen->width);
    gw_pen_line(pen);
    gw_pen_cell(pen, GW_ATTR_BAR, 4, "CPU");
    gw_pen_cell(pen, GW_ATTR_BAR, 8, "EVENTS/s");
    const struct gw_words start = gw_words_when(gw_member_ns(rates, "from_ns"));
    char axis[sizeof start + 8] = "";
    if (json_array_size(json_object_get(rates, "streams")) && strlen(start.text) + 6 <= (size_t)width)
        snprintf(axis, sizeof axis, "from %s", start.text);
    gw_pen_cell(pen, GW_ATTR_BAR, 1 - width, axis);
    gw_pen_cell(pen, GW_ATTR_BAR, 8, "LOST/s");
    gw_pen_cell(pen, GW_ATTR_BAR, width + 8, "LOSS");
    gw_pen_finish(pen, GW_ATTR_BAR, "");
}

void gw_pane_cpus(struct gw_pane *pane)
{
    const json_t *streams = gw_report_list(pane->report, GW_API_RATES);
    const size_t width = (size_t)gw_sparkline_columns(pane->rows.width);
    GW_VECTOR(struct cpu) cpus = { 0 };
    double most_events = 1, most_lost = 1;
    /* They come in order of their CPUs. */
    for (size_t i = 0; i < json_array_size(streams); i++) {
        const json_t *stream = json_array_get(streams, i);
        const uint64_t number =
            json_is_number(json_object_get(stream, "cpu")) ? gw_member_count(stream, "cpu") : UINT64_MAX;
        if (!cpus.len || cpus.at[cpus.len - 1].number != number)
            *GW_PUSH(cpus) = (struct cpu){ number };
        struct cpu *cpu = &cpus.at[cpus.len - 1];
        gw_counts_add(&cpu->totals, stream);
        add_series(cpu->events, width, stream, "events");
        add_series(cpu->lost, width, stream, "events_lost");
        add_series(cpu->uncounted, width, stream, "packets_lost");
        add_series(cpu->gaps, width, stream, "gaps");
        for (size_t x = 0; x < width; x++) {
            most_events = fmax(most_events, cpu->events[x]);
            most_lost = fmax(most_lost, cpu->lost[x]);
        }
    }
    if (cpus.len && !pane->is_alone && cpus.len > (size_t)pane->rows.height)
        qsort(cpus.at, cpus.len, sizeof *cpus.at, order_by_need);

    draw_heading(&pane->head, pane->report->answers[GW_API_RATES]);
    const double seconds = (double)gw_answer_span_ns(pane->report->answers[GW_API_RATES]) / 1e9;
    for (size_t i = 0; i < cpus.len; i++)
        draw_cpu(&pane->rows, &cpus.at[i], seconds, most_events, most_lost);
    if (!cpus.len) {
        gw_pen_line(&pane->rows);
        gw_pen_print(&pane->rows, GW_ATTR_FAINT, " No events yet.");
    }
    free(cpus.at);
}
