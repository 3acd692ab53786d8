#include "monitor/answers/check/check.h"
#include "monitor/commands/commands.h"
#include "monitor/commands/input.h"

#include <stdlib.h>

/* A baseline is another run, so it has its own source, its own times and no recorder. */
static int open_baseline(const struct gw_options *options, const char *path, struct gw_selection *selection,
                         struct gw_query *query, struct gw_error *err)
{
    struct gw_options own = *options;
    own.analysis.recorder = NULL;
    own.selection = *selection;
    const int rc = gw_input_open(&own, path, query, err);
    query->selection = selection;
    query->output = &options->output;
    return rc < 0 || query->is_unread ? GW_FAIL(err, "cannot use the baseline \"%s\"", path) : 0;
}

static int compare(const struct gw_options *options, struct gw_check *check, struct gw_error *err)
{
    const struct gw_stats_settings *settings = &options->stats;
    const struct gw_moment *from = &options->selection.from, *to = &options->selection.to;
    struct gw_selection selection = { from->kind == GW_MOMENT_FROM_START ? *from : (struct gw_moment){ 0 },
                                      to->kind == GW_MOMENT_FROM_START ? *to : (struct gw_moment){ 0 },
                                      .comms = { options->selection.comms.at, options->selection.comms.len } };
    struct gw_query *baselines = gw_alloc(settings->baselines.len, sizeof *baselines);
    const struct gw_baselines all = { baselines, settings->baselines.len, settings->tolerance, settings->of,
                                      settings->name };
    int rc = 0;
    for (size_t i = 0; i < settings->baselines.len && rc == 0; i++)
        rc = open_baseline(options, settings->baselines.at[i], &selection, &baselines[i], err);
    rc = rc < 0 ? rc : gw_check_baselines(check, &all, err);
    for (size_t i = 0; i < settings->baselines.len; i++)
        gw_query_close(&baselines[i], 0, err);
    free(baselines);
    return rc;
}

static int check_options(const struct gw_options *options, struct gw_error *err)
{
    const struct gw_stats_settings *settings = &options->stats;
    if (options->args.operands.len != 1)
        return GW_FAIL(err, "check reads one store or trace folder at a time");
    if (settings->of && !settings->baselines.len)
        return GW_FAIL(err, "--of chooses what --baseline compares, and there is none");
    return settings->name && !settings->of ? GW_FAIL(err, "--name needs --of") : 0;
}

enum gw_exit_status gw_check(struct gw_options *options)
{
    const struct gw_stats_settings *settings = &options->stats;
    struct gw_query query = { 0 };
    struct gw_check check = { &query };
    struct gw_error err = { 0 };
    int rc = check_options(options, &err);
    rc = rc < 0 ? rc : gw_input_open(options, options->args.operands.at[0], &query, &err);
    rc = rc < 0 ? rc : gw_check_trace(&check, options->analysis.loss_max, settings->events_min, &err);
    for (size_t i = 0; i < settings->limits.all.len && rc == 0; i++)
        rc = gw_check_limit(&check, &settings->limits.all.at[i], &err);
    if (rc == 0 && settings->baselines.len)
        rc = compare(options, &check, &err);
    const enum gw_exit_status status = gw_query_close(&query, rc, &err);
    return status == GW_EXIT_CLEAN && check.worst != GW_PASS ? GW_EXIT_FOUND : status;
}
