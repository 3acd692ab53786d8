#include "monitor/answers/stats/stock.h"

#include "monitor/answers/filter.h"
#include "monitor/answers/unstored.h"
#include "monitor/format/words.h"
#include "monitor/records/patterns.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#define NAMES_LISTED 12

static void note(struct gw_stock *stock, char *sentence)
{
    struct gw_stats *stats = stock->stats;
    size_t at = 0;
    while (at < stats->notes.len && strcmp(stats->notes.at[at], sentence) != 0)
        at++;
    if (at == stats->notes.len)
        *GW_PUSH(stats->notes) = gw_arena_strdup(&stats->texts, sentence);
    free(sentence);
}

static void keep_trace(void *ctx, const struct gw_stored_trace *stored)
{
    struct gw_stock *stock = ctx;
    if (stored->state == GW_STORED_IMPORTING) {
        stock->stats->is_incomplete = true;
        note(stock, gw_format(GW_IMPORTING_WORDS, stored->source));
    }
    if (stored->is_unchecked || stored->begin_ns > stored->end_ns)
        return;
    const struct gw_stock_trace *last = stock->traces.len ? &stock->traces.at[stock->traces.len - 1] : NULL;
    const bool is_new = !last || strcmp(last->stored.source, stored->source) != 0;
    struct gw_stock_trace trace = { *stored, .from_ns = GW_MAX(stock->from_ns, stored->detail_from_ns),
                                    .first_of_source = is_new ? (uint32_t)stock->traces.len : last->first_of_source };
    trace.stored.source = is_new ? gw_arena_strdup(&stock->stats->texts, stored->source) : last->stored.source;
    trace.stored.trace = gw_arena_strdup(&stock->stats->texts, stored->trace);
    *GW_PUSH(stock->traces) = trace;
}

static uint64_t lane_id(uint32_t trace, int64_t tid, const char *key)
{
    return gw_hash_text(gw_hash(gw_hash(1, trace), (uint64_t)tid), key);
}

uint32_t gw_stock_find_lane(const struct gw_stock *stock, uint32_t trace, int64_t tid, const char *key)
{
    return gw_map_get(&stock->lane_of_id, lane_id(trace, tid, key));
}

struct intake {
    struct gw_stock *stock;
    uint32_t trace, lane;
    struct gw_stay_cell last;
};

static uint32_t lane_of(struct gw_stock *stock, uint32_t trace, const struct gw_stay_cell *cell)
{
    uint32_t at = gw_stock_find_lane(stock, trace, cell->tid, cell->key);
    if (at == GW_NONE) {
        gw_map_put(&stock->lane_of_id, lane_id(trace, cell->tid, cell->key), at = (uint32_t)stock->lanes.len);
        *GW_PUSH(stock->lanes) = (struct gw_stock_lane){ trace, cell->cpu, cell->tid, cell->key };
    }
    if (cell->comm)
        stock->lanes.at[at].comm = cell->comm;
    return at;
}

static uint32_t name_of(struct gw_stock *stock, const struct gw_stay_name *name)
{
    uint32_t at = name ? gw_map_get(&stock->name_of_address, (uintptr_t)name) : GW_NONE;
    if (name && at == GW_NONE)
        gw_map_put(&stock->name_of_address, (uintptr_t)name, at = gw_meter_name(&stock->names, name));
    return at;
}

/* A thread's name is not known until its last cell. */
static bool may_be_chosen(const struct gw_filter *filter, int64_t tid)
{
    for (size_t i = 0; i < filter->tid_count; i++)
        if (filter->tids[i] == tid)
            return true;
    return filter->comm_count || !filter->tid_count;
}

