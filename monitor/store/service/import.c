#include "monitor/store/service/import.h"

#include "monitor/analysis/source.h"
#include "monitor/format/words.h"

#include <inttypes.h>
#include <stdlib.h>

#define FACT_REACH "reach"
#define FACT_STREAMS "streams"

void gw_import_note_packet(struct gw_entry *entry, const struct gw_stream_status *stream, int64_t begin_ns,
                           int64_t end_ns)
{
    while (entry->imported.len <= stream->index)
        *GW_PUSH(entry->imported) = (struct gw_imported_stream){ .packets = GW_NO_SPAN };
    struct gw_imported_stream *imported = &entry->imported.at[stream->index];
    if (!gw_span_is_set(imported->packets))
        imported->name = gw_hash_text(stream->cpu, stream->channel);
    gw_span_widen(&imported->packets, (struct gw_span){ begin_ns, end_ns });
}

/* A stretch with no events lies within any other. */
static bool covers(const struct gw_stored_trace *outer, const struct gw_stored_trace *inner)
{
    return inner->begin_ns > inner->end_ns || (outer->begin_ns <= inner->begin_ns && outer->end_ns >= inner->end_ns);
}

static bool overlap(struct gw_span a, struct gw_span b)
{
    return a.begin_ns < b.end_ns && b.begin_ns < a.end_ns;
}

static struct gw_span read_span(char **at)
{
    const int64_t begin_ns = strtoll(*at, at, 10);
    return (struct gw_span){ begin_ns, strtoll(*at, at, 10) };
}

static bool share_packets(char *streams, const struct gw_entry *fresh)
{
    struct gw_map index_of_name = { 0 };
    for (uint32_t i = 0; i < fresh->imported.len; i++)
        if (gw_span_is_set(fresh->imported.at[i].packets))
            gw_map_put(&index_of_name, fresh->imported.at[i].name, i);
    bool is_shared = false;
    for (const char *before = NULL; !is_shared && *streams && streams != before;) {
        before = streams;
        const uint32_t index = gw_map_get(&index_of_name, strtoull(streams, &streams, 10));
        const struct gw_span packets = read_span(&streams);
        is_shared = index != GW_NONE && overlap(packets, fresh->imported.at[index].packets);
    }
    gw_map_fini(&index_of_name);
    return is_shared;
}

static char *find_fact(const struct gw_ledger *ledger, const struct gw_entry *entry, const char *what)
{
    const struct gw_fact *fact = gw_facts_find(&ledger->facts, gw_fact_name(entry->key, what).text);
    return fact ? fact->value.at : NULL;
}

static bool share_records(const struct gw_ledger *ledger, const struct gw_entry *old, const struct gw_entry *fresh,
                          struct gw_span reach)
{
    char *window = find_fact(ledger, old, FACT_REACH), *streams = find_fact(ledger, old, FACT_STREAMS);
    if (streams && share_packets(streams, fresh))
        return true;
    if (streams && !window && !gw_span_is_set(reach))
        return false;
    struct gw_span stored = window ? read_span(&window) : GW_NO_SPAN;
    gw_span_widen(&stored, (struct gw_span){ old->totals.begin_ns, old->totals.end_ns });
    gw_span_widen(&reach, (struct gw_span){ fresh->totals.begin_ns, fresh->totals.end_ns });
    return overlap(stored, reach);
}

static bool is_other_part(const struct gw_entry *old, const struct gw_entry *fresh)
{
    return old->identity == fresh->identity && old->totals.session != fresh->totals.session;
}

void gw_import_drop_cut_off(struct gw_ledger *ledger, struct gw_outbox *outbox, uint64_t identity)
{
    for (size_t i = 0; i < ledger->cut_off.len; i++)
        if (ledger->cut_off.at[i]->identity == identity)
            gw_outbox_forget(outbox, ledger->cut_off.at[i]);
}

void gw_import_drop_windows(struct gw_ledger *ledger, struct gw_outbox *outbox, const struct gw_entry *watched)
{
    for (size_t i = 0; watched->has_namesake && watched->totals.is_complete && i < ledger->entries.len; i++) {
        struct gw_entry *old = ledger->entries.at[i];
        if (is_other_part(old, watched) && find_fact(ledger, old, GW_FACT_WINDOW) &&
            covers(&watched->totals, &old->totals))
            gw_outbox_forget(outbox, old);
    }
}

