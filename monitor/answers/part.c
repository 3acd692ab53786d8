/* The command that reads a store, and the options that choose its records. */
#include "core/clock.h"
#include "monitor/answers/query.h"
#include "monitor/settings/spelling.h"

#include <stdlib.h>

#define READERS (GW_FOR_QUERY | GW_FOR_EXPORT)
#define CPU_MAX 8191

static const struct gw_command commands[] = {
    { "query", "STORE", "Show stored records, or answer a question about them.",
      "It shows sources, gaps, incoherences, alerts and summaries. Choosing a thread, CPU, model or certainty\n"
      "shows the timeline too. A time of day is the latest one that the store has.\n\n",
      GW_FOR_QUERY, gw_query },
    { 0 },
};

static const char *const question_flags[] = { [GW_ASK_TOP_CPU] = "--top-cpu",
                                              [GW_ASK_LATENCY] = "--latency",
                                              [GW_ASK_LOSS_FREE] = "--loss-free",
                                              [GW_ASK_TOTALS] = "--totals" };

static int ask(struct gw_options *options, enum gw_question question, struct gw_error *err)
{
    const enum gw_question before = options->query.question;
    options->query.question = question;
    return !before || before == question ? 0 : GW_FAIL(err, "it cannot go with %s", question_flags[before]);
}

static int ask_top_cpu(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)value;
    return ask(options, GW_ASK_TOP_CPU, err);
}

static int ask_latency(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)value;
    return ask(options, GW_ASK_LATENCY, err);
}

static int ask_loss_free(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)value;
    return ask(options, GW_ASK_LOSS_FREE, err);
}

static int ask_totals(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)value;
    return ask(options, GW_ASK_TOTALS, err);
}

static int set_at(struct gw_options *options, const char *value, struct gw_error *err)
{
    const int rc = gw_parse_moment(value, gw_wall_clock_ns(), &options->from, err);
    options->to = options->from;
    return rc;
}

static int set_source(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)err;
    options->query.source = value;
    return 0;
}

static int set_trace(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)err;
    options->query.trace = value;
    return 0;
}

static int set_model(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)err;
    options->query.model = value;
    return 0;
}

static int for_each_word(struct gw_options *options, const char *value,
                         int (*take)(struct gw_options *, const char *, struct gw_error *), struct gw_error *err)
{
    char *copy = gw_strdup(value);
    int rc = 0;
    for (char *rest = copy; rest && rc == 0;)
        rc = take(options, strsep(&rest, ","), err);
    free(copy);
    return rc;
}

static int add_cpu(struct gw_options *options, const char *word, struct gw_error *err)
{
    uint64_t cpu;
    if (gw_parse_count(word, 0, CPU_MAX, &cpu, err) < 0)
        return -1;
    *GW_PUSH(options->query.cpus) = (uint32_t)cpu;
    return 0;
}

static int add_cpus(struct gw_options *options, const char *value, struct gw_error *err)
{
    return for_each_word(options, value, add_cpu, err);
}

static int add_certainty(struct gw_options *options, const char *word, struct gw_error *err)
{
    for (enum gw_certainty certainty = GW_CERTAIN; certainty <= GW_UNKNOWN; certainty++) {
        if (gw_spelling_is(word, gw_certainty_name(certainty))) {
            options->query.certainties |= 1U << certainty;
            return 0;
        }
    }
    return GW_FAIL(err, "\"%s\" is not certain, inferred or unknown", word);
}

static int add_certainties(struct gw_options *options, const char *value, struct gw_error *err)
{
    return for_each_word(options, value, add_certainty, err);
}

static int set_limit(struct gw_options *options, const char *value, struct gw_error *err)
{
    return gw_parse_count(value, 1, UINT32_MAX, &options->query.limit, err);
}

static int set_min_length(struct gw_options *options, const char *value, struct gw_error *err)
{
    return gw_parse_duration(value, &options->query.length_min_ns, err);
}

static const struct gw_option table[] = {
    { "at", "TIME", GW_FOR_QUERY, "only what covers this instant", set_at },
    { "source", "PATTERN", READERS, "only these sources: HOSTNAME/SESSION, or a shell pattern", set_source },
    { "trace", "ID", READERS, "only this trace", set_trace },
    { "model", "NAME", READERS, "only this model: thread, cpu, syscall, irq, softirq, or your own", set_model },
    { "cpu", "NUMBER", READERS, "only on this CPU", add_cpus, NULL, true },
    { "certainty", "NAME", READERS, "only what is certain, inferred or unknown", add_certainties, NULL, true },
    { "top-cpu", "", GW_FOR_QUERY, "which threads used the most CPU, with bounds", ask_top_cpu },
    { "latency", "", GW_FOR_QUERY, "each thread's worst wake-up latency, certain and possible", ask_latency },
    { "loss-free", "", GW_FOR_QUERY, "which stretches are free of loss", ask_loss_free },
    { "min-length", "TIME", GW_FOR_QUERY, "with --loss-free, leave out shorter stretches", set_min_length },
    { "totals", "", GW_FOR_QUERY, "each trace's totals, over all the runs that stored it", ask_totals },
    { "limit", "COUNT", GW_FOR_QUERY, "at most so many rows (a table: 1000; threads: 10)", set_limit },
    { 0 },
};

/* A filter that a question would ignore is refused, so that the answer is never taken for a narrower one. */
static int check_settings(struct gw_options *options, struct gw_error *err)
{
    const struct gw_query_settings *settings = &options->query;
    const enum gw_question question = settings->question;
    const bool is_of_threads = question == GW_ASK_TOP_CPU || question == GW_ASK_LATENCY;
    const struct {
        const char *flags;
        bool is_ignored;
    } filters[] = {
        { "--records, --model or --certainty", options->output.records || settings->model || settings->certainties },
        { "--tid or --comm", (options->tids.len || options->comms.len) && !is_of_threads },
        { "--cpu", settings->cpus.len && question != GW_ASK_LOSS_FREE },
        { "a time or --limit",
          (options->from.kind || options->to.kind || settings->limit) && question == GW_ASK_TOTALS },
    };
    for (size_t i = 0; question && i < GW_COUNT(filters); i++)
        if (filters[i].is_ignored)
            return GW_FAIL(err, "%s cannot go with %s", question_flags[question], filters[i].flags);
    return settings->length_min_ns && question != GW_ASK_LOSS_FREE ? GW_FAIL(err, "--min-length needs --loss-free") : 0;
}

static void fini_settings(struct gw_options *options)
{
    free(options->query.cpus.at);
}

const struct gw_part gw_query_part = { commands, table, NULL, NULL, check_settings, fini_settings };
