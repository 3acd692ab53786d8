/* What each trace cannot show. */
#include "monitor/store/db/unobserved.h"
#include "monitor/store/read/reading.h"

#include <stdlib.h>

enum { SOURCE, TRACE, BEGIN, UNOBSERVED, DOUBTS, SENDER, SUMMARY_DOUBTS, SUMMARY_PAUSES };

#define IN_SUMMARY(path) "CASE WHEN json_valid(json) THEN json_extract(json, '$." path "') END"

static const char *text_of(const struct gw_item *item)
{
    return item->type == GW_ITEM_TEXT && item->len ? item->at : "";
}

static uint32_t doubts_named(const char *names)
{
    uint32_t found = 0;
    for (enum gw_doubt doubt = 0; doubt < GW_DOUBT_COUNT; doubt++)
        found |= strstr(names, gw_doubt_name(doubt)) ? 1U << doubt : 0;
    return found;
}

static void give(const struct gw_item *row, gw_limits_fn *on_limits, void *ctx)
{
    struct gw_unobserved_list list = { 0 };
    gw_unobserved_parse(&list, text_of(&row[UNOBSERVED]));
    for (size_t i = 0; row[BEGIN].type == GW_ITEM_INT && i < list.all.len; i++)
        list.all.at[i].begin_ns = GW_MAX(list.all.at[i].begin_ns, row[BEGIN].i);
    const bool has_list = list.all.len;
    const struct gw_doubts kept = gw_fact_doubts(text_of(&row[DOUBTS]));
    if (gw_doubts_have(&kept, GW_DOUBT_ENDED_FULL))
        *GW_PUSH(list.all) =
            (struct gw_unobserved){ GW_CLAMP(kept.full_ns, GW_TIME_MIN, GW_TIME_MAX - 1), GW_TIME_MAX, GW_NONE };
    /* Facts do not travel to a collector, so there the summary alone tells, and without a time. */
    const uint32_t placed = row[SENDER].type == GW_ITEM_NULL ? 1U << GW_DOUBT_ENDED_FULL : 0;
    on_limits(ctx, &(struct gw_stored_limits){
                       .source = row[SOURCE].at,
                       .trace = row[TRACE].at,
                       .doubts = (kept.found | doubts_named(text_of(&row[SUMMARY_DOUBTS]))) & ~placed,
                       .has_pauses = row[SUMMARY_PAUSES].type == GW_ITEM_INT && row[SUMMARY_PAUSES].i,
                       .lists_pauses = has_list,
                       .unobserved = list.all.at,
                       .unobserved_count = list.all.len,
                   });
    free(list.all.at);
}

int gw_store_limits(struct gw_store_reader *reader, gw_limits_fn *on_limits, void *ctx, struct gw_error *err)
{
    if (gw_store_hold(reader, err) < 0)
        return -1;
    /* clang-format off */
    static const char sql[] =
        "SELECT t.source, t.trace, t.begin_ns, " GW_FACT_OF("t", GW_FACT_UNOBSERVED) ","
        " " GW_FACT_OF("s", GW_FACT_DOUBTS) ","
        " t.sender, " IN_SUMMARY("doubts") ", " IN_SUMMARY("counters.tracer_pauses") " FROM traces t"
        " LEFT JOIN traces s ON s.session = t.session AND s.source = t.source AND s.trace IS NULL"
        " LEFT JOIN summaries ON trace_id = s.id WHERE t.trace IS NOT NULL";
    /* clang-format on */
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query = gw_db_query(&reader->db, sql, GW_NO_ITEMS);
    while (gw_db_next(&reader->db, query, row))
        if (row[SOURCE].type == GW_ITEM_TEXT && row[TRACE].type == GW_ITEM_TEXT)
            give(row, on_limits, ctx);
    return gw_reading_end(reader, err);
}
