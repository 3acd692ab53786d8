#include "monitor/top/screen.h"

#include "monitor/top/panes.h"

#include <curses.h>
#include <stdio.h>
#include <stdlib.h>

#define COLUMNS_MIN 40
#define LINES_MIN 12
#define QUIET_NS (15 * GW_NS_PER_S)

enum { CPUS, THREADS, ALERTS, PANE_COUNT };

static void (*const panes[])(struct gw_pane *pane) = { gw_pane_cpus, gw_pane_threads, gw_pane_alerts, gw_pane_help };

/* Its session has not ended, and nobody is known to be reading it. */
static bool is_unwatched(const json_t *source)
{
    return gw_member_is(source, "state", "live") && !json_is_true(json_object_get(source, "watched"));
}

static void draw_title(struct gw_pen *pen, const struct gw_screen *screen)
{
    const struct gw_report *report = &screen->report;
    const json_t *all = report->answers[GW_API_SOURCES];
    const uint64_t total = gw_member_count(all, "total"), alerting = gw_member_count(all, "alerting");
    struct gw_text right = { 0 };
    if (report->source && total > 1)
        gw_text_printf(&right, "source %zu of %ju, ", report->place + 1, (uintmax_t)total);
    if (report->source && total > 1 && alerting)
        gw_text_printf(&right, "%ju alerting, ", (uintmax_t)alerting);
    gw_text_printf(&right, "%s ",
                   screen->is_paused              ? "PAUSED"
                   : screen->fault.text[0]        ? "DISCONNECTED"
                   : is_unwatched(report->source) ? "NOT WATCHED"
                                                  : gw_member_text(report->source, "state"));
    gw_pen_line(pen);
    gw_pen_print(pen, GW_ATTR_BAR, " gapwatch  ");
    gw_pen_cell(pen, GW_ATTR_BAR, -GW_MAX(pen->width - pen->x - (int)right.len - 2, 12),
                report->source ? gw_member_text(report->source, "source") : screen->server);
    gw_pen_finish(pen, GW_ATTR_BAR, gw_text_string(&right));
    free(right.at);
}

static void add_loss(struct gw_text *text, const struct gw_counts *totals)
{
    const struct gw_words share = gw_counts_lost_share(totals);
    if (totals->events_lost)
        gw_text_printf(text, "%s ", gw_words_counted(totals->events_lost, "event").text);
    if (totals->events_lost && share.text[0])
        gw_text_printf(text, "(%s) ", gw_words_tight(share).text);
    if (totals->packets_lost)
        gw_text_printf(text, "%s%s ", totals->events_lost ? "and " : "",
                       gw_words_counted(totals->packets_lost, "packet").text);
    gw_text_printf(text, "%s%s", totals->events_lost || totals->packets_lost ? "lost in " : "",
                   gw_words_counted(totals->gaps, "gap").text);
}

/* Takes the text, and leaves it empty. */
static void draw_fact(struct gw_pen *pen, enum gw_attr attr, const char *label, struct gw_text *text)
{
    gw_pen_line(pen);
    gw_pen_cell(pen, attr, 8, label);
    gw_pen_wrap(pen, GW_ATTR_PLAIN, gw_text_string(text), pen->height >= 40 ? 3 : pen->height >= 20 ? 2 : 1);
    text->len = 0;
}

