#include "monitor/alert/limits.h"

#include "core/clock.h"
#include "monitor/alert/gauge.h"
#include "monitor/alert/state.h"
#include "monitor/answers/why/why.h"
#include "monitor/format/words.h"
#include "monitor/records/exposition.h"
#include "monitor/records/patterns.h"

#include <stdio.h>
#include <stdlib.h>

#define LOSSES_KEPT 512
#define HOLDS_MS 5000       /* After a breach. Events come in batches, so a shorter pause says nothing. */
#define KERNEL_WAIT_MS 1500 /* For the kernel's trace to reach a stay of a user's model. */
#define ENDED_KEPT_MAX 64   /* Sources whose histograms are still shown. */
#define NEWS_FACTOR 2       /* A stay so many times as long as the last that was told gives an update. */

static const enum gw_rule rule_of_breach[] = { GW_RULE_LATE, GW_RULE_MAYBE_LATE };

/* The breaches of one alert. */
struct breaches {
    uint64_t count, last_ms;
    bool is_untold;
    int64_t worst_ns, told_ns;
    struct gw_late_stay worst;
    char *words, *cause;     /* Of that stay. The cause may be NULL. */
    struct gw_why_span span; /* Its model is set while the kernel's trace may yet explain it better. */
    uint64_t found_ms;
};

struct watched_limit {
    struct gw_gauge gauge;
    struct breaches breaches[GW_BREACH_NONE];
    int64_t doubted_ns; /* Up to here, gaps have had their alert. */
    bool has_matched;
};

struct watched_source {
    char *name;
    unsigned open; /* A session that is made again shares its name for a while. */
    unsigned kernel_traces;
    uint64_t expires_ms;
    struct watched_limit *limits;
};

struct watched_trace;

struct watched_measure {
    struct gw_meter meter;
    struct watched_trace *trace;
    uint64_t limits;             /* A bit for each that is of this measure. */
    GW_VECTOR(uint64_t) by_name; /* Those of them that take each of the meter's names. */
};

struct watched_trace {
    struct gw_limit_watch *watch;
    const struct gw_origin *origin;
    struct watched_source *source;
    struct gw_losses losses[2]; /* By is_scheduler. */
    struct watched_measure *measures;
    size_t measure_count;
    bool has_gap;
};

struct gw_limit_watch {
    struct gw_alert_service *service;
    const struct gw_limits *limits;
    struct gw_recent *recent;
    GW_VECTOR(struct watched_source *) sources;
    GW_VECTOR(struct watched_trace *) traces;
    struct gw_map trace_of_origin;
    uint64_t matched; /* A bit for each limit that some source which has closed had a stay for. */
    bool has_breach;
};

int gw_limits_check(const struct gw_limits *limits, const struct gw_models *models, struct gw_error *err)
{
    for (size_t i = 0; i < limits->all.len; i++) {
        const struct gw_limit *limit = &limits->all.at[i];
        const struct gw_machine *machine = NULL;
        for (size_t k = 0; k < models->count; k++)
            machine = strcmp(models->machines[k]->name, limit->measure.name) == 0 ? models->machines[k] : machine;
        if (!limit->measure.is_users)
            continue;
        if (!machine)
            return GW_FAIL(err, "the limit \"%s\": \"%s\" is not " GW_MEASURE_NAMES ", or a model that --model loads",
                           limit->text, limit->measure.name);
        bool has_state = false;
        for (size_t k = 0; k < machine->state_count; k++)
            has_state |= !(machine->final >> k & 1) && gw_name_matches(limit->who.name, machine->states[k]);
        if (!has_state)
            return GW_FAIL(err, "the limit \"%s\": the model has no state \"%s\" that lasts", limit->text,
                           limit->who.name);
    }
    return 0;
}

static void put_who(struct gw_text *out, const struct gw_meter *meter, const struct gw_stay *stay)
{
    const struct gw_measure *measure = &meter->measure;
    const struct gw_stay_lane *lane = stay->lane;
    const struct gw_stay_name *name =
        stay->name == GW_NONE ? &(struct gw_stay_name){ .number = -1 } : &meter->names.at[stay->name];
    const char *key = measure->is_users && name->name ? name->name : lane->key ? lane->key : "";
    if (!measure->state && name->state)
        gw_text_printf(out, "the state %s", name->state);
    else if (!gw_measure_is_wait(measure) && name->name)
        gw_text_put(out, name->name);
    else
        gw_text_printf(out, "%s %s", strchr("aeiou", measure->noun[0]) ? "an" : "a", measure->noun);
    if (measure->is_per_cpu)
        gw_text_printf(out, " on CPU %s", key);
    else
        gw_text_printf(out, " of %s", gw_words_subject(measure->model, lane->tid, lane->comm, key).text);
}

