#include "monitor/store/digest/feed.h"

#include "monitor/store/db/unobserved.h"

#include <stdlib.h>

static void add_records(struct gw_db *db, const char *sql, enum gw_store_table table, int64_t trace_id,
                        struct gw_losses *losses)
{
    struct gw_item columns[GW_ROW_ITEMS_MAX];
    struct gw_row row = { table };
    const struct gw_item id = GW_INT(trace_id);
    sqlite3_stmt *query = gw_db_query(db, sql, &id, 1);
    while (gw_db_next(db, query, columns)) {
        memcpy(row.items, columns + GW_COLUMN_ITEMS, sizeof columns - GW_COLUMN_ITEMS * sizeof *columns);
        if (!gw_row_is_valid(&row)) {
            gw_db_damaged(db, "a record");
            break;
        }
        struct gw_row_record record;
        gw_row_get_record(&row, &record);
        if (table == GW_TABLE_GAP)
            gw_losses_add_gap(losses, record.stored.record);
        else
            gw_losses_add_recovery(losses, record.stored.record);
    }
    gw_db_end(query);
}

void gw_feed_losses(struct gw_db *db, int64_t trace_id, struct gw_losses *losses)
{
    enum { UNOBSERVED, GAPS_FROM };
    add_records(db, "SELECT * FROM gaps WHERE trace_id = ?", GW_TABLE_GAP, trace_id, losses);
    add_records(db, "SELECT * FROM recoveries WHERE trace_id = ?", GW_TABLE_RECOVERY, trace_id, losses);
    struct gw_item row[GW_ROW_ITEMS_MAX];
    const struct gw_item id = GW_INT(trace_id);
    sqlite3_stmt *query =
        gw_db_query(db,
                    "SELECT (SELECT value FROM facts WHERE name = 'trace/' || key || '/" GW_FACT_UNOBSERVED
                    "'), gaps_from_ns, begin_ns FROM traces WHERE id = ?",
                    &id, 1);
    while (gw_db_next(db, query, row)) {
        struct gw_unobserved_list list = { 0 };
        gw_unobserved_parse(&list,
                            row[UNOBSERVED].type == GW_ITEM_TEXT && row[UNOBSERVED].len ? row[UNOBSERVED].at : "");
        const int64_t begin_ns =
            row[2].type == GW_ITEM_INT ? GW_CLAMP(row[2].i, GW_TIME_MIN, GW_TIME_MAX) : GW_TIME_MIN;
        for (size_t i = 0; i < list.all.len; i++) {
            struct gw_unobserved *stretch = &list.all.at[i];
            stretch->begin_ns = GW_MAX(stretch->begin_ns, begin_ns);
            if (stretch->begin_ns < stretch->end_ns)
                gw_losses_add_unobserved(losses, stretch);
        }
        free(list.all.at);
        /* Retention has removed the gaps before that time. */
        const int64_t kept_ns = GW_CLAMP(row[GAPS_FROM].i, GW_TIME_MIN, GW_TIME_MAX);
        if (row[GAPS_FROM].type == GW_ITEM_INT)
            gw_losses_add_gap(
                losses, &(struct gw_gap){ .cpu = GW_NONE, begin_ns, kept_ns, begin_ns, kept_ns, GW_COUNT_UNKNOWN });
    }
}

static bool has_thread_in(const struct gw_segment_feed *feed, int64_t first, int64_t last)
{
    for (size_t i = 0; i < feed->tid_count; i++)
        if (feed->tids[i] >= first && feed->tids[i] <= last)
            return true;
    return !feed->tid_count;
}

/* What one of a segment's forms is to the meters of the model that last had it. */
struct known_form {
    const char *model;
    int64_t number; /* A detail that is a number is no part of the form. */
    struct gw_stay_form to[GW_METERS_PER_MODEL];
};

/* Of one segment, whose names have one address each. */
struct feeding {
    const char *model;
    struct gw_meter *meters[GW_METERS_PER_MODEL];
    size_t meter_count;
    struct known_form *forms;
};

GW_APART void learn_form(const struct feeding *feeding, struct known_form *known, const struct gw_form *form,
                         int64_t number)
{
    struct gw_interval interval = { 0 };
    gw_form_fill(form, &interval);
    if (gw_kind_is_number(form->detail.kind))
        interval.detail.value.i = number;
    *known = (struct known_form){ feeding->model, number };
    for (size_t i = 0; i < feeding->meter_count; i++)
        known->to[i] = gw_meter_form(feeding->meters[i], &interval);
}

static void feed_run(const struct gw_segment_feed *feed, struct feeding *feeding, struct gw_lane_run *run)
{
    struct gw_meter **meters = feeding->meters;
    if (feeding->model != run->subject.model)
        feeding->meter_count = feed->find_meters(feed->ctx, feeding->model = run->subject.model, meters);
    const size_t count = feeding->meter_count;
    struct gw_stay_lane *lanes[GW_METERS_PER_MODEL];
    for (size_t i = 0; i < count; i++)
        lanes[i] = gw_meter_lane(meters[i], &run->subject);
    struct gw_skimmer skimmer = gw_skimmer_of(run);
    for (uint32_t index; count && (index = gw_skim(&skimmer)) != GW_NONE;) {
        struct known_form *known = &feeding->forms[index];
        if (GW_UNLIKELY(known->model != feeding->model || known->number != skimmer.number))
            learn_form(feeding, known, &run->head->forms.at[index], skimmer.number);
        skimmer.number = 0;
        for (size_t i = 0; i < count; i++)
            gw_meter_take_as(meters[i], lanes[i], &known->to[i], skimmer.span.begin_ns, skimmer.span.end_ns);
    }
    run->body = skimmer.in;
}

void gw_feed_segment(struct gw_segment_feed *feed, int64_t segment)
{
    struct gw_level *level = &feed->level;
    const uint64_t models = feed->model ? gw_model_bit(feed->model) : UINT64_MAX;
    if (!gw_level_open(level, segment, 0))
        return;
    struct feeding feeding = { .forms = gw_alloc(level->head.forms.len, sizeof *feeding.forms) };
    for (size_t i = 0; i < level->head.chunks.len; i++) {
        const struct gw_chunk_entry *entry = &level->head.chunks.at[i];
        const bool has_lanes = entry->first_group < GW_GROUP_RATES || entry->last_group > GW_GROUP_INFERRED;
        if (!has_lanes || !(entry->models & models) || entry->begin_ns >= feed->to_ns ||
            !has_thread_in(feed, entry->first_group, entry->last_group))
            continue;
        struct gw_lane_run run;
        struct gw_scan chunk = gw_level_chunk(level, i, &run);
        while (gw_run_next(&run, &chunk))
            if (run.kind == GW_RUN_INTERVALS && run.begin_ns < feed->to_ns &&
                has_thread_in(feed, run.subject.tid, run.subject.tid))
                feed_run(feed, &feeding, &run);
        if (!gw_level_check(level, &chunk))
            break;
    }
    free(feeding.forms);
}