static enum gw_import_result judge(const struct gw_ledger *ledger, const struct gw_entry *fresh, struct gw_span reach)
{
    const struct gw_stored_trace *totals = &fresh->totals;
    const struct gw_stored_trace *rival = NULL;
    for (size_t i = 0; i < ledger->entries.len; i++) {
        const struct gw_entry *old = ledger->entries.at[i];
        if (!is_other_part(old, fresh) || covers(totals, &old->totals))
            continue;
        if (covers(&old->totals, totals)) {
            gw_say("%s: the store already has more of the trace %s, and keeps that", totals->source, totals->trace);
            return GW_IMPORT_KNOWN;
        }
        rival = share_records(ledger, old, fresh, reach) ? &old->totals : rival;
    }
    if (!rival)
        return GW_IMPORT_KEPT;
    gw_say(
        "%s: this part of the trace %s was not stored, because it shares records with the stored part from %s to %s, "
        "and they would count twice. Store a part that covers both, or use another store",
        totals->source, totals->trace, gw_words_date(rival->begin_ns).text,
        gw_words_moment(rival->end_ns, rival->begin_ns).text);
    return GW_IMPORT_REFUSED;
}

/* Empties the value. An empty one is no fact. */
static void keep_fact(struct gw_ledger *ledger, struct gw_outbox *outbox, struct gw_fact_name name,
                      struct gw_text *value)
{
    if (!value->len)
        return;
    gw_facts_set(&ledger->facts, name.text, value->at, value->len);
    gw_facts_set(&outbox->facts, name.text, value->at, value->len);
    value->len = 0;
}

static void put_window(struct gw_text *value, const struct gw_follower *follower)
{
    const struct gw_analysis_settings *settings = follower->source->analysis->settings;
    const struct gw_trace_stats *stats = gw_follower_stats(follower);
    const bool cuts_start = settings->from_ns > stats->first_ns, cuts_end = settings->to_ns <= stats->last_ns;
    if (cuts_start || cuts_end)
        gw_text_printf(value, "%" PRId64 " %" PRId64 " %" PRIu64, cuts_start ? settings->from_ns : GW_TIME_MIN,
                       cuts_end ? settings->to_ns : GW_TIME_MAX, follower->source->tally.summary.nearby_gaps);
}

enum gw_import_result gw_import_settle(struct gw_ledger *ledger, struct gw_outbox *outbox, struct gw_entry *fresh,
                                       const struct gw_follower *follower)
{
    const struct gw_span reach = follower->reach;
    const enum gw_import_result result = fresh->has_namesake ? judge(ledger, fresh, reach) : GW_IMPORT_KEPT;
    if (result != GW_IMPORT_KEPT) {
        gw_outbox_forget(outbox, fresh);
        return result;
    }
    for (size_t i = 0; fresh->has_namesake && i < ledger->entries.len; i++)
        if (is_other_part(ledger->entries.at[i], fresh) && covers(&fresh->totals, &ledger->entries.at[i]->totals))
            gw_outbox_forget(outbox, ledger->entries.at[i]);
    struct gw_text value = { 0 };
    put_window(&value, follower);
    keep_fact(ledger, outbox, gw_fact_name(fresh->key, GW_FACT_WINDOW), &value);
    if (gw_span_is_set(reach))
        gw_text_printf(&value, "%" PRId64 " %" PRId64, reach.begin_ns, reach.end_ns);
    keep_fact(ledger, outbox, gw_fact_name(fresh->key, FACT_REACH), &value);
    for (size_t i = 0; i < fresh->imported.len; i++) {
        const struct gw_imported_stream *stream = &fresh->imported.at[i];
        if (gw_span_is_set(stream->packets))
            gw_text_printf(&value, " %" PRIu64 " %" PRId64 " %" PRId64, stream->name, stream->packets.begin_ns,
                           stream->packets.end_ns);
    }
    keep_fact(ledger, outbox, gw_fact_name(fresh->key, FACT_STREAMS), &value);
    free(value.at);
    return result;
}
