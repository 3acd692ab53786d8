#include "monitor/store/chunk/rows.h"

#include "core/clock.h"
#include "monitor/format/format.h"
#include "monitor/format/words.h"
#include "monitor/store/chunk/run.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

/* A letter for each item: an integer, a count of nanoseconds or other things, a time, a string, a JSON object, a blob,
 * or any value. A capital may be null. */
static const struct {
    const char *items;
    enum gw_record_type type;
} tables[GW_TABLE_COUNT] = {
    [GW_TABLE_ORIGIN] = { "iisS", GW_OUT_TYPE_COUNT },
    [GW_TABLE_TOTALS] = { "niiiiiiiiiTTtnII", GW_OUT_TYPE_COUNT },
    [GW_TABLE_POSITION] = { "iB", GW_OUT_TYPE_COUNT },
    [GW_TABLE_SOURCE] = { "TTsj", GW_OUT_SOURCE },
    [GW_TABLE_GAP] = { "ttSSSNttIIsi", GW_OUT_GAP },
    [GW_TABLE_INCOHERENCE] = { "tNsISSSSSnVSnVSST", GW_OUT_INCOHERENCE },
    [GW_TABLE_THREAD] = { "ttiSnnnNNiNNN", GW_OUT_THREAD },
    [GW_TABLE_ALERT] = { "TTsjSsss", GW_OUT_ALERT },
    [GW_TABLE_SUMMARY] = { "TTsj", GW_OUT_SUMMARY },
    [GW_TABLE_SEGMENT] = { "ttbBB", GW_OUT_TYPE_COUNT },
    [GW_TABLE_FORGET] = { "", GW_OUT_TYPE_COUNT },
    [GW_TABLE_FACT] = { "sS", GW_OUT_TYPE_COUNT },
    [GW_TABLE_RECOVERY] = { "ttSNsi", GW_OUT_RECOVERY },
};

enum gw_record_type gw_table_type(enum gw_store_table table)
{
    return tables[table].type;
}

void gw_row_put(struct gw_text *out, enum gw_store_table table, const struct gw_item *items, size_t count)
{
    gw_put_unsigned(out, table);
    gw_put_unsigned(out, count);
    for (size_t i = 0; i < count; i++) {
        gw_put_unsigned(out, items[i].type);
        if (items[i].type >= GW_ITEM_TEXT)
            gw_put_bytes(out, items[i].at, items[i].len);
        else if (items[i].type != GW_ITEM_NULL)
            gw_put_signed(out, items[i].i);
    }
}

void gw_row_put_origin(struct gw_text *out, uint64_t key, const struct gw_stored_trace *trace)
{
    gw_row_put(out, GW_TABLE_ORIGIN,
               GW_ITEMS(GW_INT(key), GW_INT(trace->session), GW_TEXT(trace->source), GW_TEXT(trace->trace)));
}

bool gw_row_next(struct gw_scan *in, struct gw_row *row)
{
    while (in->at != in->end) {
        const uint64_t table = gw_get_unsigned(in);
        const size_t count = gw_get_count(in);
        memset(row, 0, sizeof *row);
        for (size_t i = 0; i < count; i++) {
            struct gw_item item = { (enum gw_item_type)gw_get_below(in, GW_ITEM_BLOB + 1) };
            if (item.type >= GW_ITEM_TEXT)
                item.at = gw_get_bytes(in, &item.len);
            else if (item.type != GW_ITEM_NULL)
                item.i = gw_get_signed(in);
            if (i < GW_ROW_ITEMS_MAX)
                row->items[i] = item;
        }
        if (table < GW_TABLE_COUNT) {
            row->table = (enum gw_store_table)table;
            return !in->is_bad;
        }
    }
    return false;
}