static void draw_verdict(struct gw_pen *pen, const struct gw_report *report, struct gw_text *text)
{
    const json_t *source = report->source, *rates = report->answers[GW_API_RATES];
    const json_t *streams = gw_report_list(report, GW_API_RATES);
    struct gw_counts recent = { 0 }, all = { 0 };
    for (size_t i = 0; i < json_array_size(streams); i++)
        gw_counts_add(&recent, json_array_get(streams, i));
    gw_counts_add(&all, source);
    /* Events are counted only roughly at the edges of a stretch. */
    if (gw_member_ns(rates, "from_ns") <= gw_member_ns(source, "begin_ns") && all.gaps == recent.gaps)
        recent.events = all.events;

    if (json_is_true(json_object_get(source, "silent"))) {
        gw_text_put(text, "this host has stopped reporting, so what follows is old");
        draw_fact(pen, GW_ATTR_BAD, "SILENT", text);
    } else if (is_unwatched(source)) {
        gw_text_printf(text, "loss since %s is unknown, and what follows is old",
                       gw_words_when(gw_member_ns(source, "updated_ns")).text);
        draw_fact(pen, GW_ATTR_DOUBT, "OLD", text);
    }
    if (!all.events && !recent.gaps) {
        gw_text_put(text, "no event has been read yet");
        draw_fact(pen, GW_ATTR_DOUBT, "EMPTY", text);
        return;
    }
    if (recent.gaps)
        add_loss(text, &recent);
    gw_text_printf(text, "%sin the %s to %s", recent.gaps ? ", " : "", gw_words_stretch(gw_answer_span_ns(rates)).text,
                   gw_words_when(gw_member_ns(rates, "to_ns")).text);
    const int64_t age_ns = gw_member_ns(report->answers[GW_API_SOURCES], "now_ns") - gw_member_ns(source, "end_ns");
    if (gw_member_is(source, "state", "live") && age_ns > QUIET_NS)
        gw_text_printf(text, "; no event for %s", gw_words_stretch(age_ns).text);
    const bool is_recovered = recent.gaps && gw_member_count(source, "gaps_recovered") == all.gaps;
    gw_text_put(text, is_recovered ? "; all recovered" : "");
    draw_fact(pen,
              recent.gaps && !is_recovered ? GW_ATTR_BAD
              : is_unwatched(source)       ? GW_ATTR_PLAIN
                                           : GW_ATTR_GOOD,
              recent.gaps ? "LOSS" : "NO LOSS", text);

    gw_text_printf(text, "%s read", gw_words_counted(all.events, "event").text);
    if (all.gaps > recent.gaps) {
        gw_text_put(text, "; ");
        add_loss(text, &all);
    }
    if (gw_member_count(source, "events_recovered"))
        gw_text_printf(text, "; %s recovered", gw_words_count(gw_member_count(source, "events_recovered")).text);
    gw_text_printf(text, "; %s, %s inferred%s",
                   gw_words_counted(gw_member_count(source, "incoherences"), "incoherence").text,
                   gw_words_count(gw_member_count(source, "inferred")).text,
                   json_is_false(json_object_get(source, "complete")) ? "; incomplete" : "");
    draw_fact(pen, GW_ATTR_STRONG, "In all", text);
}

static void draw_header(struct gw_pen *pen, const struct gw_screen *screen)
{
    struct gw_text text = { 0 };
    draw_title(pen, screen);
    if (screen->fault.text[0]) {
        if (screen->updated_ns)
            gw_text_printf(&text, "this is as of %s; ", gw_words_when(screen->updated_ns).text);
        gw_text_printf(&text, "trying %s again: %s", screen->server, screen->fault.text);
        draw_fact(pen, GW_ATTR_BAD, "STALE", &text);
    }
    if (screen->report.source) {
        draw_verdict(pen, &screen->report, &text);
    } else {
        gw_text_printf(&text, "for %s",
                       !screen->updated_ns ? "the server's answer"
                       : screen->wanted    ? screen->wanted
                                           : "a session: the server has seen none yet");
        draw_fact(pen, GW_ATTR_DOUBT, "WAITING", &text);
    }
    gw_text_put(&text, gw_member_text(gw_report_advice(&screen->report), "message"));
    if (text.len && screen->page == GW_PAGE_ALL)
        draw_fact(pen, GW_ATTR_STRONG, "Advice", &text);
    free(text.at);
}

static void draw_keys(const struct gw_screen *screen, const char *note)
{
    const bool has_choice = json_array_size(gw_report_list(&screen->report, GW_API_SOURCES)) > 1;
    char last[sizeof(struct gw_words) + 8];
    snprintf(last, sizeof last, "last %s", gw_words_stretch(screen->last_ns).text);
    const bool is_all = screen->page == GW_PAGE_ALL;
    const char *const keys[][2] = {
        { "q", "quit" },
        { "?", is_all ? "help" : NULL },
        { "Esc", is_all ? NULL : "back" },
        { "c", "CPUs" },
        { "t", "threads" },
        { "a", "alerts" },
        { gw_glyph("←→", "<>"), has_choice && !note[0] ? "source" : NULL },
        { "+-", note[0] ? NULL : last },
        { "p", note[0]             ? NULL
               : screen->is_paused ? "go on"
                                   : "pause" },
    };
    struct gw_pen pen = { LINES - 1, 1, COLS, .lines = 1 };
    for (size_t i = 0; i < GW_COUNT(keys); i++) {
        if (keys[i][1] && pen.x + (int)strlen(keys[i][1]) + 5 <= pen.width) {
            gw_pen_print(&pen, GW_ATTR_STRONG, " %s", keys[i][0]);
            gw_pen_print(&pen, GW_ATTR_FAINT, " %s ", keys[i][1]);
        }
    }
    gw_pen_finish(&pen, GW_ATTR_PLAIN, note);
}

