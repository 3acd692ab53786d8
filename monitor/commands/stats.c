#include "monitor/answers/stats/words.h"
#include "monitor/commands/commands.h"
#include "monitor/commands/input.h"

#define GROUPS_DEFAULT 10

static void print(struct gw_query *query, const struct gw_stats_settings *settings, struct gw_stats *stats)
{
    /* Nobody asked about the threads that only the gaps leave room for. */
    const bool has_threads = query->filter.tid_count || query->filter.comm_count;
    while (!query->output->is_json && !has_threads && stats->groups.len &&
           !stats->groups.at[stats->groups.len - 1].count.estimate)
        stats->group_count = --stats->groups.len;
    if (query->output->is_json)
        gw_stats_json(&query->out.buffer, stats);
    else
        gw_stats_words(&query->out.buffer, stats, settings->has_histograms);
    gw_writer_flush(&query->out);
    if (!stats->groups.len)
        gw_say("no such %s was recorded from its start to its end", stats->measure.noun);
    else if (stats->groups.len < stats->group_count && !settings->top)
        gw_say("these are the %d groups of %s with the longest %s; --top shows more", GROUPS_DEFAULT,
               gw_words_count(stats->group_count).text, stats->measure.noun);
    for (size_t i = 0; i < stats->notes.len; i++)
        gw_say("%s", stats->notes.at[i]);
}

static int answer(struct gw_query *query, const struct gw_stats_settings *settings, struct gw_error *err)
{
    const size_t groups_max = settings->top || query->output->is_json ? (size_t)settings->top : GROUPS_DEFAULT;
    const char *of = settings->of ? settings->of : "wakeup";
    const struct gw_stats_question question = { .of = of,
                                                .by = settings->by,
                                                .filter = query->filter,
                                                .groups_max = groups_max,
                                                .slowest = (size_t)settings->slowest,
                                                .who = gw_who_named(of, settings->name) };
    struct gw_stats stats;
    const int rc = gw_stats_ask(query->store, &question, &stats, err);
    if (rc == 0)
        print(query, settings, &stats);
    gw_stats_fini(&stats);
    return rc;
}

enum gw_exit_status gw_stats(struct gw_options *options)
{
    struct gw_query query = { 0 };
    struct gw_error err = { 0 };
    int rc = options->args.operands.len == 1 ? gw_input_open(options, options->args.operands.at[0], &query, &err)
                                             : GW_FAIL(&err, "stats reads one store or trace folder at a time");
    rc = rc < 0 ? rc : answer(&query, &options->stats, &err);
    return gw_query_close(&query, rc, &err);
}