/* It is printed as it is, so it must be one object on one line. */
static bool is_line(const struct gw_item *item)
{
    for (size_t at = 0; at < item->len; at++)
        if ((uint8_t)item->at[at] < ' ')
            return false;
    json_t *value = json_loadb(item->at, item->len, JSON_DECODE_INT_AS_REAL, NULL);
    const bool is_object = json_is_object(value);
    json_decref(value);
    return is_object;
}

static bool fits(const struct gw_item *item, char letter)
{
    if (item->type == GW_ITEM_NULL)
        return letter < 'a';
    switch (letter | 32) {
    case 'i':
        return item->type == GW_ITEM_INT;
    case 'n':
        return item->type == GW_ITEM_INT && item->i >= 0;
    case 't':
        return item->type == GW_ITEM_INT && item->i >= GW_TIME_MIN && item->i <= GW_TIME_MAX;
    case 's':
        return item->type == GW_ITEM_TEXT;
    case 'j':
        return item->type == GW_ITEM_TEXT && is_line(item);
    case 'b':
        return item->type == GW_ITEM_BLOB;
    default:
        return item->type != GW_ITEM_BLOB;
    }
}

static int find_cause(const char *name)
{
    for (int cause = 0; cause < GW_GAP_CAUSE_COUNT; cause++)
        if (strcmp(gw_cause_name((enum gw_gap_cause)cause), name) == 0)
            return cause;
    return -1;
}

bool gw_row_is_valid(const struct gw_row *row)
{
    const struct gw_item *items = row->items;
    for (size_t i = 0; tables[row->table].items[i]; i++)
        if (!fits(&items[i], tables[row->table].items[i]))
            return false;
    if (gw_table_lasts(row->table) && items[0].i > items[1].i)
        return false;
    if (row->table == GW_TABLE_SEGMENT)
        return items[GW_SEGMENT_LEVEL + 1].type || !items[GW_SEGMENT_LEVEL + 2].type;
    return row->table != GW_TABLE_TOTALS || items[0].i <= GW_STORED_ENDED;
}

static struct gw_item int_if(bool is_known, int64_t number)
{
    return is_known ? GW_INT(number) : GW_NULL;
}

static int64_t int_or(const struct gw_item *item, int64_t otherwise)
{
    return item->type == GW_ITEM_INT ? item->i : otherwise;
}

/* As the records spell it, so that SQL can be joined with them. */
static struct gw_item id_item(char text[17], uint64_t id)
{
    for (size_t i = 0; i < 16; i++)
        text[i] = "0123456789abcdef"[id >> (60 - 4 * i) & 15];
    return gw_item_text(id ? text : NULL, 16);
}

static uint64_t id_of(const struct gw_item *item)
{
    return item->type == GW_ITEM_TEXT ? strtoull(item->at, NULL, 16) : 0;
}

static struct gw_item value_item(const struct gw_datum *datum)
{
    if (datum->kind == GW_FIELD_TEXT)
        return gw_item_text(datum->value.text, (size_t)datum->value.len);
    if (datum->kind == GW_FIELD_REAL)
        return (struct gw_item){ GW_ITEM_REAL, .real = datum->value.real };
    return int_if(gw_kind_is_number(datum->kind), datum->value.i);
}

/* From a name, a kind and a value. */
static struct gw_datum datum_of(const struct gw_item *items)
{
    const struct gw_item *value = &items[2];
    if (value->type == GW_ITEM_TEXT)
        return gw_datum_text(items[0].at, value->at, value->len);
    if (value->type == GW_ITEM_NULL && items[1].i != GW_FIELD_REAL)
        return gw_datum_none(items[0].at);
    /* SQLite keeps a NaN as null. */
    if (value->type != GW_ITEM_INT)
        return (struct gw_datum){ items[0].at, GW_FIELD_REAL, .value.real = value->type ? value->real : NAN };
    return (struct gw_datum){ items[0].at, items[1].i == GW_FIELD_UNSIGNED ? GW_FIELD_UNSIGNED : GW_FIELD_SIGNED,
                              .value.i = value->i };
}