/* Returns whether all of its time is accounted for. */
static bool explain(const struct gw_limit_watch *watch, struct breaches *breaches, bool has_cause)
{
    const struct gw_why_input input = gw_why_recent(watch->recent);
    struct gw_explanation explanation;
    struct gw_text json = { 0 }, cause = { 0 };
    const bool is_explained =
        gw_explain(&input, &breaches->span, &explanation, &(struct gw_error){ 0 }) == 0 && explanation.trace;
    if (is_explained) {
        gw_explanation_json(&json, &explanation);
        gw_explanation_line(&cause, &explanation);
    }
    free(breaches->worst.explanation);
    free(breaches->cause);
    breaches->worst.explanation = is_explained ? gw_strdup(gw_text_string(&json)) : NULL;
    breaches->cause = is_explained && has_cause ? gw_format(": %s", gw_text_string(&cause)) : NULL;
    const bool is_whole = is_explained && explanation.certainty != GW_UNKNOWN;
    gw_explanation_fini(&explanation);
    free(json.at);
    free(cause.at);
    return is_whole;
}

static void keep_worst(const struct watched_measure *measure, const struct gw_stay *stay, enum gw_breach breach,
                       struct breaches *breaches)
{
    const struct gw_words least = gw_words_duration(stay->least_ns),
                          most = gw_words_duration(stay->end_ns - stay->begin_ns);
    struct gw_text words = { 0 };
    const bool is_in_gap = stay->kind == GW_STAY_HIDDEN || stay->kind == GW_STAY_POSSIBLE || !stay->least_ns ||
                           (stay->kind == GW_STAY_BOUNDED && breach == GW_BREACH_POSSIBLE);
    if (is_in_gap)
        gw_text_printf(&words, "%s may hide ", gw_words_hole(measure->trace->has_gap));
    put_who(&words, &measure->meter, stay);
    gw_text_printf(&words, " %s %s%s, at %s",
                   is_in_gap                        ? "that took up to"
                   : stay->kind == GW_STAY_UNPROVED ? "seems to have taken"
                   : stay->kind == GW_STAY_OPEN     ? "has taken"
                   : stay->kind == GW_STAY_BOUNDED  ? "took at least"
                                                    : "took",
                   is_in_gap ? most.text : least.text, stay->kind == GW_STAY_OPEN ? " so far" : "",
                   gw_words_moment(stay->begin_ns, measure->trace->watch->service->opts.is_service ? gw_wall_clock_ns()
                                                                                                   : stay->begin_ns)
                       .text);
    free(breaches->words);
    free(breaches->cause);
    free(breaches->worst.explanation);
    gw_text_string(&words);
    breaches->words = words.at;
    breaches->cause = NULL;
    breaches->worst = (struct gw_late_stay){ stay->begin_ns, stay->end_ns, stay->lane->tid };

    const struct watched_trace *trace = measure->trace;
    const struct gw_measure *what = &measure->meter.measure;
    breaches->span = (struct gw_why_span){ .source = trace->source->name,
                                           .trace = what->is_users ? NULL : trace->origin->trace,
                                           .tid = stay->lane->tid,
                                           .begin_ns = stay->begin_ns,
                                           .end_ns = stay->end_ns,
                                           .model = what->is_users ? what->model : NULL };
    if (what->is_per_cpu || explain(trace->watch, breaches, !is_in_gap) || is_in_gap)
        breaches->span.model = NULL;
    if (!breaches->is_untold)
        breaches->found_ms = gw_alert_service_now_ms(trace->watch->service);
}

