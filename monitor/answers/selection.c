#include "monitor/answers/selection.h"

#include "monitor/records/record.h"
#include "monitor/settings/spelling.h"

#include <stdlib.h>

#define OF_THREADS (GW_FOR_READERS | GW_FOR_INPUTS)

static int add_tids(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_selection *settings = ctx;
    for (const char *at = value;; at++) {
        char *end;
        const long long tid = strtoll(at, &end, 10);
        if (tid <= 0 || tid > INT32_MAX || (*end && *end != ','))
            return GW_FAIL(err, "\"%s\" is not a thread id", value);
        *GW_PUSH(settings->tids) = tid;
        if (!*(at = end))
            return 0;
    }
}

static int set_at(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_selection *settings = ctx;
    const int rc = gw_set_moment(&settings->from, value, err);
    settings->to = settings->from;
    return rc;
}

static int for_each_word(void *ctx, const char *value, int (*take)(void *, const char *, struct gw_error *),
                         struct gw_error *err)
{
    char *copy = gw_strdup(value);
    int rc = 0;
    for (char *rest = copy; rest && rc == 0;)
        rc = take(ctx, strsep(&rest, ","), err);
    free(copy);
    return rc;
}

static int add_cpu(void *ctx, const char *word, struct gw_error *err)
{
    struct gw_selection *settings = ctx;
    uint64_t cpu;
    if (gw_parse_count(word, 0, GW_CPUS_MAX - 1, &cpu, err) < 0)
        return -1;
    *GW_PUSH(settings->cpus) = (uint32_t)cpu;
    return 0;
}

static int add_cpus(void *ctx, const char *value, struct gw_error *err)
{
    return for_each_word(ctx, value, add_cpu, err);
}

static int add_certainty(void *ctx, const char *word, struct gw_error *err)
{
    struct gw_selection *settings = ctx;
    for (enum gw_certainty certainty = GW_CERTAIN; certainty < GW_CERTAINTY_COUNT; certainty++) {
        if (gw_spelling_is(word, gw_certainty_name(certainty))) {
            settings->certainties |= 1U << certainty;
            return 0;
        }
    }
    return GW_FAIL(err, "\"%s\" is not certain, recovered, inferred or unknown", word);
}

static int add_certainties(void *ctx, const char *value, struct gw_error *err)
{
    return for_each_word(ctx, value, add_certainty, err);
}

#define FIELD(member) GW_PLAIN_OPTION(struct gw_selection, member)

static const struct gw_option table[] = {
    { "from", "TIME", GW_FOR_ANALYZE | GW_FOR_READERS | GW_FOR_INPUTS,
      "only from here: ns, RFC 3339, 03:12:00.5, -5m, or +2s from the start", FIELD(from) },
    { "to", "TIME", GW_FOR_ANALYZE | GW_FOR_READERS | GW_FOR_INPUTS, "only up to here", FIELD(to) },
    { "comm", "NAME", GW_FOR_ANALYZE, "show CPU time and latency for these threads", FIELD(comms), NULL, true },
    { "comm", "NAME", OF_THREADS, "only threads whose name matches this shell pattern", FIELD(comms), NULL, true },
    { "tid", "ID", GW_FOR_ANALYZE | OF_THREADS, "the same, by thread id", add_tids, NULL, true },
    { "at", "TIME", GW_FOR_QUERY | GW_FOR_WHY, "only what covers this instant", set_at },
    { "source", "PATTERN", GW_FOR_READERS | GW_FOR_INPUTS, "only these sources: HOSTNAME/SESSION, or a shell pattern",
      FIELD(source) },
    { "trace", "ID", GW_FOR_READERS | GW_FOR_INPUTS, "only this trace", FIELD(trace) },
    { "model", "NAME", GW_FOR_READERS, "only this model: thread, cpu, syscall, irq, softirq, or your own",
      FIELD(models), NULL, true },
    { "cpu", "NUMBER", GW_FOR_READERS, "only on this CPU", add_cpus, NULL, true },
    { "certainty", "NAME", GW_FOR_READERS, "only what is certain, recovered, inferred or unknown", add_certainties,
      NULL, true },
    { 0 },
};

static void fini(void *ctx)
{
    struct gw_selection *settings = ctx;
    free(settings->tids.at);
    free(settings->cpus.at);
}

const struct gw_declaration gw_selection_declaration = { .options = table, .fini = fini };
