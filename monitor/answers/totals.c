/* What a store has counted for each trace, over all the runs that wrote it. */
#include "monitor/answers/query.h"
#include "monitor/answers/table.h"
#include "monitor/format/json.h"
#include "monitor/format/words.h"

static void print_json(struct gw_query *query, const struct gw_stored_trace *trace)
{
    struct gw_text *out = &query->out.buffer;
    const bool has_events = trace->begin_ns <= trace->end_ns;
    gw_query_open_record(query, "totals", trace->source, trace->trace);
    gw_json_name(out, GW_KEY("state"), gw_stored_state_name(trace->state));
    gw_json_bool(out, GW_KEY("complete"), trace->is_complete);
    gw_json_count(out, GW_KEY("events"), trace->events, true);
    gw_json_count(out, GW_KEY("events_lost"), trace->events_lost, true);
    gw_json_count(out, GW_KEY("packets_lost"), trace->packets_lost, true);
    gw_json_count(out, GW_KEY("gaps"), trace->gaps, true);
    gw_json_count(out, GW_KEY("incoherences"), trace->incoherences, true);
    gw_json_count(out, GW_KEY("inferred"), trace->inferred, true);
    gw_json_count(out, GW_KEY("dropped"), trace->dropped, true);
    gw_json_unless_negative(out, GW_KEY("begin_ns"), has_events ? trace->begin_ns : -1);
    gw_json_unless_negative(out, GW_KEY("end_ns"), has_events ? trace->end_ns : -1);
    gw_query_close_record(query);
}

static void add_row(struct gw_table *table, const struct gw_stored_trace *trace)
{
    const bool has_events = trace->begin_ns <= trace->end_ns;
    gw_table_cell(table, trace->source);
    gw_table_cell(table, trace->trace ? trace->trace : "");
    gw_table_cell(table, has_events ? gw_words_date(trace->begin_ns).text : "");
    gw_table_cell(table, has_events ? gw_words_duration(trace->end_ns - trace->begin_ns).text : "");
    gw_table_cell(table, gw_words_count(trace->events).text);
    gw_table_cell(table, gw_words_count(trace->events_lost).text);
    gw_table_cell(table, trace->packets_lost ? gw_words_count(trace->packets_lost).text : "");
    gw_table_cell(table, gw_words_count(trace->gaps).text);
    gw_table_cell(table, gw_stored_state_name(trace->state));
    gw_table_cell(table, trace->is_complete ? "" : "incomplete");
    gw_table_cell(table, trace->dropped ? gw_words_count(trace->dropped).text : "");
}

int gw_answer_totals(struct gw_query *query, struct gw_error *err)
{
    (void)err;
    struct gw_table table = { { "SOURCE", "TRACE", "FROM", ">LENGTH", ">EVENTS", ">LOST", ">PACKETS LOST", ">GAPS",
                                "STATE", "BUT", ">RECORDS NOT STORED" } };
    for (size_t i = 0; i < query->traces.len; i++) {
        if (query->output->is_json)
            print_json(query, &query->traces.at[i]);
        else
            add_row(&table, &query->traces.at[i]);
    }
    gw_table_close(&table, &query->out.buffer);
    if (!query->traces.len)
        gw_say("the store has no trace yet");
    return 0;
}