static void put_gap(struct gw_text *out, const struct gw_gap *gap)
{
    char id[17], rise[17];
    const struct gw_item items[] = {
        GW_INT(gap->begin_ns),
        GW_INT(gap->end_ns),
        id_item(id, gap->id),
        id_item(rise, gap->rise),
        GW_TEXT(gap->channel),
        int_if(gap->cpu != GW_NONE, gap->cpu),
        GW_INT(gap->outer_begin_ns),
        GW_INT(gap->outer_end_ns),
        int_if(gap->events_lost != GW_COUNT_UNKNOWN, (int64_t)gap->events_lost),
        int_if(gap->packets_lost != GW_COUNT_UNKNOWN, (int64_t)gap->packets_lost),
        GW_TEXT(gw_cause_name(gap->cause)),
        GW_INT(gap->replayed),
    };
    gw_row_put(out, GW_TABLE_GAP, items, GW_COUNT(items));
}

static struct gw_gap get_gap(const struct gw_item *items)
{
    const int cause = find_cause(items[10].at);
    return (struct gw_gap){ .begin_ns = items[0].i,
                            .end_ns = items[1].i,
                            .id = id_of(&items[2]),
                            .rise = id_of(&items[3]),
                            .channel = items[4].at,
                            .cpu = (uint32_t)int_or(&items[5], GW_NONE),
                            .outer_begin_ns = items[6].i,
                            .outer_end_ns = items[7].i,
                            .events_lost = (uint64_t)int_or(&items[8], -1),
                            .packets_lost = (uint64_t)int_or(&items[9], -1),
                            .cause = cause < 0 ? GW_GAP_UNDECODABLE : (enum gw_gap_cause)cause,
                            .replayed = items[11].i };
}

static void put_recovery(struct gw_text *out, const struct gw_recovery *recovery)
{
    char gap[17];
    gw_row_put(out, GW_TABLE_RECOVERY,
               GW_ITEMS(GW_INT(recovery->begin_ns), GW_INT(recovery->end_ns), id_item(gap, recovery->gap),
                        int_if(recovery->cpu != GW_NONE, recovery->cpu),
                        GW_TEXT(gw_recovery_result_name(recovery->result)), GW_INT(recovery->events_recovered)));
}

static struct gw_recovery get_recovery(const struct gw_item *items)
{
    struct gw_recovery recovery = { .begin_ns = items[0].i,
                                    .end_ns = items[1].i,
                                    .gap = id_of(&items[2]),
                                    .cpu = (uint32_t)int_or(&items[3], GW_NONE),
                                    .result = GW_RECOVERY_MISMATCHED,
                                    .events_recovered = (uint64_t)items[5].i };
    for (enum gw_recovery_result result = 0; result < GW_RECOVERY_RESULT_COUNT; result++)
        recovery.result = strcmp(gw_recovery_result_name(result), items[4].at) == 0 ? result : recovery.result;
    return recovery;
}

void gw_row_link_items(struct gw_link_items *items, const struct gw_incoherence *incoherence)
{
    const struct gw_links *links = &incoherence->links;
    items->id = id_item(items->id_text, gw_incoherence_id(incoherence));
    for (size_t i = 0; i < links->count; i++) {
        id_item(items->inferred_text + i * (GW_ID_DIGITS + 1), links->ids[i]);
        items->inferred_text[i * (GW_ID_DIGITS + 1) + GW_ID_DIGITS] = ' ';
    }
    items->inferred_text[links->count ? links->count * (GW_ID_DIGITS + 1) - 1 : 0] = '\0';
    items->inferred = GW_TEXT(links->are_known ? items->inferred_text : NULL);
    items->from_ns = int_if(links->count, links->from_ns);
}

