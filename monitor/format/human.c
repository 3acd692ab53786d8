#include "monitor/format/format.h"
#include "monitor/format/words.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define COLUMNS 100
#define INDENT "    "

/* Breaks the text between words, and unless it is to be dense, after a sentence if it can. A byte counts as a column.
 */
static void add_wrapped(struct gw_text *out, const char *text, size_t column, bool is_dense)
{
    while (column + strlen(text) > COLUMNS) {
        const char *word = NULL, *sentence = NULL;
        for (const char *at = text + 1; *at && (column + (size_t)(at - text) <= COLUMNS || !word); at++) {
            word = *at == ' ' ? at : word;
            sentence = *at == ' ' && at[-1] == '.' ? at : sentence;
        }
        const char *end = sentence && !is_dense ? sentence : word;
        if (!end)
            break;
        gw_text_printable(out, text, (size_t)(end - text));
        gw_text_put(out, "\n" INDENT);
        text = end + 1;
        column = strlen(INDENT);
    }
    gw_text_printable(out, text, SIZE_MAX);
}

void gw_format_line(struct gw_text *out, const struct gw_style *style, const char *colour, const char *label,
                    const char *format, ...)
{
    char rest[8192];
    va_list args;
    va_start(args, format);
    vsnprintf(rest, sizeof rest, format, args);
    va_end(args);
    const bool is_coloured = style->has_colour && colour[0];
    if (is_coloured)
        gw_text_printf(out, "\033[%sm", colour);
    gw_text_printable(out, label, SIZE_MAX);
    gw_text_put(out, is_coloured ? "\033[0m" : "");
    if (style->detail != GW_DETAIL_FULL)
        add_wrapped(out, rest, strlen(label), false);
    else
        gw_text_printable(out, rest, SIZE_MAX);
    gw_text_put(out, "\n");
}

size_t gw_format_lines_since(const struct gw_text *out, size_t start)
{
    size_t lines = 0;
    for (size_t i = start; i < out->len; i++)
        lines += out->at[i] == '\n';
    return lines;
}

static bool fits(struct gw_text *out, const char *text, bool is_dense, size_t lines_max)
{
    const size_t start = out->len;
    gw_text_put(out, "  ");
    add_wrapped(out, text, 2, is_dense);
    gw_text_put(out, "\n");
    const bool has_room = gw_format_lines_since(out, start) <= lines_max;
    out->len = has_room ? out->len : start;
    return has_room;
}

/* The first sentence is the diagnosis, and the rest are cures, best first. It is the best cure that must stay. */
static void add_diagnosis_and_cures(struct gw_text *out, char *text, size_t lines_max)
{
    if (fits(out, text, false, lines_max) || fits(out, text, true, lines_max))
        return;
    char *cures = strstr(text, ". ") ? strstr(text, ". ") + 2 : text;
    while (!fits(out, cures, true, strstr(cures, ". ") ? lines_max : SIZE_MAX)) {
        char *last = strstr(cures, ". ");
        while (strstr(last + 2, ". "))
            last = strstr(last + 2, ". ");
        last[1] = '\0';
    }
}

void gw_format_advice(struct gw_text *out, const struct gw_style *style, const struct gw_advice_text *advice,
                      size_t lines_max)
{
    for (const char *line = advice->words; line && *line;) {
        const size_t len = strcspn(line, "\n");
        const bool is_command = line[0] == ' '; /* It must stay on one line. */
        if (style->detail == GW_DETAIL_FULL || is_command) {
            gw_format_line(out, &(struct gw_style){ 0 }, GW_PLAIN, "  ", "%.*s", (int)len, line);
        } else if (line == advice->words) {
            char *text = gw_strndup(line, len);
            add_diagnosis_and_cures(out, text, GW_MAX(lines_max, GW_ADVICE_LINES));
            free(text);
        } else {
            break;
        }
        line += len + (line[len] != 0);
    }
}

static struct gw_words name_of(const struct gw_subject *subject)
{
    return gw_words_subject(subject->model, subject->tid, subject->comm, gw_words_datum(&subject->key).text);
}

static void add_cpu(struct gw_text *line, uint32_t cpu)
{
    if (cpu != GW_NONE)
        gw_text_printf(line, " on CPU %" PRIu32, cpu);
}

