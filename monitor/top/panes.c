#include "monitor/top/panes.h"

#include "core/clock.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define HOUR_NS (3600 * GW_NS_PER_S)

struct gw_words gw_words_when(int64_t time_ns)
{
    struct gw_words words =
        (llabs(gw_wall_clock_ns() - time_ns) < 12 * HOUR_NS ? gw_words_clock : gw_words_date)(time_ns);
    words.text[strcspn(words.text, ".")] = '\0';
    return words;
}

struct gw_words gw_words_stretch(int64_t ns)
{
    /* Times from the server have been rounded to doubles. */
    const uint64_t ms = (uint64_t)((ns + GW_NS_PER_MS / 2) / GW_NS_PER_MS);
    struct gw_words words = ms < 1000 || (ms < 100000 && ms % 1000) ? gw_words_duration(ns) : gw_words_span(ms);
    char *nothing_more = strstr(words.text, " 0 ");
    if (nothing_more)
        *nothing_more = '\0';
    return words;
}

struct gw_words gw_words_tight(struct gw_words percent)
{
    const char *space = strchr(percent.text, ' ');
    if (space) {
        percent.text[0] = percent.text[0] == 'u' ? '<' : '>';
        memmove(percent.text + 1, space + 1, strlen(space));
    }
    return percent;
}

const json_t *gw_report_advice(const struct gw_report *report)
{
    const json_t *advice = json_object_get(json_array_get(gw_report_list(report, GW_API_ADVICE), 0), "advice");
    return json_is_object(advice) ? advice : NULL;
}

bool gw_advice_has_commands(const json_t *advice)
{
    return gw_member_text(advice, "priority")[0] || gw_member_text(advice, "recipe")[0] ||
           gw_member_text(advice, "enable")[0];
}

/* Solid up to the lower bound, shaded up to the estimate, and a line up to the upper bound. */
static void draw_bounds(struct gw_pen *pen, const json_t *cpu_ns, int64_t full_ns)
{
    const int width = pen->width - pen->x - 1;
    for (int x = 0; x < width; x++) {
        const double here_ns = (x + 0.5) * (double)full_ns / width;
        if (here_ns <= (double)gw_member_ns(cpu_ns, "min"))
            gw_pen_print(pen, GW_ATTR_DATA, "%s", gw_glyph("■", "#"));
        else if (here_ns <= (double)gw_member_ns(cpu_ns, "estimate"))
            gw_pen_print(pen, GW_ATTR_DOUBT, "%s", gw_glyph("□", "~"));
        else if (here_ns <= (double)gw_member_ns(cpu_ns, "max"))
            gw_pen_print(pen, GW_ATTR_FAINT, "%s", gw_glyph("─", "-"));
    }
}

static void draw_thread(struct gw_pen *pen, const json_t *thread, int64_t span_ns, int64_t full_ns)
{
    const json_t *cpu_ns = json_object_get(thread, "cpu_ns");
    const int64_t min_ns = gw_member_ns(cpu_ns, "min"), max_ns = gw_member_ns(cpu_ns, "max");
    const int64_t estimate_ns = gw_member_ns(cpu_ns, "estimate");
    const double certain = json_number_value(json_object_get(thread, "certain_share"));
    const bool is_gone = json_is_true(json_object_get(thread, "presumed_gone"));
    const char *mark = min_ns < max_ns || is_gone ? "~" : "";
    char text[sizeof(struct gw_words) + 1];
    gw_pen_line(pen);
    snprintf(text, sizeof text, "%ju", (uintmax_t)gw_member_count(thread, "tid"));
    gw_pen_cell(pen, GW_ATTR_PLAIN, 7, text);
    gw_pen_cell(pen, GW_ATTR_STRONG, -15, gw_member_text(thread, "comm"));
    snprintf(text, sizeof text, "%s%.1f", mark, 100 * (double)estimate_ns / (double)span_ns);
    gw_pen_cell(pen, GW_ATTR_PLAIN, 6, text);
    gw_pen_cell(pen, GW_ATTR_PLAIN, 9, gw_words_duration(min_ns).text);
    snprintf(text, sizeof text, "%s%s", mark, gw_words_duration(estimate_ns).text);
    gw_pen_cell(pen, mark[0] ? GW_ATTR_DOUBT : GW_ATTR_PLAIN, 9, text);
    gw_pen_cell(pen, GW_ATTR_PLAIN, 9, is_gone ? "?" : gw_words_duration(max_ns).text);
    gw_pen_cell(pen, GW_ATTR_PLAIN, 7, gw_words_tight(gw_words_percent(certain)).text);
    draw_bounds(pen, cpu_ns, full_ns);
}