static void judge(const struct watched_measure *measure, struct watched_limit *limit, const struct gw_stay *stay)
{
    limit->has_matched |= stay->kind != GW_STAY_HIDDEN || gw_measure_is_wait(&measure->meter.measure);
    /* Each new thread, and each sleeper that wakes, may have done anything in an old gap. That is no news. */
    const bool is_old = stay->kind == GW_STAY_HIDDEN && stay->end_ns <= limit->doubted_ns;
    const struct breaches *doubts = &limit->breaches[GW_BREACH_POSSIBLE];
    if (is_old && limit->gauge.limit->figure == GW_MAXIMUM &&
        (!doubts->words || stay->end_ns - stay->begin_ns <= doubts->worst_ns))
        return;
    const enum gw_breach breach = gw_gauge_take(&limit->gauge, stay);
    if (breach == GW_BREACH_NONE)
        return;
    measure->trace->watch->has_breach = true;
    if (stay->kind == GW_STAY_HIDDEN)
        limit->doubted_ns = GW_MAX(limit->doubted_ns, stay->end_ns);
    struct breaches *breaches = &limit->breaches[breach];
    const int64_t ns = breach == GW_BREACH_CERTAIN ? stay->least_ns : stay->end_ns - stay->begin_ns;
    breaches->count += stay->kind != GW_STAY_OPEN;
    /* An explanation takes work, so one that is barely worse is not worth another. */
    if (ns - ns / 1000 > breaches->worst_ns) {
        breaches->worst_ns = ns;
        keep_worst(measure, stay, breach, breaches);
    }
    breaches->is_untold = true;
}

static uint64_t limits_of_name(struct watched_measure *measure, uint32_t name)
{
    const struct gw_limit *limits = measure->trace->watch->limits->all.at;
    while (measure->by_name.len <= name) {
        uint64_t taking = 0;
        for (uint64_t left = measure->limits; left; left &= left - 1)
            if (gw_who_takes_name(&limits[__builtin_ctzll(left)].who, &measure->meter.measure,
                                  &measure->meter.names.at[measure->by_name.len]))
                taking |= left & -left;
        *GW_PUSH(measure->by_name) = taking;
    }
    return measure->by_name.at[name];
}

static void on_stay(void *ctx, const struct gw_stay *stay)
{
    struct watched_measure *measure = ctx;
    const struct gw_stay_lane *lane = stay->lane;
    const bool is_users = measure->meter.measure.is_users, is_named = stay->name != GW_NONE;
    const char *name = is_users && is_named ? measure->meter.names.at[stay->name].name : NULL;
    for (uint64_t left = is_named ? limits_of_name(measure, stay->name) : measure->limits; left; left &= left - 1) {
        struct watched_limit *limit = &measure->trace->source->limits[__builtin_ctzll(left)];
        /* A hidden stay does not tell what its instance is called. */
        if ((is_users && !is_named) ||
            gw_who_takes_instance(&limit->gauge.limit->who, lane->tid, lane->comm, lane->key, name))
            judge(measure, limit, stay);
    }
}

static void take_interval(struct watched_measure *measure, const struct gw_interval *interval)
{
    struct gw_stay_lane *lane = gw_meter_lane(&measure->meter, &interval->subject);
    gw_meter_take(&measure->meter, lane, interval);
    /* A thread that never gets the CPU must not pass for one that is on time. */
    const int64_t open_ns = gw_lane_open_ns(lane), since_ns = lane->state.since_ns;
    if (open_ns && since_ns + open_ns == interval->end_ns)
        on_stay(measure, &(struct gw_stay){ GW_STAY_OPEN, lane, (uint32_t)lane->state.head_name, since_ns,
                                            interval->end_ns, open_ns });
}

static struct watched_trace *trace_of(const struct gw_limit_watch *watch, const struct gw_origin *origin)
{
    const uint32_t at = gw_map_get(&watch->trace_of_origin, (uintptr_t)origin);
    return at == GW_NONE ? NULL : watch->traces.at[at];
}

static void take_gap(const struct gw_limit_watch *watch, struct watched_trace *trace, const struct gw_gap *gap)
{
    trace->has_gap = true;
    for (size_t i = 0; i < GW_COUNT(trace->losses); i++)
        gw_losses_add_gap(&trace->losses[i], gap);
    for (size_t i = 0; i < watch->limits->all.len; i++)
        gw_gauge_lose(&trace->source->limits[i].gauge, gap->rise ? gw_known_count(gap->events_lost) : gap->events_lost);
}

static void on_record(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct watched_trace *trace = trace_of(ctx, origin);
    if (trace && type == GW_OUT_INTERVAL) {
        const struct gw_interval *interval = record;
        for (size_t i = 0; i < trace->measure_count; i++)
            if (strcmp(trace->measures[i].meter.measure.model, interval->subject.model) == 0)
                take_interval(&trace->measures[i], interval);
    } else if (trace && type == GW_OUT_GAP) {
        take_gap(ctx, trace, record);
    } else if (trace) {
        for (size_t i = 0; i < GW_COUNT(trace->losses); i++)
            gw_losses_add_recovery(&trace->losses[i], record);
    }
}