static void describe_source(struct gw_text *line, const struct gw_source_record *record)
{
    const struct gw_trace_info *info = record->info;
    gw_text_printf(line, "%s trace %s", info->domain ? info->domain : "CTF", info->id);
    if (info->kernel_release)
        gw_text_printf(line, ", Linux %s", info->kernel_release);
    size_t used = 0;
    for (size_t i = 0; i < record->model_count; i++)
        if (record->models[i].is_used)
            gw_text_printf(line, "%s%s", used++ ? ", " : "; models: ", record->models[i].name);
    for (size_t i = 0, withdrawn = 0; i < record->model_count; i++)
        if (record->models[i].is_used && record->models[i].is_withdrawn)
            gw_text_printf(line, "%s%s", withdrawn++ ? ", " : "; nothing is certain in: ", record->models[i].name);
    gw_text_put(line, used ? "" : "; no model applies, so only loss is counted");
}

static void add_unchecked(struct gw_text *out, const struct gw_style *style, const struct gw_source_record *record)
{
    for (const struct gw_model_status *model = record->models; model < record->models + record->model_count; model++)
        if (model->unchecked && !model->fault)
            gw_format_line(out, style, GW_PLAIN, "  ", "%s is %s (%s)", model->name,
                           model->is_used ? "partly checked" : "not checked", model->unchecked);
}

static bool is_any_model_used(const struct gw_source_record *record)
{
    for (size_t i = 0; i < record->model_count; i++)
        if (record->models[i].is_used)
            return true;
    return false;
}

/* Says nothing of a trace that has lost its certainty: that record repeats an earlier one, and the verdict tells. */
static void add_unchecked_briefly(struct gw_text *out, const struct gw_style *style, const struct gw_origin *origin,
                                  const struct gw_source_record *record)
{
    struct gw_text line = { 0 };
    bool is_withdrawn = false;
    for (const struct gw_model_status *model = record->models; model < record->models + record->model_count; model++) {
        is_withdrawn |= model->is_used && model->is_withdrawn;
        if (model->unchecked && !model->fault)
            gw_text_printf(&line, "%s%s%s", line.len ? ", " : "", model->is_used ? "part of " : "", model->name);
    }
    if (line.len && !is_withdrawn)
        gw_format_line(out, style, GW_BOLD, "source", " %s: it lacks the events to check %s", origin->source,
                       gw_text_string(&line));
    free(line.at);
}

static void describe_gap(struct gw_text *line, const struct gw_gap *gap)
{
    gw_text_printf(line, "%s for %s%s%s", gw_words_clock(gap->begin_ns).text,
                   gw_words_duration(gap->end_ns - gap->begin_ns).text, gap->channel ? " in " : "",
                   gap->channel ? gap->channel : "");
    add_cpu(line, gap->cpu);
    if (gap->events_lost != GW_COUNT_UNKNOWN)
        gw_text_printf(line, ": %s lost", gw_words_counted(gap->events_lost, "event").text);
    else if (gap->cause == GW_GAP_PACKETS_MISSING)
        gw_text_printf(line, ": %s missing", gw_words_counted(gap->packets_lost, "packet").text);
    else
        gw_text_printf(line, ": %s",
                       gap->cause == GW_GAP_DISCARDED ? "shares a neighbour's count" : gw_cause_name(gap->cause));
}

static void describe_recovery(struct gw_text *line, const struct gw_recovery *recovery)
{
    gw_text_printf(line, "the gap at %s: %s", gw_words_clock(recovery->begin_ns).text,
                   gw_words_recovery(recovery->result));
    if (recovery->events_recovered)
        gw_text_printf(line, " (%s)", gw_words_counted(recovery->events_recovered, "event").text);
}

static void describe_incoherence(struct gw_text *line, const struct gw_incoherence *found)
{
    gw_text_printf(line, "%s %s: ", gw_words_clock(found->time_ns).text, name_of(&found->subject).text);
    gw_words_incoherence(line, found);
    gw_text_printf(line, ", as %s", found->event);
    add_cpu(line, found->cpu);
    gw_text_put(line, found->gap ? " shows" : " shows, and no gap explains it");
}

static void describe_inferred(struct gw_text *line, const struct gw_inferred *inferred)
{
    gw_text_printf(line, "%s %s", gw_words_clock(inferred->guess.time_ns).text, inferred->name);
    add_cpu(line, inferred->guess.cpu);
    for (size_t i = 0; i < inferred->field_count; i++)
        if (inferred->fields[i].kind != GW_FIELD_OTHER)
            gw_text_printf(line, " %s=%s", inferred->fields[i].name, gw_words_datum(&inferred->fields[i]).text);
    gw_text_printf(line, ", confidence %.2f", GW_MIN((double)inferred->guess.confidence, 0.99));
}

