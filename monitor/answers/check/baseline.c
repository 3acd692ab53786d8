/* Compares medians with those of earlier runs. One counts as slower only if it is so by more than the tolerance, by
 * more than sampling and loss explain, and throughout the run. A busy neighbour mostly slows only a part of one. */
#include "monitor/answers/check/check.h"
#include "monitor/answers/stats/words.h"
#include "monitor/format/json.h"

#include <jansson.h>
#include <stdlib.h>

#define SIGMAS 3
#define SLICES 8
#define SLICE_SIGMAS 1
#define SLICE_STAYS_MIN 10
#define NOISE_NS 2000    /* The state of the caches makes this much difference to the tracepoints that bound a stay. */
#define COUNTS_APART 0.1 /* A thread that runs more or less often has cut its work up differently. */
#define CHANGES_TOLD_MAX 20

/* What one group shows in one slice of its source's time. */
struct slice {
    uint64_t name; /* With its source. */
    int64_t count;
    int64_t least_ns, most_ns; /* Of its median, as far as chance allows. */
};

/* One input's groups of one measure: for all of it, and once a source needs them, for each slice of its time. */
struct run {
    const struct gw_query *query;
    struct gw_stats_question question;
    struct gw_stats whole;
    struct gw_map first_of_name; /* Into whole's groups: by name, and by name and source. */
    GW_VECTOR(struct slice) slices;
    struct gw_map sliced; /* The sources that those are of. */
};

struct comparison {
    struct gw_check *check;
    const struct gw_baselines *baselines;
    size_t compared, told;
};

static uint64_t name_of(const struct gw_stats_label *label)
{
    const char *name = label->name ? label->name : "", *state = label->state ? label->state : "";
    return gw_hash(gw_hash(gw_hash_bytes(name, strlen(name)), gw_hash_bytes(state, strlen(state))),
                   label->name ? 0 : (uint64_t)label->number);
}

static uint64_t name_in_source(const struct gw_stats_label *label)
{
    return gw_hash_text(name_of(label), label->source);
}

static bool has_enough(const struct gw_stats_group *group)
{
    return group->by_chance[1].min != GW_UNBOUNDED;
}

static int ask(struct run *run, struct gw_error *err)
{
    if (gw_stats_ask(run->query->store, &run->question, &run->whole, err) < 0)
        return -1;
    for (uint32_t i = 0; i < run->whole.groups.len; i++) {
        const struct gw_stats_group *group = &run->whole.groups.at[i];
        const uint32_t known = gw_map_get(&run->first_of_name, name_of(&group->label));
        if (has_enough(group))
            gw_map_put(&run->first_of_name, name_in_source(&group->label), i);
        if (has_enough(group) && (known == GW_NONE || group->figures[GW_P50].estimate >
                                                          run->whole.groups.at[known].figures[GW_P50].estimate))
            gw_map_put(&run->first_of_name, name_of(&group->label), i);
    }
    return 0;
}

/* A source is compared with its namesake. If it has none, the slowest of all sources stands for each name. */
static const struct gw_stats_group *find(const struct run *run, const struct gw_stats_label *label)
{
    bool has_namesake = false;
    for (size_t i = 0; i < run->query->traces.len; i++)
        has_namesake |= strcmp(run->query->traces.at[i].source, label->source) == 0;
    const uint32_t at = gw_map_get(&run->first_of_name, has_namesake ? name_in_source(label) : name_of(label));
    return at == GW_NONE ? NULL : &run->whole.groups.at[at];
}

/* A slice in which nothing matches has no groups. */
static void ask_slices(struct run *run, const char *source)
{
    struct gw_span span = { GW_TIME_MAX, GW_TIME_MIN };
    for (size_t i = 0; i < run->query->traces.len; i++)
        if (strcmp(run->query->traces.at[i].source, source) == 0)
            gw_span_widen(&span,
                          (struct gw_span){ run->query->traces.at[i].begin_ns, run->query->traces.at[i].end_ns });
    span = gw_span_within(span, run->query->window);
    for (int64_t i = 0; i < SLICES; i++) {
        struct gw_stats_question question = run->question;
        struct gw_stats stats;
        question.sigmas = SLICE_SIGMAS;
        question.filter.from_ns = span.begin_ns + gw_span_ns(span) / SLICES * i;
        question.filter.to_ns = i == SLICES - 1 ? span.end_ns : question.filter.from_ns + gw_span_ns(span) / SLICES;
        const int rc = gw_stats_ask(run->query->store, &question, &stats, &(struct gw_error){ 0 });
        for (size_t k = 0; rc == 0 && k < stats.groups.len; k++) {
            const struct gw_stats_group *group = &stats.groups.at[k];
            if (strcmp(group->label.source, source) == 0)
                *GW_PUSH(run->slices) = (struct slice){ name_in_source(&group->label), group->count.estimate,
                                                        group->by_chance[0].estimate, group->by_chance[1].estimate };
        }
        gw_stats_fini(&stats);
    }
    gw_map_put(&run->sliced, gw_hash_text(1, source), 0);
}

