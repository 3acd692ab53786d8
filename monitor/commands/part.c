/* The commands that read traces, and the options of every analysis. */
#include "core/clock.h"
#include "monitor/app.h"
#include "monitor/commands/commands.h"
#include "monitor/settings/spelling.h"

#include <stdlib.h>

#define HUMAN_RECORDS (1U << GW_OUT_SOURCE | 1U << GW_OUT_ALERT | 1U << GW_OUT_SUMMARY)
#define LOG_BYTES_DEFAULT (UINT64_C(1) << 30)
#define LOG_BYTES_MIN 4096
#define LOGS_KEPT_DEFAULT 4
#define LOGS_KEPT_MAX 1000
#define PRINTERS (GW_FOR_ANALYSES | GW_FOR_COLLECT)
#define REPAIRERS (GW_FOR_ANALYSES | GW_FOR_REPAIR)
#define READERS (GW_FOR_QUERY | GW_FOR_EXPORT)

static const struct gw_command commands[] = {
    { "watch", "URL|DIR...", "Follow live sessions through lttng-relayd, or folders as they grow.",
      "net://HOST[:PORT] is all of a relay's sessions, present and future.\n"
      "net://HOST[:PORT]/host/HOSTNAME/SESSION is one.\n\n",
      GW_FOR_WATCH, gw_watch },
    { "analyze", "PATH...", "Analyse the traces under some folders.", "", GW_FOR_ANALYZE, gw_analyze },
    { "eval", "TRACE...", "Measure how well repair does on a trace that lost nothing.",
      "Runs of 1, 3 and 10 events are taken out and repaired, with each strategy. Precision is the share of\n"
      "inferred events that were right, and recall the share of missing events that were found. The trace is\n"
      "not changed. Real overflows mostly lose far more events at once, and are repaired less well.\n\n",
      GW_FOR_EVAL, gw_eval },
    { "list", "URL", "List a relay's sessions.", "", GW_FOR_LIST, gw_list },
    { 0 },
};

static int parse_span(const char *text, int64_t *ns, struct gw_error *err)
{
    if (gw_parse_duration(text, ns, err) < 0)
        return -1;
    return *ns >= GW_NS_PER_MS && *ns <= 86400 * GW_NS_PER_S ? 0 : GW_FAIL(err, "%s is not from 1ms to 24h", text);
}

static int add_tids(struct gw_options *options, const char *value, struct gw_error *err)
{
    for (const char *at = value;; at++) {
        char *end;
        const long long tid = strtoll(at, &end, 10);
        if (tid <= 0 || tid > INT32_MAX || (*end && *end != ','))
            return GW_FAIL(err, "\"%s\" is not a thread id", value);
        *GW_PUSH(options->tids) = tid;
        if (!*(at = end))
            return 0;
    }
}

static int set_until_end(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)value, (void)err;
    options->until_end = true;
    return 0;
}

static int set_from_now(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)value, (void)err;
    options->from_now = true;
    return 0;
}

static int set_json(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)value, (void)err;
    options->output.is_json = true;
    return 0;
}

static int set_partial(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)value, (void)err;
    options->analysis.tracker.is_partial = true;
    return 0;
}

static int set_help(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)value, (void)err;
    options->wants_help = true;
    return 0;
}

static int add_include(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)err;
    *GW_PUSH(options->includes) = value;
    return 0;
}

static int add_exclude(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)err;
    *GW_PUSH(options->excludes) = value;
    return 0;
}

static int add_comm(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)err;
    *GW_PUSH(options->comms) = value;
    return 0;
}

static int set_from(struct gw_options *options, const char *value, struct gw_error *err)
{
    return gw_parse_moment(value, gw_wall_clock_ns(), &options->from, err);
}

static int set_to(struct gw_options *options, const char *value, struct gw_error *err)
{
    return gw_parse_moment(value, gw_wall_clock_ns(), &options->to, err);
}

static int set_max_loss(struct gw_options *options, const char *value, struct gw_error *err)
{
    return gw_parse_share(value, &options->analysis.loss_max, err);
}

static int set_records(struct gw_options *options, const char *value, struct gw_error *err)
{
    return gw_parse_records(value, &options->output.records, err);
}

static int set_output_records(struct gw_options *options, const char *value, struct gw_error *err)
{
    return gw_parse_records(value, &options->output.log_records, err);
}

static int set_output(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)err;
    options->output.log_path = value;
    return 0;
}

static int set_output_size(struct gw_options *options, const char *value, struct gw_error *err)
{
    uint64_t *bytes = &options->output.rotation.bytes_max;
    if (gw_parse_size(value, bytes, err) < 0)
        return -1;
    return !*bytes || *bytes >= LOG_BYTES_MIN ? 0 : GW_FAIL(err, "%s is less than 4k; give a unit, as in 100M", value);
}

static int set_output_keep(struct gw_options *options, const char *value, struct gw_error *err)
{
    return gw_parse_count(value, 1, LOGS_KEPT_MAX, &options->output.rotation.files_kept, err);
}

static int add_model(struct gw_options *options, const char *value, struct gw_error *err)
{
    return gw_models_load(&options->models, value, err);
}