static struct gw_links get_links(const struct gw_item *inferred, const struct gw_item *from_ns)
{
    struct gw_links links = { inferred->type == GW_ITEM_TEXT, .from_ns = int_or(from_ns, GW_TIME_MIN) };
    for (size_t at = 0; at < inferred->len && links.count < GW_LINKS_MAX; at += GW_ID_DIGITS + 1)
        links.ids[links.count++] = strtoull(inferred->at + at, NULL, 16);
    return links;
}

static void put_incoherence(struct gw_text *out, const struct gw_incoherence *found)
{
    const struct gw_subject *subject = &found->subject;
    char gap[17];
    struct gw_link_items links;
    gw_row_link_items(&links, found);
    const struct gw_item items[] = {
        GW_INT(found->time_ns),
        int_if(found->cpu != GW_NONE, found->cpu),
        GW_TEXT(subject->model),
        int_if(subject->tid != GW_NO_TID, subject->tid),
        gw_item_text(subject->comm, GW_COMM_BYTES),
        GW_TEXT(found->state),
        GW_TEXT(found->event),
        id_item(gap, found->gap),
        GW_TEXT(subject->key.kind == GW_FIELD_OTHER ? NULL : subject->key.name),
        GW_INT(subject->key.kind),
        value_item(&subject->key),
        GW_TEXT(found->detail.name),
        GW_INT(found->detail.kind),
        value_item(&found->detail),
        links.id,
        links.inferred,
        links.from_ns,
    };
    gw_row_put(out, GW_TABLE_INCOHERENCE, items, GW_COUNT(items));
}

static const char *get_comm(const struct gw_item *item, struct gw_row_record *record)
{
    return item->at ? memcpy(record->comm, item->at, GW_MIN(item->len, GW_COMM_BYTES)) : NULL;
}

static struct gw_incoherence get_incoherence(const struct gw_item *items, struct gw_row_record *record)
{
    const uint32_t cpu = (uint32_t)int_or(&items[1], GW_NONE);
    return (struct gw_incoherence){
        .subject = { items[2].at, int_or(&items[3], GW_NO_TID), get_comm(&items[4], record), datum_of(&items[8]), cpu },
        .time_ns = items[0].i,
        .cpu = cpu,
        .state = items[5].at,
        .event = items[6].at,
        .gap = id_of(&items[7]),
        .detail = datum_of(&items[11]),
        .links = get_links(&items[15], &items[16]),
    };
}

enum { EXIT_RECORDED = 1, EXIT_PRESUMED };

static void put_thread(struct gw_text *out, const struct gw_thread_totals *totals)
{
    const struct gw_item items[] = {
        GW_INT(totals->begin_ns),
        GW_INT(totals->end_ns),
        GW_INT(totals->tid),
        gw_item_text(totals->comm, GW_COMM_BYTES),
        GW_INT(totals->cpu_min_ns),
        GW_INT(totals->cpu_estimate_ns),
        GW_INT(totals->cpu_max_ns),
        int_if(totals->latency_certain_ns >= 0, totals->latency_certain_ns),
        int_if(totals->latency_possible_ns >= 0, totals->latency_possible_ns),
        GW_INT(totals->has_exited         ? EXIT_RECORDED
               : totals->is_presumed_gone ? EXIT_PRESUMED
                                          : 0),
        int_if(totals->parent_tid, totals->parent_tid),
        int_if(totals->after_sleep_certain_ns >= 0, totals->after_sleep_certain_ns),
        int_if(totals->after_sleep_possible_ns >= 0, totals->after_sleep_possible_ns),
    };
    gw_row_put(out, GW_TABLE_THREAD, items, GW_COUNT(items));
}