/* The lowest and the highest median that the group shows, beyond chance, in a slice with a fair share of its stays. */
static struct gw_span drift_of(struct run *run, const struct gw_stats_group *whole)
{
    const int64_t enough = GW_MAX(SLICE_STAYS_MIN, whole->count.estimate / SLICES / 4);
    const uint64_t name = name_in_source(&whole->label);
    struct gw_span ns = { whole->figures[GW_P50].estimate, whole->figures[GW_P50].estimate };
    if (gw_map_get(&run->sliced, gw_hash_text(1, whole->label.source)) == GW_NONE)
        ask_slices(run, whole->label.source);
    for (size_t i = 0; i < run->slices.len; i++) {
        const struct slice *slice = &run->slices.at[i];
        if (slice->name == name && slice->count >= enough)
            ns = (struct gw_span){ GW_MIN(ns.begin_ns, slice->most_ns), GW_MAX(ns.end_ns, slice->least_ns) };
    }
    return ns;
}

/* By what the lost events make worst for the input, or best. */
static bool is_slower(const struct gw_stats_group *now, const struct gw_stats_group *before, double tolerance,
                      bool at_worst)
{
    const struct gw_range median = now->figures[GW_P50], was = before->figures[GW_P50];
    const struct gw_range low = now->by_chance[0], high = before->by_chance[1];
    return (double)(at_worst ? median.max : median.min) > (double)(at_worst ? was.min : was.max) * (1 + tolerance) &&
           (at_worst ? low.max : low.min) - NOISE_NS > (at_worst ? high.min : high.max);
}

static enum gw_result compare_group(const struct comparison *comparison, struct run *input,
                                    const struct gw_stats_group *now, struct run *baseline,
                                    const struct gw_stats_group *before)
{
    const struct gw_measure *measure = &input->whole.measure;
    const double tolerance = comparison->baselines->tolerance;
    const double counts = (double)now->count.estimate / (double)before->count.estimate;
    if (!measure->state && !measure->is_users && (counts < 1 - COUNTS_APART || counts > 1 + COUNTS_APART))
        return GW_PASS;
    if (is_slower(now, before, tolerance, false))
        return drift_of(input, now).begin_ns > drift_of(baseline, before).end_ns ? GW_FAILED : GW_PASS;
    const bool has_loss = !gw_range_is_narrow(now->figures[GW_P50]) || !gw_range_is_narrow(before->figures[GW_P50]);
    return has_loss && is_slower(now, before, tolerance, true) ? GW_CANNOT_TELL : GW_PASS;
}

static void tell_change(struct comparison *comparison, const struct gw_measure *measure,
                        const struct gw_stats_group *now, const struct gw_stats_group *before, enum gw_result result)
{
    const struct gw_stats_label *label = &now->label;
    const struct gw_range median = now->figures[GW_P50], was = before->figures[GW_P50];
    const struct gw_words name = gw_words_label(measure, label);
    struct gw_text members = { 0 };
    gw_json_name(&members, GW_KEY("of"), measure->name);
    gw_json_name(&members, GW_KEY("name"), label->name);
    gw_json_name(&members, GW_KEY("state"), label->state);
    gw_range_json(&members, GW_KEY("value_ns"), median);
    gw_range_json(&members, GW_KEY("baseline_ns"), was);
    const struct gw_words verdict =
        result == GW_FAILED
            ? gw_words_format("%.0f%% slower", 100 * ((double)median.estimate / (double)GW_MAX(was.estimate, 1) - 1))
            : gw_words_format("what was not traced may hide that it is slower");
    if (comparison->told++ < CHANGES_TOLD_MAX || result > comparison->check->worst ||
        comparison->check->query->output->is_json)
        gw_check_tell(comparison->check, "baseline", label->source, result, gw_text_string(&members),
                      "%s%s%s%s%s: p50 %s, and %s in the baseline: %s", measure->name, name.text[0] ? " " : "",
                      name.text, label->state ? " " : "", label->state ? label->state : "",
                      gw_words_figure(median).text, gw_words_figure(was).text, verdict.text);
    free(members.at);
}