static void on_cell(void *ctx, const struct gw_stay_cell *cell)
{
    struct intake *intake = ctx;
    struct gw_stock *stock = intake->stock;
    struct gw_stock_trace *trace = &stock->traces.at[intake->trace];
    trace->has_unproved |= cell->extremes.guessed_ns > 0;
    trace->strays = gw_add_saturated(trace->strays, cell->extremes.strays);
    if (!may_be_chosen(&stock->question->filter, cell->tid))
        return;
    /* A lane's cells come in a row. */
    const struct gw_stay_cell *last = &intake->last;
    if (!trace->has_lanes || cell->tid != last->tid || cell->key != last->key || cell->comm != last->comm)
        intake->lane = lane_of(stock, intake->trace, cell);
    const uint32_t lane = intake->lane;
    intake->last = *cell;
    trace->has_lanes = true;
    if (!cell->codes)
        return;
    const uint32_t name = name_of(stock, cell->name);
    const uint64_t key = gw_hash(lane, (uint64_t)name << 32);
    uint32_t at = gw_map_get(&stock->strand_of_name, key);
    if (at == GW_NONE) {
        gw_map_put(&stock->strand_of_name, key, at = (uint32_t)stock->strands.len);
        *GW_PUSH(stock->strands) = (struct gw_strand){ lane, name };
    }
    struct gw_strand *strand = &stock->strands.at[at];
    gw_extremes_add(&strand->extremes, &cell->extremes);
    const int64_t suspect_ns =
        gw_question_suspects_all(stock->question) ? GW_MAX(cell->suspect_ns, cell->extremes.room_ns) : cell->suspect_ns;
    *GW_PUSH(strand->parts) = (struct gw_stock_part){ .codes = cell->codes,
                                                      .codes_len = (uint32_t)cell->codes_len,
                                                      .slice = cell->slice,
                                                      .longest_ns = GW_MAX(cell->longest_ns, cell->extremes.sure_ns),
                                                      .suspect_ns = suspect_ns,
                                                      .room_ns = cell->extremes.room_ns };
}

static bool is_of(const struct gw_stock_trace *trace, const char *source, const char *id)
{
    return id && strcmp(trace->stored.trace, id) == 0 && strcmp(trace->stored.source, source) == 0;
}

struct models {
    struct gw_stock *stock;
    json_t *used; /* An object whose keys are their names. */
    const char *unchecked;
};

static bool read_source(void *ctx, const struct gw_stored *stored)
{
    struct models *models = ctx;
    struct gw_stock *stock = models->stock;
    const struct gw_measure *measure = &stock->stats->measure;
    json_t *record = json_loads(stored->json, 0, NULL), *name;
    const char *unchecked = json_string_value(json_object_get(json_object_get(record, "unchecked"), measure->model));
    /* A state that an event which is not enabled can end may have ended unseen. */
    bool is_partial = unchecked && measure->is_users;
    size_t at;
    json_array_foreach(json_object_get(record, "partial"), at, name)
    {
        is_partial |= json_is_string(name) && strcmp(json_string_value(name), measure->model) == 0;
    }
    json_array_foreach(json_object_get(record, "models"), at, name)
    {
        json_object_set_new(models->used, json_is_string(name) ? json_string_value(name) : "", json_true());
    }
    if (unchecked)
        models->unchecked = gw_arena_strdup(&stock->stats->texts, unchecked);
    for (size_t i = 0; is_partial && i < stock->traces.len; i++)
        stock->traces.at[i].is_partial |= is_of(&stock->traces.at[i], stored->origin->source, stored->origin->trace);
    json_decref(record);
    return true;
}

static void read_limits(void *ctx, const struct gw_stored_limits *limits)
{
    struct gw_stock *stock = ctx;
    for (size_t i = 0; i < stock->traces.len; i++) {
        struct gw_stock_trace *trace = &stock->traces.at[i];
        if (!trace->has_lanes || !is_of(trace, limits->source, limits->trace))
            continue;
        trace->is_partial |= limits->has_pauses && !limits->lists_pauses;
        stock->stats->is_incomplete |= limits->doubts != 0;
        int64_t seen_from_ns = GW_TIME_MIN;
        for (size_t k = 0; k < limits->unobserved_count; k++)
            if (limits->unobserved[k].cpu != GW_NONE)
                seen_from_ns = GW_MAX(seen_from_ns, limits->unobserved[k].end_ns);
        if (seen_from_ns > GW_MAX(trace->from_ns, trace->stored.begin_ns) && seen_from_ns < trace->stored.end_ns)
            note(stock, gw_format("%s does not show every CPU at first; for close bounds, add --from %" PRId64,
                                  limits->source, seen_from_ns));
        if (limits->doubts)
            note(stock, gw_format("%s cannot show that nothing else is missing (%s), so the bounds allow only for its "
                                  "known gaps",
                                  limits->source, gw_doubt_name((enum gw_doubt)__builtin_ctz(limits->doubts))));
    }
}

static void judge_trace(struct gw_stock *stock, struct gw_stock_trace *trace)
{
    const char *source = trace->stored.source;
    const bool lacks_events = trace->is_partial && trace->has_unproved;
    trace->is_unbounded |= trace->stored.dropped || lacks_events;
    if (trace->stored.dropped)
        note(stock, gw_format("some records of %s could not be stored, so its figures have no bounds", source));
    else if (lacks_events)
        note(stock, gw_format("%s may lack events that no gap accounts for, so its figures have no bounds", source));
}

