#include "monitor/format/brief.h"

#include "monitor/format/words.h"

#include <stdlib.h>

#define GROWTH 10 /* A loss is worth an update once it is so many times what was told. */

/* What has been said of one alert that counts findings. */
struct incident {
    uint64_t id, events_lost, gap_count, incoherences;
    size_t cpu_count;
    bool has_update, has_case;
};

struct gw_brief_source {
    uint64_t key;
    struct gw_told told;
    uint64_t diagnosis;                                    /* The hash of the latest. */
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
    if (alert->incoherences > said->incoherences)
        gw_text_printf(line, "%s%s%s", has_gaps ? "; " : "", gw_words_counted(alert->incoherences, "incoherence").text,
                       has_gaps ? "" : " in all");
    else if (!has_gaps)
        gw_text_put(line, "no further incoherence");
}

static bool is_news(const struct gw_style *style, const struct incident *said, const struct gw_alert *alert)
{
    if (said->id != alert->id || alert->is_resolved || alert->is_stopped)
        return true;
    return style->detail == GW_DETAIL_BRIEF && !said->has_update &&
           ((alert->case_count && !said->has_case) || alert->events_lost / GROWTH > said->events_lost);
}

/* Its first sentence is the diagnosis, which is left out if only its figures have changed. */
static void add_advice(struct gw_text *out, const struct gw_style *style, struct gw_brief_source *source,
                       struct gw_advice_text advice)
{
    if (!advice.words || gw_told_advice(&source->told, &advice))
        return;
    const char *end = strstr(advice.words, ". ");
    uint64_t diagnosis = 1;
    for (const char *at = advice.words; end && at < end; at++)
        diagnosis = *at >= 'a' && *at <= 'z' ? gw_hash(diagnosis, (uint64_t)*at) : diagnosis;
    if (end && diagnosis == source->diagnosis && !memchr(advice.words, '\n', (size_t)(end - advice.words)))
        advice.words = end + 2;
    gw_format_advice(out, style, &advice);
    source->diagnosis = diagnosis;
    source->told.has_advice = true;
    source->told.gist = advice.gist;
}

/* An incident is its first line with one fix, at most one update, one example of what it did, and its end. */
static void add_incident(struct gw_text *out, const struct gw_style *style, struct gw_brief_source *source,
                         const struct gw_origin *origin, const struct gw_alert *alert)
{
    struct incident *said = &source->incidents[alert->rule][alert->is_replayed];
    if (!is_news(style, said, alert))
        return;
    const bool is_first = said->id != alert->id, is_over = alert->is_resolved || alert->is_stopped;
    struct gw_text line = { 0 };
    if (is_first || alert->message)
        gw_words_alert(&line, alert);
    else
        describe_change(&line, said, alert);
    gw_format_alert_line(out, style, origin, alert, &line);

    /* The loss's own alert gives the example for the one that says it goes on. */
    const bool has_case = (!is_first && said->has_case) || alert->rule == GW_RULE_LOSS_SUSTAINED;
    if (style->detail == GW_DETAIL_BRIEF && alert->case_count && !has_case) {
        line.len = 0;
        gw_words_case(&line, alert->cases);
        gw_format_line(out, style, GW_PLAIN, "  ", "%s", gw_text_string(&line));
    }
    free(line.at);
    *said = (struct incident){ .id = alert->id,
                               .events_lost = alert->events_lost,
                               .gap_count = alert->gap_count,
                               .incoherences = alert->incoherences,
                               .cpu_count = alert->cpu_count,
                               .has_update = !is_first,
                               .has_case = has_case || alert->case_count };

    /* Advice sharpens as a loss goes on, so the first is followed only by the last. */
    struct gw_told *told = &source->told;
    if (style->detail == GW_DETAIL_BRIEF && (is_first || is_over || !told->has_advice))
        add_advice(out, style, source, alert->advice);
    if (is_over && alert->rule != GW_RULE_LOSS_SUSTAINED && alert->rule != GW_RULE_STATE_CORRUPTED) {
        told->incidents++;
        told->events_lost = alert->events_lost;
        told->gaps = alert->gap_count;
        told->incoherences = alert->incoherences;
    }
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
    free(brief->sources.at);
    gw_map_fini(&brief->index_of_source);
    *brief = (struct gw_brief){ 0 };
}
