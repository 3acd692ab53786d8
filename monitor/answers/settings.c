#include "monitor/answers/settings.h"

static const char *const question_flags[] = { [GW_ASK_TOP_CPU] = "--top-cpu",
                                              [GW_ASK_LATENCY] = "--latency",
                                              [GW_ASK_LOSS_FREE] = "--loss-free",
                                              [GW_ASK_TOTALS] = "--totals" };

static int ask(void *ctx, enum gw_question question, struct gw_error *err)
{
    struct gw_query_settings *settings = ctx;
    const enum gw_question before = settings->question;
    settings->question = question;
    return !before || before == question ? 0 : GW_FAIL(err, "it cannot go with %s", question_flags[before]);
}

#define QUESTION(function, question)                                        \
    static int function(void *ctx, const char *value, struct gw_error *err) \
    {                                                                       \
        (void)value;                                                        \
        return ask(ctx, question, err);                                     \
    }

QUESTION(ask_top_cpu, GW_ASK_TOP_CPU)
QUESTION(ask_latency, GW_ASK_LATENCY)
QUESTION(ask_loss_free, GW_ASK_LOSS_FREE)
QUESTION(ask_totals, GW_ASK_TOTALS)

#define FIELD(member) GW_PLAIN_OPTION(struct gw_query_settings, member)
#define COUNT(member, min, max) GW_COUNT_OPTION(struct gw_query_settings, member, min, max)

static const struct gw_option table[] = {
    { "top-cpu", "", GW_FOR_QUERY, "which threads used the most CPU, with bounds", ask_top_cpu },
    { "latency", "", GW_FOR_QUERY, "each thread's worst wake-up latency, certain and possible", ask_latency },
    { "loss-free", "", GW_FOR_QUERY, "which stretches are free of loss", ask_loss_free },
    { "min-length", "TIME", GW_FOR_QUERY, "with --loss-free, leave out shorter stretches", FIELD(length_min_ns) },
    { "totals", "", GW_FOR_QUERY, "each trace's totals, over all the runs that stored it", ask_totals },
    { "limit", "COUNT", GW_FOR_QUERY, "at most so many rows (a table: 1000; threads: 10)",
      COUNT(limit, 1, UINT32_MAX) },
    { 0 },
};

/* A filter that a question would ignore is refused, so that the answer is never taken for a narrower one. */
int gw_query_check(const struct gw_query_settings *settings, const struct gw_selection *selection, unsigned records,
                   struct gw_error *err)
{
    const enum gw_question question = settings->question;
    const bool is_of_threads = question == GW_ASK_TOP_CPU || question == GW_ASK_LATENCY;
    const struct {
        const char *flags;
        bool is_ignored;
    } filters[] = {
        { "--records, --model or --certainty", records || selection->models.len || selection->certainties },
        { "--tid or --comm", (selection->tids.len || selection->comms.len) && !is_of_threads },
        { "--cpu", selection->cpus.len && question != GW_ASK_LOSS_FREE && question != GW_ASK_TOP_CPU },
        { "a time or --limit",
          (selection->from.kind || selection->to.kind || settings->limit) && question == GW_ASK_TOTALS },
    };
    for (size_t i = 0; question && i < GW_COUNT(filters); i++)
        if (filters[i].is_ignored)
            return GW_FAIL(err, "%s cannot go with %s", question_flags[question], filters[i].flags);
    return settings->length_min_ns && question != GW_ASK_LOSS_FREE ? GW_FAIL(err, "--min-length needs --loss-free") : 0;
}

const struct gw_declaration gw_query_declaration = { .options = table };