/* Also if nothing is left of it. */
static void note_retention(struct gw_stock *stock, const struct gw_stock_trace *trace)
{
    if (trace->from_ns <= stock->from_ns || trace->stored.begin_ns >= stock->to_ns)
        return;
    stock->stats->is_incomplete = true;
    note(stock, gw_format("retention has removed the timeline of %s before %s, so its figures start there",
                          trace->stored.source, gw_words_date(trace->from_ns).text));
}

static int fail_absent(const struct gw_stock *stock, const struct models *models, struct gw_error *err)
{
    const struct gw_measure *measure = &stock->stats->measure;
    struct gw_text names = { 0 };
    const char *name;
    json_t *value;
    json_object_foreach(models->used, name, value)
    {
        gw_text_printf(&names, "%s%s", names.len ? ", " : "",
                       strcmp(name, "thread") ? name : "wakeup, first_run, thread");
    }
    const bool has_reason = stock->stats->notes.len;
    if (json_object_get(models->used, measure->model))
        gw_error_add(err, "there is no timeline of the model \"%s\" for that time%s%s", measure->model,
                     has_reason ? ": " : "", has_reason ? stock->stats->notes.at[0] : "");
    else if (models->unchecked)
        gw_error_add(err, "\"%s\" cannot be measured: %s", measure->name, models->unchecked);
    else
        gw_error_add(err, "there is no \"%s\" to measure; the input has %s%s", measure->name,
                     names.len ? gw_text_string(&names) : "no model's events",
                     measure->is_users ? ". A model of your own needs --model FILE where the trace is analysed" : "");
    free(names.at);
    return -1;
}

static bool is_thread(const struct gw_filter *filter, size_t which, const struct gw_stock_lane *lane)
{
    return which < filter->tid_count
               ? filter->tids[which] == lane->tid
               : lane->comm && gw_comm_matches(filter->comms[which - filter->tid_count], lane->comm);
}

static int choose_lanes(struct gw_stock *stock, struct gw_error *err)
{
    const struct gw_filter *filter = &stock->question->filter;
    for (size_t i = 0; !gw_question_has_threads(stock->question) && i < stock->lanes.len; i++)
        stock->lanes.at[i].is_chosen = true;
    for (size_t which = 0; which < filter->tid_count + filter->comm_count; which++) {
        bool is_found = false;
        for (size_t i = 0; i < stock->lanes.len; i++)
            if (is_thread(filter, which, &stock->lanes.at[i]))
                is_found = stock->lanes.at[i].is_chosen = true;
        const char *model = stock->stats->measure.model;
        if (!is_found && which < filter->tid_count)
            return GW_FAIL(err, "the model \"%s\" has no thread with the id %" PRId64, model, filter->tids[which]);
        if (!is_found)
            return GW_FAIL(err, "the model \"%s\" has no thread whose name matches \"%s\"", model,
                           filter->comms[which - filter->tid_count]);
    }
    return 0;
}

static bool is_work(const char *pattern, const struct gw_stay_name *name)
{
    const char *state = name->state ? name->state : "";
    const bool is_rest = strcmp(state, "none") == 0 || strcmp(state, "idle") == 0 || strcmp(state, "free") == 0;
    if (!pattern)
        return !is_rest;
    return gw_name_matches(pattern, state) || (!is_rest && name->name && gw_name_matches(pattern, name->name));
}

bool gw_stock_chooses(const struct gw_stock *stock, const struct gw_stock_lane *lane, const struct gw_stay_name *name)
{
    const struct gw_who *who = &stock->question->who;
    const struct gw_measure *measure = &stock->stats->measure;
    if (!lane->is_chosen || (name && !gw_who_takes_name(who, measure, name)))
        return false;
    if (name && stock->question->is_of_work && !is_work(stock->question->work, name))
        return false;
    /* A hidden stay does not tell what its instance is called. */
    return (!name && measure->is_users) ||
           gw_who_takes_instance(who, lane->tid, lane->comm, lane->key, name && measure->is_users ? name->name : NULL);
}