static int count_rows(const struct gw_screen *screen, size_t which)
{
    struct gw_pane pane = { &screen->report, { .width = COLS }, { .width = COLS }, screen->page != GW_PAGE_ALL };
    panes[which](&pane);
    return pane.rows.lines;
}

static void draw_pane(const struct gw_screen *screen, size_t which, int top, int rows)
{
    struct gw_pane pane = {
        &screen->report, { top, 1, COLS }, { top + 1, rows, COLS, screen->skipped }, screen->page != GW_PAGE_ALL
    };
    panes[which](&pane);
}

static void draw_alone(struct gw_screen *screen, int top)
{
    const size_t which = screen->page - GW_PAGE_CPUS;
    const int room = LINES - 2 - top, count = count_rows(screen, which);
    char note[64] = "";
    screen->skipped = GW_MAX(GW_MIN(screen->skipped, count - room), 0);
    draw_pane(screen, which, top, room);
    if (count > room)
        snprintf(note, sizeof note, "%s %d-%d of %d ", gw_glyph("↑↓", "rows"), screen->skipped + 1,
                 screen->skipped + room, count);
    draw_keys(screen, note);
}

/* Rows are dealt out in turn, so what one pane does not need goes to the others. */
static void draw_together(const struct gw_screen *screen, int top)
{
    static const size_t turns[] = { CPUS, ALERTS, THREADS, CPUS, THREADS };

    const size_t first = screen->report.source ? CPUS : ALERTS;
    int wanted[PANE_COUNT] = { 0 }, given[PANE_COUNT] = { 0 };
    for (size_t i = first; i < PANE_COUNT; i++)
        wanted[i] = count_rows(screen, i);
    const int spacing = LINES >= 30;
    int room = LINES - 1 - top - (int)(PANE_COUNT - first) * (1 + spacing);
    for (size_t turn = 0; room > 0 && turn < GW_COUNT(turns) * (size_t)LINES; turn++) {
        const size_t which = turns[turn % GW_COUNT(turns)];
        room -= given[which] < wanted[which];
        given[which] += given[which] < wanted[which];
    }
    for (size_t i = first; i < PANE_COUNT && given[i]; i++) {
        const int rows = given[i] - (i != THREADS && given[i] < wanted[i] && given[i] > 2);
        draw_pane(screen, i, top + spacing, rows);
        top += spacing + 1 + given[i];
        struct gw_pen pen = { top - 1, 1, COLS, .lines = 1 };
        if (rows < given[i] && i == CPUS)
            gw_pen_print(&pen, GW_ATTR_FAINT, " and %d more CPUs, none worse: press c", wanted[i] - rows);
        else if (rows < given[i])
            gw_pen_print(&pen, GW_ATTR_FAINT, " and more: press a");
    }
    draw_keys(screen, "");
}

void gw_screen_draw(struct gw_screen *screen)
{
    struct gw_pen pen = { 0, LINES, COLS };
    erase();
    if (COLS < COLUMNS_MIN || LINES < LINES_MIN) {
        gw_pen_line(&pen);
        gw_pen_wrap(&pen, GW_ATTR_PLAIN, "The terminal is too small: top needs 40 by 12.", LINES);
    } else {
        draw_header(&pen, screen);
        if (screen->page != GW_PAGE_ALL)
            draw_alone(screen, pen.lines + (LINES >= 30));
        else if (screen->updated_ns)
            draw_together(screen, pen.lines);
        else
            draw_keys(screen, "");
    }
    refresh();
}
