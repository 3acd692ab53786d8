#include "monitor/format/brief.h"

#include "monitor/format/words.h"

#include <stdlib.h>

#define GROWTH 10 /* A loss is worth an update once it is so many times what was told. */

/* What has been said of one alert that counts findings. */
struct incident {
    uint64_t id; /* 0 once it is over. */
    uint64_t events_lost, gap_count, incoherences;
    size_t cpu_count;
    bool has_update, has_case, has_advice;
    bool is_overtaken; /* It is of the backlog, and the loss has gone on since. */
};

struct gw_brief_source {
    uint64_t key;
    struct gw_told told;
    char *advice;                                          /* The first line of the latest, or NULL. */
    uint64_t last_notice;                                  /* The hash of the latest lines about a trace. */
    struct incident incidents[GW_RULE_INCOHERENCE + 1][2]; /* By rule, and by whether it is of the backlog. */
};

static struct gw_brief_source *find_source(struct gw_brief *brief, const char *name)
{
    const uint64_t key = gw_hash_bytes(name, strlen(name));
    if (gw_map_get(&brief->index_of_source, key) == GW_NONE) {
        gw_map_put(&brief->index_of_source, key, (uint32_t)brief->sources.len);
        *GW_PUSH(brief->sources) = (struct gw_brief_source){ key };
    }
    return &brief->sources.at[gw_map_get(&brief->index_of_source, key)];
}

static void forget_source(struct gw_brief *brief, struct gw_brief_source *source)
{
    const uint64_t key = source->key;
    free(source->advice);
    *source = brief->sources.at[--brief->sources.len];
    gw_map_put(&brief->index_of_source, source->key, (uint32_t)(source - brief->sources.at));
    gw_map_remove(&brief->index_of_source, key);
}

/* The line that follows an incident's first gives only what has changed. */
static void describe_change(struct gw_text *line, const struct incident *said, const struct gw_alert *alert)
{
    const bool has_gaps = alert->gap_count > 0;
    gw_text_put(line, alert->is_stopped ? GW_STILL_FIRING : "");
    if (alert->gap_count > said->gap_count) {
        struct gw_alert grown = *alert;
        grown.cpu_count = alert->cpu_count > said->cpu_count ? alert->cpu_count : 0;
        gw_words_loss(line, &grown);
        gw_text_printf(line, " by %.8s", gw_words_clock(alert->end_ns).text);
    } else if (has_gaps) {
        gw_text_put(line, "no further loss");
    }
    gw_words_recovered(line, alert);
    if (alert->incoherences > said->incoherences)
        gw_text_printf(line, "%s%s%s", has_gaps ? "; " : "", gw_words_counted(alert->incoherences, "incoherence").text,
                       has_gaps ? "" : " in all");
    else if (!has_gaps)
        gw_text_put(line, "no further incoherence");
}

static void describe_start(struct gw_text *line, const struct gw_alert *alert)
{
    if (alert->message || !alert->gap_count || alert->is_stopped || alert->rule == GW_RULE_LOSS_SUSTAINED) {
        gw_words_alert(line, alert);
        return;
    }
    gw_text_put(line, alert->is_replayed ? "earlier, " : "");
    gw_words_loss(line, alert);
    /* A date takes the place of the fraction, so that the line stays one. */
    const struct gw_words from = gw_words_moment(alert->begin_ns, alert->raised_ns);
    gw_text_printf(line, ", from %.*s", (int)strlen("2026-01-01 00:00:00"), from.text);
    gw_words_recovered(line, alert);
}

static bool is_over(const struct gw_alert *alert)
{
    return alert->is_resolved || alert->is_stopped;
}

static bool is_news(const struct gw_style *style, const struct incident *said, const struct gw_alert *alert)
{
    if (said->id != alert->id)
        return true;
    if (said->is_overtaken)
        return is_over(alert) && alert->gap_count > said->gap_count;
    return is_over(alert) ||
           (style->detail == GW_DETAIL_BRIEF && !said->has_update &&
            ((alert->case_count && !said->has_case) || alert->events_lost / GROWTH > said->events_lost));
}

/* The first cure that the earlier advice did not have, or NULL. Cures are the sentences after the diagnosis. */
static const char *find_new_cure(const char *advice, const char *earlier, size_t *len)
{
    for (const char *at = strstr(advice, ". "), *end; at; at = end) {
        end = strstr(at + 2, ". ");
        *len = end ? (size_t)(end - at) - 1 : strlen(at + 2);
        if (!memmem(earlier, strlen(earlier), at + 2, *len))
            return at + 2;
    }
    return NULL;
}

/* Advice sharpens as a loss goes on. */
static void add_advice(struct gw_text *out, const struct gw_style *style, struct gw_brief_source *source,
                       const struct gw_advice_text *advice, bool is_again)
{
    if (!advice->words || gw_told_advice(&source->told, advice))
        return;
    char *first_line = gw_strndup(advice->words, strcspn(advice->words, "\n"));
    size_t len = 0;
    const char *cure = source->advice ? find_new_cure(first_line, source->advice, &len) : NULL;
    if (!is_again || !source->advice || !strstr(first_line, ". "))
        gw_format_advice(out, style, advice, GW_ADVICE_LINES);
    else if (cure)
        gw_format_line(out, style, GW_PLAIN, "  ", "Now: %.*s", (int)len, cure);
    free(source->advice);
    source->advice = first_line;
    source->told.has_advice = true;
    source->told.gist = advice->gist;
}