/* Says which half of the question matches nothing. */
static int fail_unmatched(const struct gw_stock *stock, struct gw_error *err)
{
    const struct gw_who *who = &stock->question->who;
    const struct gw_measure *measure = &stock->stats->measure;
    struct gw_text names = { 0 };
    struct gw_map listed = { 0 };
    bool has_name = !who->name;
    for (size_t i = 0; i < stock->names.names.len; i++) {
        const struct gw_stay_name *name = &stock->names.names.at[i];
        const char *text = measure->state ? name->name : name->state;
        has_name |= gw_who_takes_name(who, measure, name);
        if (!text || listed.len > NAMES_LISTED || gw_map_get(&listed, gw_hash_bytes(text, strlen(text))) != GW_NONE)
            continue;
        gw_text_printf(&names, "%s%s", listed.len ? ", " : "; it has ", listed.len == NAMES_LISTED ? "and more" : text);
        gw_map_put(&listed, gw_hash_bytes(text, strlen(text)), 0);
    }
    if (!has_name)
        gw_error_add(err, "the input has no %s that matches \"%s\"%s", measure->state ? measure->noun : "state",
                     who->name, gw_text_string(&names));
    else if (who->instance)
        gw_error_add(err, "the input has no such %s of %s that matches \"%s\"", measure->noun,
                     measure->is_users ? "an instance" : "a thread", who->instance);
    else
        gw_error_add(err, "those threads have no %s that matches \"%s\"", measure->noun, who->name);
    gw_map_fini(&listed);
    free(names.at);
    return -1;
}

static int choose_strands(struct gw_stock *stock, struct gw_error *err)
{
    const struct gw_who *who = &stock->question->who;
    bool is_found = !who->name && !who->instance;
    for (size_t i = 0; i < stock->strands.len; i++) {
        struct gw_strand *strand = &stock->strands.at[i];
        const struct gw_stay_name *name = strand->name == GW_NONE ? NULL : &stock->names.names.at[strand->name];
        strand->is_chosen = gw_stock_chooses(stock, &stock->lanes.at[strand->lane], name);
        is_found |= strand->is_chosen && (name || gw_measure_is_wait(&stock->stats->measure));
    }
    return is_found ? 0 : fail_unmatched(stock, err);
}

static uint64_t key_of(const struct gw_stock_trace *trace)
{
    return gw_hash_text(trace->first_of_source, trace->stored.trace);
}

/* Any number of stays of any length can lie in time that was not stored. */
static void allow_for_unstored(struct gw_stock *stock)
{
    struct gw_map first_of_trace = { 0 };
    struct gw_spans *unstored = gw_alloc(stock->traces.len, sizeof *unstored);
    for (uint32_t i = 0; i < stock->traces.len; i++) {
        const uint64_t key = key_of(&stock->traces.at[i]);
        if (gw_map_get(&first_of_trace, key) == GW_NONE)
            gw_map_put(&first_of_trace, key, i);
        gw_unstored_add(&unstored[gw_map_get(&first_of_trace, key)], &stock->traces.at[i].stored);
    }
    const char *told = NULL;
    for (uint32_t i = 0; i < stock->traces.len; i++) {
        struct gw_stock_trace *trace = &stock->traces.at[i];
        gw_unstored_close(&unstored[i], (struct gw_span){ stock->from_ns, stock->to_ns });
        trace->is_unbounded = unstored[gw_map_get(&first_of_trace, key_of(trace))].len;
        stock->stats->is_incomplete |= trace->is_unbounded;
        if (unstored[i].len && told != trace->stored.source)
            note(stock, gw_unstored_words(told = trace->stored.source, &unstored[i]));
    }
    for (size_t i = 0; i < stock->traces.len; i++)
        free(unstored[i].at);
    free(unstored);
    gw_map_fini(&first_of_trace);
}

static int read_traces(struct gw_stock *stock, struct gw_error *err)
{
    const struct gw_filter *filter = &stock->question->filter;
    for (uint32_t i = 0; i < stock->traces.len; i++) {
        struct gw_stock_trace *trace = &stock->traces.at[i];
        const bool needs_all = filter->comm_count || (stock->stats->measure.has_guessed_threads && trace->stored.gaps);
        struct gw_span span = { trace->from_ns, stock->to_ns };
        span = trace->stored.is_window ? gw_span_within(span, trace->stored.window) : span;
        const struct gw_stays_question question = {
            stock->stats->measure,     span.begin_ns, span.end_ns, filter->tids, needs_all ? 0 : filter->tid_count,
            stock->question->pivot_ns,
        };
        if (trace->stored.begin_ns >= stock->to_ns || trace->stored.end_ns <= stock->from_ns)
            continue;
        trace->stays =
            gw_store_stays(stock->store, &trace->stored, &question, on_cell, &(struct intake){ stock, i }, err);
        if (!trace->stays)
            return -1;
    }
    return 0;
}