static void compare_runs(struct comparison *comparison, struct run *runs, size_t count)
{
    for (const struct gw_stats_group *now = runs->whole.groups.at; now < runs->whole.groups.at + runs->whole.groups.len;
         now++) {
        const struct gw_stats_group *nearest = NULL;
        enum gw_result best = GW_FAILED;
        for (size_t i = 1; i < count && best != GW_PASS && has_enough(now); i++) {
            const struct gw_stats_group *before = find(&runs[i], &now->label);
            const enum gw_result result = before ? compare_group(comparison, runs, now, &runs[i], before) : GW_FAILED;
            if (before && (!nearest || result < best))
                nearest = before;
            best = GW_MIN(best, result);
        }
        comparison->compared += nearest != NULL;
        if (nearest && best != GW_PASS)
            tell_change(comparison, &runs->whole.measure, now, nearest, best);
    }
}

/* Unless it was asked for, a measure that some input lacks is left out. */
static int compare_measure(struct comparison *comparison, const char *of, struct gw_who who, struct gw_error *err)
{
    const struct gw_baselines *baselines = comparison->baselines;
    const size_t count = baselines->count + 1;
    struct run *runs = gw_alloc(count, sizeof *runs);
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++) {
        runs[i].query = i ? &baselines->queries[i - 1] : comparison->check->query;
        runs[i].question =
            (struct gw_stats_question){ of, GW_BY_NAME, runs[i].query->filter, .who = who, .sigmas = SIGMAS };
        struct gw_error own = { 0 };
        if (ask(&runs[i], &own) < 0 && (baselines->of || !runs[i].whole.is_absent))
            rc = GW_FAIL(err, "%s%s", i ? "the baseline: " : "", own.text);
    }
    if (rc == 0 && runs->whole.groups.len)
        compare_runs(comparison, runs, count);
    for (struct run *run = runs; run < runs + count; run++) {
        gw_stats_fini(&run->whole);
        free(run->slices.at);
        gw_map_fini(&run->sliced);
        gw_map_fini(&run->first_of_name);
    }
    free(runs);
    return rc;
}

static bool add_models(void *ctx, const struct gw_stored *stored)
{
    json_t *record = json_loads(stored->json, 0, NULL), *name;
    size_t at;
    json_array_foreach(json_object_get(record, "models"), at, name)
    {
        if (json_is_string(name) && gw_measure_named(json_string_value(name)).is_users)
            json_object_set_new(ctx, json_string_value(name), json_true());
    }
    json_decref(record);
    return true;
}

/* Interrupts are left out, since they are the host's and not the workload's. */
static int compare_all(struct comparison *comparison, struct gw_error *err)
{
    const struct gw_query *query = comparison->check->query;
    const struct gw_filter filter = { 1U << GW_OUT_SOURCE, .source = query->filter.source,
                                      .trace = query->filter.trace };
    json_t *models = json_object(), *value;
    const char *name;
    int rc = gw_store_read(query->store, &filter, add_models, models, err);
    rc = rc < 0 ? rc : compare_measure(comparison, "wakeup", (struct gw_who){ 0 }, err);
    rc = rc < 0 ? rc : compare_measure(comparison, "thread", (struct gw_who){ "running" }, err);
    rc = rc < 0 ? rc : compare_measure(comparison, "syscall", (struct gw_who){ 0 }, err);
    json_object_foreach(models, name, value)
    {
        rc = rc < 0 ? rc : compare_measure(comparison, name, (struct gw_who){ 0 }, err);
    }
    json_decref(models);
    return rc;
}

int gw_check_baselines(struct gw_check *check, const struct gw_baselines *baselines, struct gw_error *err)
{
    struct comparison comparison = { check, baselines };
    if ((baselines->of ? compare_measure(&comparison, baselines->of, gw_who_named(baselines->of, baselines->name), err)
                       : compare_all(&comparison, err)) < 0)
        return -1;
    if (!comparison.compared)
        gw_check_tell(check, "baseline", NULL, GW_CANNOT_TELL, "",
                      "nothing happened often enough in both runs to compare");
    else if (!comparison.told)
        gw_check_tell(
            check, "baseline", NULL, GW_PASS, "", "of %s, none is clearly over %s slower than in the baseline",
            gw_words_counted(comparison.compared, "median").text, gw_words_percent(baselines->tolerance).text);
    else if (comparison.told > CHANGES_TOLD_MAX && !check->query->output->is_json)
        gw_say("%s medians did not pass; --json lists them all", gw_words_count(comparison.told).text);
    return 0;
}
