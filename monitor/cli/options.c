#include "monitor/cli/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ANALYSES (GW_FOR_WATCH | GW_FOR_ANALYZE)
#define EVERY (ANALYSES | GW_FOR_LIST | GW_FOR_EVAL)
#define BULK_RECORDS (1U << GW_OUT_INTERVAL | 1U << GW_OUT_INFERRED | 1U << GW_OUT_THREAD)
#define HUMAN_RECORDS (1U << GW_OUT_SOURCE | 1U << GW_OUT_ALERT | 1U << GW_OUT_SUMMARY)

#define OPTIONS(X)                                                                                                   \
    X(UNTIL_END, "until-end", "", GW_FOR_WATCH, "exit when the sessions have ended")                                 \
    X(FROM_NOW, "from-now", "", GW_FOR_WATCH, "skip what the relay already has")                                     \
    X(INCLUDE, "include", "PATTERN", GW_FOR_WATCH, "of a whole relay, take only these sessions; can be repeated")    \
    X(EXCLUDE, "exclude", "PATTERN", GW_FOR_WATCH, "of a whole relay, leave these sessions; can be repeated")        \
    X(FROM, "from", "TIME", GW_FOR_ANALYZE, "judge only from here: ns, RFC 3339, 03:12:00.5, or +2s from the start") \
    X(TO, "to", "TIME", GW_FOR_ANALYZE, "judge only up to here")                                                     \
    X(MAX_LOSS, "max-loss", "SHARE", GW_FOR_ANALYZE, "still exit 0 with up to this loss: 1% or 0.01")                \
    X(COMM, "comm", "NAME", GW_FOR_ANALYZE, "show CPU time and latency for these threads; can be repeated")          \
    X(TID, "tid", "ID", GW_FOR_ANALYZE, "the same, by thread id")                                                    \
    X(JSON, "json", "", EVERY, "print JSON Lines")                                                                   \
    X(RECORDS, "records", "TYPE,...", ANALYSES, "print these types of record, or all")                               \
    X(OUTPUT, "output", "FILE", ANALYSES, "append all records to a file, as JSON Lines")                             \
    X(OUTPUT_RECORDS, "output-records", "TYPE,...", ANALYSES, "append only these types")                             \
    X(MODEL, "model", "FILE", ANALYSES | GW_FOR_EVAL, "also follow a model in YAML; can be repeated")                \
    X(STRATEGY, "strategy", "NAME", ANALYSES, "how to repair: best (the default) or thesis")                         \
    X(PARTIAL, "partial", "", ANALYSES, "the session has filters or trackers, so call nothing certain")              \
    X(HORIZON, "horizon", "TIME", ANALYSES, "how long a finding can wait for later evidence (2s)")                   \
    X(PERIOD, "period", "TIME", ANALYSES, "how often to report on each thread (60s)")                                \
    X(HELP, "help", "", EVERY, "show this")

enum option_id {
#define X(id, name, value, commands, help) OPTION_##id,
    OPTIONS(X)
#undef X
};

static const struct option {
    const char *name, *value;
    unsigned commands;
    const char *help;
} table[] = {
#define X(id, name, value, commands, help) { name, value, commands, help },
    OPTIONS(X)
#undef X
};

static int parse_span(const char *text, int64_t *ns, struct gw_error *err)
{
    if (gw_parse_duration(text, ns, err) < 0)
        return -1;
    return *ns >= GW_NS_PER_MS && *ns <= 86400 * GW_NS_PER_S ? 0 : GW_FAIL(err, "%s is not from 1ms to 24h", text);
}

static int parse_tids(struct gw_options *options, const char *text, struct gw_error *err)
{
    for (const char *at = text;; at++) {
        char *end;
        const long long tid = strtoll(at, &end, 10);
        if (tid <= 0 || tid > INT32_MAX || (*end && *end != ','))
            return GW_FAIL(err, "\"%s\" is not a thread id", text);
        *GW_PUSH(options->tids) = tid;
        if (!*(at = end))
            return 0;
    }
}