static void open_incident(struct gw_brief_source *source, struct incident *said, const struct gw_alert *alert)
{
    struct incident *backlog = &source->incidents[alert->rule][true], *loss = source->incidents[GW_RULE_EVENTS_LOST];
    struct incident *live = &source->incidents[alert->rule][false];
    *said = (struct incident){ .id = alert->id };
    if (alert->rule == GW_RULE_LOSS_SUSTAINED || alert->rule == GW_RULE_LOSS_UNRECOVERED) {
        /* The loss's own alert tells the rest. */
        said->has_update = said->has_case = true;
        said->has_advice = loss->id && loss->has_advice;
    } else if (said != backlog && backlog->id) {
        /* A loss that began before attaching, and goes on, is told as one incident. */
        backlog->is_overtaken = said->has_update = true;
        said->has_case = backlog->has_case;
        said->has_advice = backlog->has_advice;
    } else if (said == backlog && live->id) {
        said->is_overtaken = live->has_update = true;
    }
}

/* An incident is its first line with one fix, at most one update, one example of what it did, and its end. */
static void tell(struct gw_text *out, const struct gw_style *style, struct gw_brief_source *source,
                 struct incident *said, const struct gw_origin *origin, const struct gw_alert *alert)
{
    struct gw_text line = { 0 };
    const bool is_first = said->id != alert->id;
    if (is_first || alert->message || said->is_overtaken)
        describe_start(&line, alert);
    else
        describe_change(&line, said, alert);
    gw_format_alert_line(out, style, origin, alert, &line);
    if (is_first)
        open_incident(source, said, alert);
    said->has_update |= !is_first;
    said->incoherences = is_first && alert->gap_count ? 0 : alert->incoherences;
    said->events_lost = alert->events_lost;
    said->gap_count = alert->gap_count;
    said->cpu_count = alert->cpu_count;

    if (style->detail == GW_DETAIL_BRIEF && !said->is_overtaken) {
        if (alert->case_count && !said->has_case) {
            line.len = 0;
            gw_words_case(&line, alert->cases);
            gw_format_line(out, style, GW_PLAIN, "  ", "%s", gw_text_string(&line));
        }
        if (!said->has_advice || is_over(alert))
            add_advice(out, style, source, &alert->advice, said->has_advice);
        said->has_case |= alert->case_count > 0;
        said->has_advice |= alert->advice.words != NULL;
    }
    free(line.at);
}

static void add_incident(struct gw_text *out, const struct gw_style *style, struct gw_brief_source *source,
                         const struct gw_origin *origin, const struct gw_alert *alert)
{
    struct incident *said = &source->incidents[alert->rule][alert->is_replayed];
    const size_t start = out->len;
    if (is_news(style, said, alert))
        tell(out, style, source, said, origin, alert);
    source->told.lines += gw_format_lines_since(out, start);
    if (!is_over(alert))
        return;
    said->id = 0;
    if (alert->rule == GW_RULE_LOSS_SUSTAINED || alert->rule == GW_RULE_LOSS_UNRECOVERED ||
        alert->rule == GW_RULE_STATE_CORRUPTED)
        return;
    source->told.incidents++;
    source->told.incoherences += alert->incoherences;
}

/* A session has a trace for each user or process, and they mostly lack the same events. */
static void add_trace(struct gw_text *out, const struct gw_style *style, struct gw_brief_source *source,
                      const struct gw_origin *origin, const struct gw_source_record *record)
{
    const size_t start = out->len;
    gw_format_human(out, style, GW_OUT_SOURCE, origin, record);
    if (out->len == start)
        return;
    const uint64_t notice = gw_hash_bytes(out->at + start, out->len - start);
    out->len = notice == source->last_notice ? start : out->len;
    source->last_notice = notice;
    source->told.lines += gw_format_lines_since(out, start);
}

void gw_format_brief(struct gw_text *out, const struct gw_style *style, struct gw_brief *brief,
                     enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    if (type == GW_OUT_SUMMARY) {
        struct gw_brief_source *source = find_source(brief, origin->source);
        gw_format_verdict(out, style, origin, record, &source->told);
        forget_source(brief, source);
    } else if (type == GW_OUT_SOURCE) {
        add_trace(out, style, find_source(brief, origin->source), origin, record);
    } else if (type == GW_OUT_ALERT && gw_rule_counts_findings(((const struct gw_alert *)record)->rule)) {
        add_incident(out, style, find_source(brief, origin->source), origin, record);
    } else {
        gw_format_human(out, style, type, origin, record);
    }
}

void gw_brief_fini(struct gw_brief *brief)
{
    for (size_t i = 0; i < brief->sources.len; i++)
        free(brief->sources.at[i].advice);
    free(brief->sources.at);
    gw_map_fini(&brief->index_of_source);
    *brief = (struct gw_brief){ 0 };
}