static void on_unobserved(void *ctx, struct gw_follower *follower, const struct gw_unobserved *stretch)
{
    struct watched_trace *trace = trace_of(ctx, &follower->origin);
    /* What came before a stream's first packet is no gap, and no news. */
    const struct gw_unobserved pause = { stretch->begin_ns, stretch->end_ns, GW_NONE };
    for (size_t i = 0; trace && i < GW_COUNT(trace->losses); i++)
        gw_losses_add_unobserved(&trace->losses[i], &pause);
}

static struct watched_source *source_named(struct gw_limit_watch *watch, const char *name)
{
    for (size_t i = 0; i < watch->sources.len; i++)
        if (strcmp(watch->sources.at[i]->name, name) == 0)
            return watch->sources.at[i];
    struct watched_source *source = *GW_PUSH(watch->sources) = GW_NEW(struct watched_source);
    source->name = gw_strdup(name);
    source->limits = gw_alloc(watch->limits->all.len, sizeof *source->limits);
    for (size_t i = 0; i < watch->limits->all.len; i++)
        source->limits[i] = (struct watched_limit){ { &watch->limits->all.at[i] }, .doubted_ns = GW_TIME_MIN };
    return source;
}

static void on_source_open(void *ctx, struct gw_source *source)
{
    source_named(ctx, source->name)->open++;
}

static void on_trace_open(void *ctx, struct gw_follower *follower)
{
    struct gw_limit_watch *watch = ctx;
    struct watched_trace *trace = GW_NEW(struct watched_trace);
    *trace = (struct watched_trace){ watch,
                                     &follower->origin,
                                     source_named(watch, follower->source->name),
                                     { { false, LOSSES_KEPT }, { true, LOSSES_KEPT } },
                                     gw_alloc(watch->limits->all.len, sizeof *trace->measures) };
    trace->source->kernel_traces += gw_trace_may_be_kernel(follower->info);
    const struct gw_analysis_settings *settings = follower->source->analysis->settings;
    for (size_t i = 0; i < watch->limits->all.len; i++) {
        const struct gw_measure *wanted = &watch->limits->all.at[i].measure;
        struct watched_measure *measure = trace->measures, *end = measure + trace->measure_count;
        while (measure < end && strcmp(measure->meter.measure.name, wanted->name) != 0)
            measure++;
        if (measure == end)
            trace->measures[trace->measure_count++] =
                (struct watched_measure){ { *wanted, &trace->losses[wanted->is_scheduler], settings->from_ns,
                                            settings->to_ns, measure, on_stay },
                                          trace };
        measure->limits |= GW_BIT(i);
    }
    gw_map_put(&watch->trace_of_origin, (uintptr_t)trace->origin, (uint32_t)watch->traces.len);
    *GW_PUSH(watch->traces) = trace;
}

static void on_trace_close(void *ctx, struct gw_follower *follower)
{
    struct gw_limit_watch *watch = ctx;
    const uint32_t at = gw_map_get(&watch->trace_of_origin, (uintptr_t)&follower->origin);
    struct watched_trace *trace = watch->traces.at[at];
    watch->traces.at[at] = watch->traces.at[--watch->traces.len];
    gw_map_put(&watch->trace_of_origin, (uintptr_t)watch->traces.at[at]->origin, at);
    gw_map_remove(&watch->trace_of_origin, (uintptr_t)trace->origin);
    trace->source->kernel_traces -= gw_trace_may_be_kernel(follower->info);
    for (struct watched_measure *measure = trace->measures; measure < trace->measures + trace->measure_count;
         measure++) {
        gw_meter_finish(&measure->meter, GW_MIN(gw_follower_stats(follower)->last_ns, measure->meter.to_ns),
                        GW_TIME_MAX);
        gw_meter_fini(&measure->meter);
        free(measure->by_name.at);
    }
    for (size_t i = 0; i < GW_COUNT(trace->losses); i++)
        gw_losses_fini(&trace->losses[i]);
    free(trace->measures);
    free(trace);
}