static void describe_interval(struct gw_text *line, const struct gw_interval *interval)
{
    gw_text_printf(line, "%s %s: %s", gw_words_clock(interval->begin_ns).text, name_of(&interval->subject).text,
                   gw_words_doing(interval->subject.model, interval->state, &interval->detail).text);
    add_cpu(line, interval->subject.key.kind == GW_FIELD_OTHER ? interval->subject.cpu : GW_NONE);
    gw_text_printf(line, " for %s, %s", gw_words_duration(interval->end_ns - interval->begin_ns).text,
                   gw_certainty_name(interval->certainty));
    if (interval->certainty == GW_INFERRED)
        gw_text_printf(line, " (%.2f)", GW_MIN((double)interval->confidence, 0.99));
}

static void describe_thread(struct gw_text *line, const struct gw_thread_totals *totals)
{
    gw_text_printf(line, "%s %s: CPU time %s", gw_words_clock(totals->begin_ns).text,
                   gw_words_subject("thread", totals->tid, totals->comm, "").text,
                   gw_words_estimate(totals->cpu_min_ns, totals->cpu_estimate_ns, totals->cpu_max_ns).text);
}

void gw_format_alert_line(struct gw_text *out, const struct gw_style *style, const struct gw_origin *origin,
                          const struct gw_alert *alert, struct gw_text *line)
{
    const bool is_mild = alert->severity == GW_SEVERITY_INFO;
    const char *label = alert->is_resolved ? "ended" : alert->updates ? "update" : is_mild ? "notice" : "ALERT";
    const char *colour = alert->is_resolved ? GW_GREEN : alert->updates || is_mild ? GW_YELLOW : GW_RED;
    /* The others give their times in the trace. */
    if (!gw_rule_counts_findings(alert->rule))
        gw_text_printf(line, " (raised at %.8s)", gw_words_clock(alert->raised_ns).text);
    /* The name leads to its entry in the runbook. */
    if (alert->rule != GW_RULE_EVENTS_LOST || alert->severity == GW_SEVERITY_CRITICAL)
        gw_text_printf(line, " [%s%s]", gw_rule_name(alert->rule),
                       alert->severity == GW_SEVERITY_CRITICAL ? ", critical" : "");
    gw_format_line(out, style, colour, label, " %s: %s", origin->source, gw_text_string(line));
}

static void add_alert(struct gw_text *out, const struct gw_style *style, const struct gw_origin *origin,
                      const struct gw_alert *alert, struct gw_text *line)
{
    gw_words_alert(line, alert);
    gw_format_alert_line(out, style, origin, alert, line);
    if (style->detail == GW_DETAIL_LEAST)
        return;
    for (size_t i = alert->cases_shown; i < alert->case_count; i++) {
        line->len = 0;
        gw_words_case(line, &alert->cases[i]);
        gw_format_line(out, style, GW_PLAIN, "  ", "%s", gw_text_string(line));
    }
    if (!alert->is_advice_shown)
        gw_format_advice(out, style, &alert->advice, GW_ADVICE_LINES);
}

void gw_format_human(struct gw_text *out, const struct gw_style *style, enum gw_record_type type,
                     const struct gw_origin *origin, const void *record)
{
    struct gw_text line = { 0 };
    if (type == GW_OUT_SOURCE && style->detail == GW_DETAIL_BRIEF && is_any_model_used(record)) {
        add_unchecked_briefly(out, style, origin, record);
        return;
    }
    if (type == GW_OUT_SUMMARY)
        gw_format_verdict(out, style, origin, record, &(struct gw_told){ 0 });
    else if (type == GW_OUT_ALERT)
        add_alert(out, style, origin, record, &line);
    else if (type == GW_OUT_SOURCE)
        describe_source(&line, record);
    else if (type == GW_OUT_GAP)
        describe_gap(&line, record);
    else if (type == GW_OUT_RECOVERY)
        describe_recovery(&line, record);
    else if (type == GW_OUT_INCOHERENCE)
        describe_incoherence(&line, record);
    else if (type == GW_OUT_INFERRED)
        describe_inferred(&line, record);
    else if (type == GW_OUT_INTERVAL)
        describe_interval(&line, record);
    else
        describe_thread(&line, record);
    if (type != GW_OUT_ALERT && type != GW_OUT_SUMMARY)
        gw_format_line(out, style, GW_BOLD, gw_record_type_name(type), " %s: %s", origin->source,
                       gw_text_string(&line));
    if (type == GW_OUT_SOURCE)
        add_unchecked(out, style, record);
    free(line.at);
}