static struct gw_thread_totals get_thread(const struct gw_item *items, struct gw_row_record *record)
{
    return (struct gw_thread_totals){ .begin_ns = items[0].i,
                                      .end_ns = items[1].i,
                                      .tid = items[2].i,
                                      .comm = get_comm(&items[3], record),
                                      .cpu_min_ns = items[4].i,
                                      .cpu_estimate_ns = items[5].i,
                                      .cpu_max_ns = items[6].i,
                                      .latency_certain_ns = int_or(&items[7], -1),
                                      .latency_possible_ns = int_or(&items[8], -1),
                                      .after_sleep_certain_ns = int_or(&items[11], -1),
                                      .after_sleep_possible_ns = int_or(&items[12], -1),
                                      .has_exited = items[9].i == EXIT_RECORDED,
                                      .is_presumed_gone = items[9].i == EXIT_PRESUMED,
                                      .parent_tid = (uint32_t)int_or(&items[10], 0) };
}

static void describe_source(struct gw_text *text, const struct gw_source_record *record)
{
    gw_text_printf(text, "%s trace", record->info->domain ? record->info->domain : "a");
    for (size_t i = 0, count = 0; i < record->model_count; i++)
        if (record->models[i].is_used)
            gw_text_printf(text, "%s%s", count++ ? ", " : " with the models ", record->models[i].name);
}

enum { NOTE_BEGIN, NOTE_END, NOTE_TEXT, NOTE_JSON, NOTE_ID, NOTE_RULE, NOTE_STATUS, NOTE_SEVERITY, NOTE_ITEMS };

static void set_span(struct gw_item *items, int64_t begin_ns, int64_t end_ns)
{
    items[NOTE_BEGIN] = int_if(begin_ns <= end_ns, begin_ns);
    items[NOTE_END] = int_if(begin_ns <= end_ns, end_ns);
}

/* A condition has no time in the trace, so the wall clock stands in. */
static void describe_alert(struct gw_item *items, struct gw_text *text, char id[17], const struct gw_alert *alert)
{
    const int64_t now_ns = alert->is_resolved ? gw_wall_clock_ns() : alert->raised_ns;
    if (gw_rule_counts_findings(alert->rule))
        set_span(items, alert->begin_ns, alert->end_ns);
    else
        set_span(items, alert->raised_ns, GW_MAX(alert->raised_ns, now_ns));
    items[NOTE_ID] = id_item(id, alert->id);
    items[NOTE_RULE] = GW_TEXT(gw_rule_name(alert->rule));
    items[NOTE_STATUS] = GW_TEXT(alert->is_resolved ? "resolved" : "firing");
    items[NOTE_SEVERITY] = GW_TEXT(gw_severity_name(alert->severity));
    gw_words_alert(text, alert);
}

static void describe_summary(struct gw_item *items, struct gw_text *text, const struct gw_summary *summary)
{
    set_span(items, summary->begin_ns, summary->end_ns);
    gw_text_printf(text, "%s: %s, %s%s lost, %s, %s%s", gw_verdict_name(gw_summary_verdict(summary)),
                   gw_words_counted(summary->events, "event").text, gw_summary_is_exact(summary) ? "" : "at least ",
                   gw_words_count(summary->events_lost).text, gw_words_counted(summary->gaps, "gap").text,
                   gw_words_counted(summary->incoherences, "incoherence").text,
                   summary->is_complete ? "" : ", incomplete");
}

/* These three keep their JSON, so that they can gain fields freely. */
static void put_note(struct gw_text *out, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    const enum gw_store_table table = type == GW_OUT_ALERT     ? GW_TABLE_ALERT
                                      : type == GW_OUT_SUMMARY ? GW_TABLE_SUMMARY
                                                               : GW_TABLE_SOURCE;
    struct gw_item items[NOTE_ITEMS] = { 0 };
    struct gw_text json = { 0 }, text = { 0 };
    char id[17];
    if (type == GW_OUT_ALERT)
        describe_alert(items, &text, id, record);
    else if (type == GW_OUT_SUMMARY)
        describe_summary(items, &text, record);
    else
        describe_source(&text, record);
    gw_format_json(&json, type, origin, record);
    items[NOTE_TEXT] = GW_TEXT(gw_text_string(&text));
    items[NOTE_JSON] = gw_item_text(json.at, json.len - 1);
    gw_row_put(out, table, items, strlen(tables[table].items));
    free(json.at);
    free(text.at);
}