static int apply(struct gw_options *options, enum option_id id, const char *value, struct gw_error *err)
{
    struct gw_tracker_opts *tracker = &options->analysis.tracker;
    switch (id) {
    case OPTION_UNTIL_END:
        options->until_end = true;
        break;
    case OPTION_FROM_NOW:
        options->from_now = true;
        break;
    case OPTION_INCLUDE:
        *GW_PUSH(options->includes) = value;
        break;
    case OPTION_EXCLUDE:
        *GW_PUSH(options->excludes) = value;
        break;
    case OPTION_FROM:
    case OPTION_TO:
        return gw_parse_moment(value, time(NULL) * GW_NS_PER_S, id == OPTION_FROM ? &options->from : &options->to, err);
    case OPTION_MAX_LOSS:
        return gw_parse_share(value, &options->analysis.loss_max, err);
    case OPTION_COMM:
        *GW_PUSH(options->comms) = value;
        break;
    case OPTION_TID:
        return parse_tids(options, value, err);
    case OPTION_JSON:
        options->output.is_json = true;
        break;
    case OPTION_RECORDS:
    case OPTION_OUTPUT_RECORDS:
        return gw_parse_records(value, id == OPTION_RECORDS ? &options->output.records : &options->output.log_records,
                                err);
    case OPTION_OUTPUT:
        options->output.log_path = value;
        break;
    case OPTION_MODEL:
        return gw_models_load(&options->models, value, err);
    case OPTION_STRATEGY:
        tracker->strategy = strcmp(value, "thesis") == 0 ? GW_STRATEGY_THESIS : GW_STRATEGY_BEST;
        return tracker->strategy == GW_STRATEGY_THESIS || strcmp(value, "best") == 0
                   ? 0
                   : GW_FAIL(err, "\"%s\" is neither best nor thesis", value);
    case OPTION_PARTIAL:
        tracker->is_partial = true;
        break;
    case OPTION_HORIZON:
    case OPTION_PERIOD:
        return parse_span(value, id == OPTION_HORIZON ? &tracker->horizon_ns : &tracker->period_ns, err);
    case OPTION_HELP:
        options->wants_help = true;
        break;
    }
    return 0;
}

/* Takes the option at argv[*at], and its value. An abbreviation is refused: a later option could make it ambiguous. */
static int take_option(struct gw_options *options, enum gw_command_bit command, int argc, char **argv, int *at,
                       struct gw_error *err)
{
    const char *word = strcmp(argv[*at], "-h") == 0 ? "--help" : argv[*at];
    const size_t len = strcspn(word, "=");
    size_t id = 0;
    while (id < GW_COUNT(table) &&
           !(table[id].commands & command && word[1] == '-' && strlen(table[id].name) + 2 == len &&
             strncmp(table[id].name, word + 2, len - 2) == 0))
        id++;
    if (id == GW_COUNT(table))
        return GW_FAIL(err, "this command has no option %.*s; --help lists those that it has", (int)len, word);
    const struct option *option = &table[id];
    if (!option->value[0] && word[len])
        return GW_FAIL(err, "--%s takes no value", option->name);
    if (option->value[0] && !word[len] && *at + 1 == argc)
        return GW_FAIL(err, "--%s needs a value: --%s %s", option->name, option->name, option->value);
    const char *value = !option->value[0] ? "" : word[len] ? word + len + 1 : argv[++*at];
    if (apply(options, (enum option_id)id, value, err) == 0)
        return 0;
    return id == OPTION_MODEL ? -1 : GW_FAIL(err, "--%s", option->name);
}

int gw_options_parse(struct gw_options *options, enum gw_command_bit command, int argc, char **argv,
                     struct gw_error *err)
{
    *options = (struct gw_options){
        .output.log_records = GW_ALL_RECORDS,
        .analysis = { .tracker.horizon_ns = GW_HORIZON_NS_DEFAULT, .from_ns = GW_TIME_MIN, .to_ns = GW_TIME_MAX },
    };
    bool has_options = true;
    for (int at = 0; at < argc; at++) {
        if (has_options && strcmp(argv[at], "--") == 0)
            has_options = false;
        else if (!has_options || argv[at][0] != '-')
            *GW_PUSH(options->operands) = argv[at];
        else if (take_option(options, command, argc, argv, &at, err) < 0)
            return -1;
    }
    if (!options->output.records)
        options->output.records = options->output.is_json ? GW_ALL_RECORDS & ~BULK_RECORDS : HUMAN_RECORDS;
    options->output.style = (struct gw_style){ .comms = options->comms.at,
                                               .tids = options->tids.at,
                                               .comm_count = options->comms.len,
                                               .tid_count = options->tids.len };
    options->analysis.tracker.machines = options->models.machines;
    options->analysis.tracker.machine_count = options->models.count;
    return 0;
}

void gw_options_fini(struct gw_options *options)
{
    free(options->operands.at);
    free(options->includes.at);
    free(options->excludes.at);
    free(options->comms.at);
    free(options->tids.at);
    gw_models_fini(&options->models);
}

void gw_options_print_help(enum gw_command_bit command)
{
    for (const struct option *option = table; option < table + GW_COUNT(table); option++)
        if (option->commands & command)
            printf("  --%s %-*s %s\n", option->name, (int)(24 - strlen(option->name)), option->value, option->help);
}
