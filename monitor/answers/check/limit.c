#include "monitor/answers/check/check.h"
#include "monitor/answers/stats/words.h"
#include "monitor/format/json.h"

#include <stdlib.h>

/* Whether a percentile's bound shares the limit's bucket, so that only a finer count can tell. */
static bool is_too_close(const struct gw_limit *limit, const struct gw_stats *stats)
{
    for (size_t i = 0; limit->figure != GW_MAXIMUM && i < stats->groups.len; i++) {
        const struct gw_range ns = stats->groups.at[i].figures[limit->figure];
        const unsigned bucket = gw_bucket_of(limit->ns);
        if (ns.min < limit->ns && ns.max >= limit->ns &&
            (gw_bucket_of(ns.min) == bucket || gw_bucket_of(ns.max) == bucket))
            return true;
    }
    return false;
}

static enum gw_result result_of(const struct gw_limit *limit, const struct gw_stats_group *group, bool has_pivot)
{
    const struct gw_range ns = group->figures[limit->figure];
    /* With a pivot, the limit's bucket holds no stay that is shorter than the limit. */
    const bool is_over =
        has_pivot ? gw_bucket_of(ns.min) >= gw_bucket_of(limit->ns) && group->figures[GW_MAXIMUM].min >= limit->ns
                  : ns.min >= limit->ns;
    if (limit->figure == GW_MAXIMUM ? is_over || group->open_ns >= limit->ns : is_over && group->count.min)
        return GW_FAILED;
    return group->count.min && ns.max < limit->ns ? GW_PASS : GW_CANNOT_TELL;
}

static void put_reason(struct gw_text *words, const struct gw_limit *limit, const struct gw_stats *stats,
                       const struct gw_stats_group *group, enum gw_result result, const char *hole)
{
    const struct gw_slow_stay *worst =
        result == GW_PASS
            ? NULL
            : (result == GW_FAILED ? gw_stats_worst : gw_stats_worst_possible)(stats, group->label.source);
    if (limit->figure == GW_MAXIMUM && group->open_ns >= limit->ns)
        gw_text_printf(words, "; one had taken %s and not ended", gw_words_duration(group->open_ns).text);
    else if (result == GW_CANNOT_TELL && stats->notes.len)
        gw_text_printf(words, "; %s", stats->notes.at[0]);
    else if (worst && worst->duration_ns.max >= limit->ns)
        gw_text_printf(words, "; %s in %s at %s",
                       result == GW_FAILED ? "the worst was"
                                           : gw_words_format("%s may hide one", gw_words_hole(worst->gap)).text,
                       gw_words_whose(&limit->measure, &worst->label).text, gw_words_clock(worst->begin_ns).text);
    else if (result == GW_CANNOT_TELL && group->count.min)
        gw_text_printf(words, "; %s may hide longer ones", hole);
}

static void judge(struct gw_check *check, const struct gw_limit *limit, const struct gw_stats *stats,
                  const struct gw_stats_group *group, bool has_pivot)
{
    enum gw_result result = result_of(limit, group, has_pivot);
    struct gw_text members = { 0 }, words = { 0 };
    result = result == GW_PASS && stats->is_incomplete ? GW_CANNOT_TELL : result;
    gw_json_name(&members, GW_KEY("limit"), limit->text);
    gw_json_int(&members, GW_KEY("limit_ns"), limit->ns);
    gw_range_json(&members, GW_KEY("count"), group->count);
    gw_range_json(&members, GW_KEY("value_ns"), group->figures[limit->figure]);
    if (group->count.min)
        gw_text_printf(&words, "%s %s, in %s %s%s", gw_figure_name(limit->figure),
                       gw_words_figure(group->figures[limit->figure]).text, gw_words_tally(group->count).text,
                       limit->measure.noun, group->count.max == 1 ? "" : "s");
    else
        gw_text_printf(&words, "no %s is certain", limit->measure.noun);
    put_reason(&words, limit, stats, group, result,
               gw_words_hole(gw_query_has_gaps(check->query, group->label.source)));
    gw_check_tell(check, "limit", group->label.source, result, gw_text_string(&members), "%s: %s", limit->text,
                  gw_text_string(&words));
    free(members.at);
    free(words.at);
}

static int ask(const struct gw_check *check, const struct gw_limit *limit, struct gw_stats_question *question,
               struct gw_stats *stats, struct gw_error *err)
{
    question->pivot_ns = 0;
    const int rc = gw_stats_ask(check->query->store, question, stats, err);
    if (rc < 0 || !is_too_close(limit, stats))
        return rc;
    gw_stats_fini(stats);
    question->pivot_ns = limit->ns;
    return gw_stats_ask(check->query->store, question, stats, err);
}

/* So that its worst stay and its notes are its own. It fails if only other sources have some thread that was named. */
static bool judge_alone(struct gw_check *check, const struct gw_limit *limit, struct gw_stats_question question,
                        const char *source)
{
    struct gw_stats stats;
    question.filter.source = source;
    const bool is_told = ask(check, limit, &question, &stats, &(struct gw_error){ 0 }) == 0 && stats.groups.len == 1;
    if (is_told)
        judge(check, limit, &stats, stats.groups.at, question.pivot_ns);
    gw_stats_fini(&stats);
    return is_told;
}

/* A source whose timeline is not in the store has no stays, and must not pass by going unmentioned. */
static void judge_absent(struct gw_check *check, const struct gw_limit *limit, const struct gw_stats *stats)
{
    const struct gw_query *query = check->query;
    struct gw_map judged = { 0 };
    for (size_t i = 0; i < stats->groups.len; i++)
        gw_map_put(&judged, gw_hash_text(0, stats->groups.at[i].label.source), 0);
    for (size_t i = 0; i < query->traces.len; i++) {
        const struct gw_stored_trace *trace = &query->traces.at[i];
        const uint64_t key = gw_hash_text(0, trace->source);
        const bool is_removed =
            trace->detail_from_ns > query->window.begin_ns && trace->begin_ns < query->window.end_ns;
        if (gw_map_get(&judged, key) != GW_NONE || !(is_removed || trace->state == GW_STORED_IMPORTING))
            continue;
        gw_map_put(&judged, key, 0);
        struct gw_text members = { 0 };
        gw_json_name(&members, GW_KEY("limit"), limit->text);
        gw_check_tell(check, "limit", trace->source, GW_CANNOT_TELL, gw_text_string(&members), "%s: %s", limit->text,
                      is_removed ? "retention has removed its timeline" : "its import has not finished");
        free(members.at);
    }
    gw_map_fini(&judged);
}

int gw_check_limit(struct gw_check *check, const struct gw_limit *limit, struct gw_error *err)
{
    struct gw_stats_question question = { limit->measure.name, GW_BY_SOURCE, check->query->filter, .slowest = 1,
                                          limit->who };
    struct gw_stats stats;
    const int rc = ask(check, limit, &question, &stats, err);
    for (size_t i = 0; rc == 0 && i < stats.groups.len; i++)
        if (!stats.has_sources || !judge_alone(check, limit, question, stats.groups.at[i].label.source))
            judge(check, limit, &stats, &stats.groups.at[i], question.pivot_ns);
    if (rc == 0)
        judge_absent(check, limit, &stats);
    gw_stats_fini(&stats);
    return rc < 0 ? GW_FAIL(err, "the limit \"%s\"", limit->text) : 0;
}