static char *message_of(const struct watched_limit *watched, enum gw_breach breach)
{
    const struct gw_limit *limit = watched->gauge.limit;
    const struct breaches *breaches = &watched->breaches[breach];
    const struct gw_words time = gw_words_duration(limit->ns);
    const char *cause = breaches->cause ? breaches->cause : "";
    if (limit->figure != GW_MAXIMUM) {
        const struct gw_gauge_step recent = gw_gauge_recent(&watched->gauge);
        return gw_format("%s %s over the limit of %s, as %s of the last %s were; %s%s", gw_figure_name(limit->figure),
                         breach == GW_BREACH_CERTAIN ? "is" : "may be", time.text,
                         gw_words_count((uint64_t)recent.sure_over).text,
                         gw_words_counted((uint64_t)recent.sure, limit->measure.noun).text, breaches->words, cause);
    }
    return breach == GW_BREACH_CERTAIN && breaches->count > 1
               ? gw_format("%s%s. The limit is %s, and %s were over it", breaches->words, cause, time.text,
                           gw_words_count(breaches->count).text)
               : gw_format("%s%s. The limit is %s", breaches->words, cause, time.text);
}

static void forget(struct breaches *breaches)
{
    free(breaches->worst.explanation);
    free(breaches->words);
    free(breaches->cause);
    *breaches = (struct breaches){ 0 };
}

static void tell(struct gw_limit_watch *watch, const struct watched_source *source, struct watched_limit *limit,
                 enum gw_breach breach, bool is_last, bool has_ended)
{
    struct gw_conditions *conditions = &watch->service->conditions;
    const uint64_t now_ms = gw_alert_service_now_ms(watch->service);
    const struct gw_alert_name name = { rule_of_breach[breach], source->name, limit->gauge.limit->text };
    struct breaches *breaches = &limit->breaches[breach];
    if (breaches->span.model && !explain(watch, breaches, true) && !is_last && source->kernel_traces &&
        now_ms - breaches->found_ms < KERNEL_WAIT_MS)
        return;
    breaches->span.model = NULL;
    char *message = breaches->is_untold || (has_ended && breaches->words) ? message_of(limit, breach) : NULL;
    if (breaches->is_untold) {
        const bool is_news = breaches->worst_ns / NEWS_FACTOR >= breaches->told_ns;
        gw_conditions_raise_late(conditions, &name, message, &breaches->worst, is_news, now_ms);
        breaches->told_ns = is_news ? breaches->worst_ns : breaches->told_ns;
        breaches->is_untold = false;
        breaches->last_ms = now_ms;
    } else if (!breaches->words || now_ms - breaches->last_ms >= HOLDS_MS) {
        gw_conditions_clear(conditions, &name, now_ms);
        if (breaches->words && !gw_conditions_is_firing(conditions, &name))
            forget(breaches);
    }
    if (has_ended) {
        gw_conditions_end(conditions, &name, message ? message : "its session has ended");
        forget(breaches);
    }
    free(message);
}

static void tell_all(struct gw_limit_watch *watch, const struct watched_source *source, bool is_last, bool has_ended)
{
    for (size_t i = 0; i < watch->limits->all.len; i++)
        for (enum gw_breach breach = 0; breach < GW_BREACH_NONE; breach++)
            tell(watch, source, &source->limits[i], breach, is_last, has_ended);
}

static void on_source_close(void *ctx, struct gw_source *closing)
{
    struct gw_limit_watch *watch = ctx;
    struct watched_source *source = source_named(watch, closing->name);
    source->expires_ms = gw_alert_service_now_ms(watch->service) + GW_SERIES_KEPT_MS;
    tell_all(watch, source, true, !--source->open && !gw_source_is_cut_off(closing));
    for (size_t i = 0; i < watch->limits->all.len; i++) {
        watch->matched |= source->limits[i].has_matched ? GW_BIT(i) : 0;
        if (!source->limits[i].has_matched && closing->tally.summary.events && watch->service->opts.is_service)
            gw_say("%s: nothing matched the limit \"%s\"", source->name, watch->limits->all.at[i].text);
    }
}

enum gw_exit_status gw_limits_conclude(const struct gw_alert_service *service)
{
    const struct gw_limit_watch *watch = service->limits;
    enum gw_exit_status status = watch && watch->has_breach ? GW_EXIT_FOUND : GW_EXIT_CLEAN;
    for (size_t i = 0; watch && i < watch->limits->all.len; i++) {
        if (!(watch->matched & GW_BIT(i))) {
            gw_say("nothing matched the limit \"%s\"", watch->limits->all.at[i].text);
            status = GW_EXIT_FAILED;
        }
    }
    return status;
}

static void free_source(const struct gw_limit_watch *watch, struct watched_source *source)
{
    for (size_t i = 0; i < watch->limits->all.len; i++)
        for (enum gw_breach breach = 0; breach < GW_BREACH_NONE; breach++)
            forget(&source->limits[i].breaches[breach]);
    free(source->limits);
    free(source->name);
    free(source);
}