static int set_strategy(struct gw_options *options, const char *value, struct gw_error *err)
{
    const bool is_thesis = gw_spelling_is(value, "thesis");
    options->analysis.tracker.strategy = is_thesis ? GW_STRATEGY_THESIS : GW_STRATEGY_BEST;
    return is_thesis || gw_spelling_is(value, "best") ? 0 : GW_FAIL(err, "\"%s\" is neither best nor thesis", value);
}

static int set_horizon(struct gw_options *options, const char *value, struct gw_error *err)
{
    return parse_span(value, &options->analysis.tracker.horizon_ns, err);
}

static int set_period(struct gw_options *options, const char *value, struct gw_error *err)
{
    return parse_span(value, &options->analysis.tracker.period_ns, err);
}

static const struct gw_option table[] = {
    { "until-end", "", GW_FOR_WATCH, "exit when the sessions have ended", set_until_end, "until_end" },
    { "from-now", "", GW_FOR_WATCH, "skip what the relay already has", set_from_now, "from_now" },
    { "include", "PATTERN", GW_FOR_WATCH, "of a whole relay, take only these sessions", add_include, "include", true,
      true },
    { "exclude", "PATTERN", GW_FOR_WATCH, "of a whole relay, leave these sessions", add_exclude, "exclude", true,
      true },
    { "from", "TIME", GW_FOR_ANALYZE | READERS, "only from here: ns, RFC 3339, 03:12:00.5, -5m, or +2s from the start",
      set_from },
    { "to", "TIME", GW_FOR_ANALYZE | READERS, "only up to here", set_to },
    { "max-loss", "SHARE", GW_FOR_ANALYZE, "still exit 0 with up to this loss: 1% or 0.01", set_max_loss, "max_loss" },
    { "comm", "NAME", GW_FOR_ANALYZE, "show CPU time and latency for these threads", add_comm, NULL, true },
    { "comm", "NAME", READERS, "only threads whose name matches this shell pattern", add_comm, NULL, true },
    { "tid", "ID", GW_FOR_ANALYZE | READERS, "the same, by thread id", add_tids, NULL, true },
    { "json", "", PRINTERS | GW_FOR_LIST | GW_FOR_EVAL | GW_FOR_QUERY, "print JSON Lines", set_json, "json" },
    { "records", "TYPE,...", PRINTERS | READERS, "these types of record, or all", set_records, "records" },
    { "output", "FILE", PRINTERS, "append all records to a file, as JSON Lines", set_output, "output.path" },
    { "output-records", "TYPE,...", PRINTERS, "append only these types", set_output_records, "output.records" },
    { "output-max-size", "SIZE", PRINTERS, "rotate the file at this size; 0 for never (1G; analyze: 0)",
      set_output_size, "output.max_size" },
    { "output-keep", "COUNT", PRINTERS, "how many rotated files to keep (4)", set_output_keep, "output.keep" },
    { "model", "FILE", REPAIRERS | GW_FOR_EVAL, "also follow a model in YAML", add_model, "models", true },
    { "strategy", "best|thesis", REPAIRERS, "how to repair (best)", set_strategy, "strategy" },
    { "partial", "", REPAIRERS, "the session has filters or trackers, so call nothing certain", set_partial,
      "partial" },
    { "horizon", "TIME", REPAIRERS, "how long a finding can wait for later evidence (2s)", set_horizon, "horizon" },
    { "period", "TIME", GW_FOR_ANALYSES, "how often to report on each thread (60s)", set_period, "period" },
    { "help", "", UINT32_MAX, "show this", set_help },
    { 0 },
};

static void init_settings(struct gw_options *options)
{
    options->output.log_records = GW_ALL_RECORDS;
    options->output.rotation =
        (struct gw_rotation){ options->command & GW_FOR_SERVICES ? LOG_BYTES_DEFAULT : 0, LOGS_KEPT_DEFAULT };
    options->analysis = (struct gw_analysis){ .tracker.horizon_ns = GW_HORIZON_NS_DEFAULT,
                                              .from_ns = GW_TIME_MIN,
                                              .to_ns = GW_TIME_MAX };
}

static int check_settings(struct gw_options *options, struct gw_error *err)
{
    (void)err;
    if (!options->output.records && options->command & PRINTERS)
        options->output.records = options->output.is_json ? GW_ALL_RECORDS & ~GW_BULK_RECORDS : HUMAN_RECORDS;
    options->output.style = (struct gw_style){ .comms = options->comms.at,
                                               .tids = options->tids.at,
                                               .comm_count = options->comms.len,
                                               .tid_count = options->tids.len };
    options->analysis.tracker.machines = options->models.machines;
    options->analysis.tracker.machine_count = options->models.count;
    return 0;
}

static void fini_settings(struct gw_options *options)
{
    free(options->includes.at);
    free(options->excludes.at);
    free(options->comms.at);
    free(options->tids.at);
    gw_models_fini(&options->models);
}

/* Sessions that are being watched stay so. */
static void reload(struct gw_app *app, const struct gw_options *fresh)
{
    struct gw_options *options = app->options;
    options->includes.len = options->excludes.len = 0;
    for (size_t i = 0; i < fresh->includes.len; i++)
        *GW_PUSH(options->includes) = fresh->includes.at[i];
    for (size_t i = 0; i < fresh->excludes.len; i++)
        *GW_PUSH(options->excludes) = fresh->excludes.at[i];
}

const struct gw_part gw_analysis_part = { commands,      table,           NULL, init_settings, check_settings,
                                          fini_settings, .reload = reload };