static int take(struct gw_stock *stock, struct gw_error *err)
{
    const struct gw_filter *filter = &stock->question->filter;
    const struct gw_filter sources = { 1U << GW_OUT_SOURCE, .source = filter->source, .trace = filter->trace };
    struct models models = { stock, json_object() };
    stock->names.measure = stock->stats->measure;
    stock->from_ns = gw_filter_has_window(filter) ? filter->from_ns : GW_TIME_MIN;
    stock->to_ns = gw_filter_has_window(filter) ? filter->to_ns : GW_TIME_MAX;
    int rc = gw_store_traces(stock->store, filter, keep_trace, stock, err);
    allow_for_unstored(stock);
    rc = rc < 0 ? rc : gw_store_read(stock->store, &sources, read_source, &models, err);
    rc = rc < 0 ? rc : read_traces(stock, err);
    rc = rc < 0 ? rc : gw_store_limits(stock->store, read_limits, stock, err);
    const bool is_read = rc == 0;
    for (size_t i = 0; i < stock->traces.len; i++)
        note_retention(stock, &stock->traces.at[i]);
    if (rc == 0 && !stock->lanes.len &&
        !(filter->tid_count && json_object_get(models.used, stock->stats->measure.model)))
        rc = fail_absent(stock, &models, err);
    json_decref(models.used);
    for (size_t i = 0, first = SIZE_MAX; i < stock->traces.len; i++) {
        if (!stock->traces.at[i].has_lanes)
            continue;
        judge_trace(stock, &stock->traces.at[i]);
        first = GW_MIN(first, stock->traces.at[i].first_of_source);
        stock->stats->has_sources |= stock->traces.at[i].first_of_source != first;
    }
    rc = rc < 0 || choose_lanes(stock, err) < 0 ? -1 : choose_strands(stock, err);
    stock->stats->is_absent = is_read && rc < 0;
    return rc;
}

static void release(struct gw_stock *stock)
{
    for (size_t i = 0; i < stock->traces.len; i++)
        gw_store_stays_free(stock->traces.at[i].stays);
    free(stock->traces.at);
    free(stock->lanes.at);
    for (size_t i = 0; i < stock->strands.len; i++)
        free(stock->strands.at[i].parts.at);
    free(stock->strands.at);
    gw_meter_fini(&stock->names);
    gw_map_fini(&stock->lane_of_id);
    gw_map_fini(&stock->name_of_address);
    gw_map_fini(&stock->strand_of_name);
}

static const char *keep(struct gw_stock *stock, const char *text)
{
    return text ? gw_arena_strdup(&stock->stats->texts, text) : NULL;
}

struct gw_stats_label gw_stock_label(struct gw_stock *stock, const struct gw_stock_lane *lane,
                                     const struct gw_stay_name *name)
{
    const struct gw_stored_trace *trace = &stock->traces.at[lane->trace].stored;
    return (struct gw_stats_label){ .source = trace->source,
                                    .trace = trace->trace,
                                    .tid = lane->tid,
                                    .comm = keep(stock, lane->comm),
                                    .state = name && !stock->stats->measure.state ? keep(stock, name->state) : NULL,
                                    .name = name ? keep(stock, name->name) : NULL,
                                    .key = keep(stock, lane->key),
                                    .number = name ? name->number : -1,
                                    .cpu = lane->cpu };
}

int gw_stats_ask(struct gw_store_reader *store, const struct gw_stats_question *question, struct gw_stats *stats,
                 struct gw_error *err)
{
    *stats = (struct gw_stats){ gw_measure_named(question->of), question->by };
    if (!stats->by)
        stats->by = stats->measure.wait == GW_WAIT_WAKEUP ? GW_BY_THREAD : GW_BY_NAME;
    if (gw_store_hold(store, err) < 0)
        return -1;
    struct gw_stock stock = { store, question, stats };
    int rc = take(&stock, err);
    if (rc == 0)
        rc = gw_stock_groups(&stock, err);
    if (rc == 0 && question->slowest)
        rc = gw_stock_slowest(&stock, err);
    release(&stock);
    gw_store_release(store);
    return rc;
}

int gw_stats_ask_or_empty(struct gw_store_reader *store, const struct gw_stats_question *question,
                          struct gw_stats *stats, struct gw_error *err)
{
    struct gw_error own = { 0 };
    return gw_stats_ask(store, question, stats, &own) == 0 || stats->is_absent ? 0 : GW_FAIL(err, "%s", own.text);
}

void gw_stats_fini(struct gw_stats *stats)
{
    free(stats->groups.at);
    free(stats->slowest.at);
    free(stats->notes.at);
    gw_arena_fini(&stats->texts);
}