void gw_pane_threads(struct gw_pane *pane)
{
    static const struct {
        int width;
        const char *name;
    } columns[] = { { 7, "TID" },      { -15, "THREAD" }, { 6, "CPU%" },   { 9, "AT LEAST" },
                    { 9, "ESTIMATE" }, { 9, "AT MOST" },  { 7, "CERTAIN" } };
    const json_t *threads = gw_report_list(pane->report, GW_API_THREADS);
    const int64_t span_ns = gw_answer_span_ns(pane->report->answers[GW_API_THREADS]);
    char note[sizeof(struct gw_words) + 8];
    snprintf(note, sizeof note, "in %s ", gw_words_stretch(span_ns).text);
    gw_pen_line(&pane->head);
    for (size_t i = 0; i < GW_COUNT(columns); i++)
        gw_pen_cell(&pane->head, GW_ATTR_BAR, columns[i].width, columns[i].name);
    gw_pen_finish(&pane->head, GW_ATTR_BAR, json_array_size(threads) ? note : "");

    int64_t full_ns = 1;
    for (size_t i = 0; i < json_array_size(threads); i++)
        full_ns = GW_MAX(full_ns, gw_member_ns(json_object_get(json_array_get(threads, i), "cpu_ns"), "max"));
    for (size_t i = 0; i < json_array_size(threads); i++)
        draw_thread(&pane->rows, json_array_get(threads, i), span_ns, full_ns);
    if (!json_array_size(threads)) {
        gw_pen_line(&pane->rows);
        gw_pen_print(&pane->rows, GW_ATTR_FAINT,
                     " No threads. Their CPU time comes from the kernel's sched_switch events.");
    }
}

static struct gw_words raised(const json_t *alert)
{
    struct tm utc = { 0 };
    if (!strptime(gw_member_text(alert, "time"), "%Y-%m-%dT%H:%M:%S", &utc))
        return (struct gw_words){ "" };
    const time_t second = timegm(&utc);
    struct tm local = { 0 };
    struct gw_words words = { "" };
    if (localtime_r(&second, &local))
        strftime(words.text, sizeof words.text, llabs(time(NULL) - second) < 86400 ? "%H:%M:%S" : "%b %d", &local);
    return words;
}

static void draw_paragraphs(struct gw_pen *pen, const char *title, const char *text)
{
    for (const char *at = text; *at; at += strspn(at, "\n")) {
        char *paragraph = gw_strndup(at, strcspn(at, "\n"));
        gw_pen_line(pen);
        gw_pen_cell(pen, GW_ATTR_STRONG, 8, at == text ? title : "");
        gw_pen_wrap(pen, GW_ATTR_PLAIN, paragraph, INT_MAX);
        at += strlen(paragraph);
        free(paragraph);
    }
}

static void draw_alert_heading(struct gw_pen *pen)
{
    gw_pen_line(pen);
    gw_pen_cell(pen, GW_ATTR_BAR, 8, "RAISED");
    gw_pen_cell(pen, GW_ATTR_BAR, -8, "STATE");
    gw_pen_print(pen, GW_ATTR_BAR, "ALERT");
    gw_pen_finish(pen, GW_ATTR_BAR, "");
}