void gw_row_put_record(struct gw_text *out, enum gw_record_type type, const struct gw_origin *origin,
                       const void *record)
{
    if (type == GW_OUT_GAP)
        put_gap(out, record);
    else if (type == GW_OUT_INCOHERENCE)
        put_incoherence(out, record);
    else if (type == GW_OUT_THREAD)
        put_thread(out, record);
    else if (type == GW_OUT_RECOVERY)
        put_recovery(out, record);
    else
        put_note(out, type, origin, record);
}

void gw_row_get_record(const struct gw_row *row, struct gw_row_record *record)
{
    const struct gw_item *items = row->items;
    struct gw_stored *stored = &record->stored;
    *record = (struct gw_row_record){ .stored = { .type = tables[row->table].type,
                                                  .begin_ns = int_or(&items[0], GW_TIME_MAX),
                                                  .end_ns = int_or(&items[1], GW_TIME_MIN),
                                                  .record = &record->gap } };
    if (row->table == GW_TABLE_GAP) {
        record->gap = get_gap(items);
    } else if (row->table == GW_TABLE_INCOHERENCE) {
        record->incoherence = get_incoherence(items, record);
        stored->end_ns = stored->begin_ns;
    } else if (row->table == GW_TABLE_THREAD) {
        record->thread = get_thread(items, record);
    } else if (row->table == GW_TABLE_RECOVERY) {
        record->recovery = get_recovery(items);
    } else {
        stored->record = NULL;
        stored->text = items[NOTE_TEXT].at;
        stored->json = items[NOTE_JSON].at;
    }
}

void gw_row_put_totals(struct gw_text *out, const struct gw_stored_trace *trace)
{
    const bool has_span = trace->begin_ns <= trace->end_ns;
    const struct gw_item items[] = {
        GW_INT(trace->state),
        GW_INT(trace->is_complete),
        GW_INT(trace->events),
        GW_INT(trace->events_lost),
        GW_INT(trace->packets_lost),
        GW_INT(trace->gaps),
        GW_INT(trace->incoherences),
        GW_INT(trace->unexplained),
        GW_INT(trace->inferred),
        GW_INT(trace->dropped),
        int_if(has_span, trace->begin_ns),
        int_if(has_span, trace->end_ns),
        GW_INT(trace->updated_ns),
        GW_INT(trace->serial),
        GW_INT(trace->events_recovered),
        GW_INT(trace->gaps_recovered),
    };
    gw_row_put(out, GW_TABLE_TOTALS, items, GW_COUNT(items));
}

void gw_row_get_totals(const struct gw_item *items, struct gw_stored_trace *trace)
{
    *trace = (struct gw_stored_trace){ .state = (enum gw_stored_state)items[0].i,
                                       .is_complete = items[1].i,
                                       .events = (uint64_t)items[2].i,
                                       .events_lost = (uint64_t)items[3].i,
                                       .packets_lost = (uint64_t)items[4].i,
                                       .gaps = (uint64_t)items[5].i,
                                       .incoherences = (uint64_t)items[6].i,
                                       .unexplained = (uint64_t)items[7].i,
                                       .inferred = (uint64_t)items[8].i,
                                       .dropped = (uint64_t)items[9].i,
                                       .begin_ns = int_or(&items[10], GW_TIME_MAX),
                                       .end_ns = int_or(&items[11], GW_TIME_MIN),
                                       .updated_ns = items[12].i,
                                       .serial = (uint64_t)items[13].i,
                                       .events_recovered = (uint64_t)items[14].i,
                                       .gaps_recovered = (uint64_t)items[15].i,
                                       .detail_from_ns = GW_TIME_MIN,
                                       .findings_from_ns = GW_TIME_MIN,
                                       .gaps_from_ns = GW_TIME_MIN };
}