void gw_limit_watch_tick(struct gw_limit_watch *watch, uint64_t now_ms)
{
    for (size_t i = watch ? watch->sources.len : 0, ended = 0; i--;) {
        struct watched_source *source = watch->sources.at[i];
        if (source->open) {
            tell_all(watch, source, false, false);
        } else if (now_ms >= source->expires_ms || ++ended > ENDED_KEPT_MAX) {
            watch->sources.at[i] = watch->sources.at[--watch->sources.len];
            free_source(watch, source);
        }
    }
}

static void put_histogram(struct gw_text *out, const char *source, const struct gw_gauge *gauge)
{
    const char *text = gauge->limit->text;
    uint64_t count = 0;
    for (size_t i = 0; i <= GW_GAUGE_BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (i < GW_GAUGE_BUCKETS)
            snprintf(bound, sizeof bound, "%.12g", gw_gauge_bucket_ns(gauge, i) / 1e9);
        gw_metric_count(out, "gapwatch_limit_duration_seconds_bucket",
                        GW_LABELS("source", source, "limit", text, "le", bound), count += gauge->buckets[i]);
    }
    gw_metric_real(out, "gapwatch_limit_duration_seconds_sum", GW_LABELS("source", source, "limit", text),
                   gauge->sum_ns / 1e9);
    gw_metric_count(out, "gapwatch_limit_duration_seconds_count", GW_LABELS("source", source, "limit", text), count);
}

static void write_metrics(void *ctx, struct gw_text *out)
{
    const struct gw_limit_watch *watch = ctx;
    const size_t count = watch->limits->all.len;
    const char *family;
    gw_metric_family(out, family = "gapwatch_limit_seconds", "The time that the limit allows.");
    for (const struct gw_limit *limit = watch->limits->all.at; limit < watch->limits->all.at + count; limit++)
        gw_metric_real(out, family, GW_LABELS("limit", limit->text), (double)limit->ns / 1e9);
    gw_metric_histogram(out, "gapwatch_limit_duration_seconds", "The stays under a limit whose length is known.");
    for (size_t i = 0; i < watch->sources.len; i++)
        for (size_t k = 0; k < count; k++)
            put_histogram(out, watch->sources.at[i]->name, &watch->sources.at[i]->limits[k].gauge);
    gw_metric_family(out, family = "gapwatch_limit_breaches_total",
                     "Stays that certainly reached the limit's time, and those that a gap may hide.");
    for (size_t i = 0; i < watch->sources.len; i++)
        for (size_t k = 0; k < count; k++)
            for (enum gw_breach breach = 0; breach < GW_BREACH_NONE; breach++)
                gw_metric_count(out, family,
                                GW_LABELS("source", watch->sources.at[i]->name, "limit", watch->limits->all.at[k].text,
                                          "certainty", breach == GW_BREACH_CERTAIN ? "certain" : "possible"),
                                watch->sources.at[i]->limits[k].gauge.breaches[breach]);
}

void gw_alerts_watch_limits(struct gw_alert_service *service, const struct gw_limits *limits)
{
    if (!limits->all.len)
        return;
    struct gw_analysis *analysis = service->opts.analysis;
    struct gw_limit_watch *watch = service->limits = GW_NEW(struct gw_limit_watch);
    /* The recent intervals subscribe first, so that they hold the one that breaks a limit. */
    *watch = (struct gw_limit_watch){ service, limits, gw_recent_new(analysis->subscribers) };
    gw_subscribe(
        analysis->subscribers,
        &(struct gw_subscriber){ 1U << GW_OUT_INTERVAL | 1U << GW_OUT_GAP | 1U << GW_OUT_RECOVERY, watch, on_record });
    *GW_PUSH(analysis->observers) =
        (struct gw_observer){ watch,         on_source_open, on_source_close,
                              on_trace_open, on_trace_close, .on_unobserved = on_unobserved };
    gw_metrics_add_writer(service, write_metrics, watch);
}

void gw_limit_watch_free(struct gw_limit_watch *watch)
{
    if (!watch)
        return;
    gw_unsubscribe(watch->service->opts.analysis->subscribers, watch);
    gw_recent_free(watch->recent);
    for (size_t i = 0; i < watch->sources.len; i++)
        free_source(watch, watch->sources.at[i]);
    free(watch->sources.at);
    free(watch->traces.at);
    gw_map_fini(&watch->trace_of_origin);
    free(watch);
}