static void draw_advice(struct gw_pane *pane, const json_t *advice)
{
    struct gw_pen *pen = &pane->rows;
    gw_pen_line(&pane->head);
    gw_pen_print(&pane->head, GW_ATTR_BAR, "  ADVICE");
    gw_pen_finish(&pane->head, GW_ATTR_BAR, gw_advice_has_commands(advice) ? "to copy the commands, press r " : "");
    draw_paragraphs(pen, "", gw_member_text(advice, "message"));
    draw_paragraphs(pen, "Run", gw_member_text(advice, "priority"));
    draw_paragraphs(pen, gw_member_text(advice, "priority")[0] ? "Or else" : "Run", gw_member_text(advice, "recipe"));
    if (json_is_true(json_object_get(advice, "interrupts_tracing")))
        draw_paragraphs(pen, "Note", "This interrupts tracing for a moment.");
    draw_paragraphs(pen, "Enable", gw_member_text(advice, "enable"));
    gw_pen_line(pen);
}

void gw_pane_alerts(struct gw_pane *pane)
{
    struct gw_pen *pen = &pane->rows;
    const json_t *alerts = gw_report_list(pane->report, GW_API_ALERTS), *advice = gw_report_advice(pane->report);
    const bool has_advice = pane->is_alone && (gw_member_text(advice, "message")[0] || gw_advice_has_commands(advice));
    if (has_advice)
        draw_advice(pane, advice);
    draw_alert_heading(has_advice ? pen : &pane->head);
    for (size_t i = 0; i < json_array_size(alerts); i++) {
        const json_t *alert = json_array_get(alerts, i);
        const bool is_firing = gw_member_is(alert, "status", "firing");
        const enum gw_attr attr = gw_member_is(alert, "severity", "critical") ? GW_ATTR_BAD : GW_ATTR_DOUBT;
        gw_pen_line(pen);
        gw_pen_cell(pen, is_firing ? GW_ATTR_PLAIN : GW_ATTR_FAINT, 8, raised(alert).text);
        gw_pen_cell(pen, is_firing ? attr : GW_ATTR_FAINT, -8,
                    gw_member_text(alert, is_firing ? "severity" : "status"));
        gw_pen_wrap(pen, GW_ATTR_PLAIN, gw_member_text(alert, "message"), pane->is_alone ? INT_MAX : i ? 1 : 2);
    }
    if (!json_array_size(alerts)) {
        gw_pen_line(pen);
        gw_pen_print(pen, GW_ATTR_FAINT, " No alerts.");
    }
}

void gw_pane_help(struct gw_pane *pane)
{
    const char *const rows[][2] = {
        { "c  t  a", "CPUs, threads, or alerts and advice, on the whole screen. Again or Esc goes back" },
        { "Up  Down", "Scroll there. Also j, k, Page Up, Page Down, Home and End" },
        { "Left  Right", "Another source. They are in order, the worst first" },
        { "+  -", "A longer or shorter stretch of time. It ends at the latest event" },
        { "p", "Pause, or go on" },
        { "q  r", "Leave. r also prints the advised commands, ready to copy" },
        { "", "" },
        { "LOST/s  LOSS", "Events that the tracer discarded, and their share of all that it was given" },
        { "?", "Whole packets are missing or unread, so the number of lost events is not known" },
        { gw_glyph("AT LEAST ■", "AT LEAST #"), "CPU time that is certain or recovered, whatever was lost" },
        { gw_glyph("ESTIMATE □", "ESTIMATE ~"), "The best guess. It has a ~ unless it is exact" },
        { gw_glyph("AT MOST  ─", "AT MOST  -"), "The most that the gaps could hide. ? if the thread's end was lost" },
        { "CERTAIN", "The share of the thread's time in which it is known whether it ran" },
    };
    gw_pen_line(&pane->head);
    gw_pen_print(&pane->head, GW_ATTR_BAR, " KEYS AND SIGNS");
    gw_pen_finish(&pane->head, GW_ATTR_BAR, "");
    for (size_t i = 0; i < GW_COUNT(rows); i++) {
        gw_pen_line(&pane->rows);
        gw_pen_print(&pane->rows, GW_ATTR_PLAIN, " ");
        gw_pen_cell(&pane->rows, GW_ATTR_STRONG, -13, rows[i][0]);
        gw_pen_wrap(&pane->rows, GW_ATTR_PLAIN, rows[i][1], INT_MAX);
    }
}
