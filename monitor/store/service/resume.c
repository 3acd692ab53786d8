#include "monitor/store/service/resume.h"

#include "monitor/analysis/source.h"
#include "monitor/store/read/reading.h"
#include "transport/position.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* New loss goes untold while old events are read, so of a longer trace only the last periods are. */
#define WHOLE_EVENTS_MAX 20000000
#define NAME_BYTES 32

static const char *name_of(const struct gw_entry *entry, char name[NAME_BYTES])
{
    snprintf(name, NAME_BYTES, "progress/%016" PRIx64, entry->key);
    return name;
}

/* It holds only for the commit that it came with. */
static bool read_progress(struct gw_entry *entry, const struct gw_fact *fact)
{
    struct gw_progress *progress = &entry->replay.progress;
    int64_t *const times_ns[] = { &progress->now_ns, &progress->settled_ns, &progress->cut_ns };
    char *at = NULL;
    if (!fact || strtoull(fact->value.at, &at, 10) != entry->totals.serial)
        return false;
    for (size_t i = 0; i < GW_COUNT(times_ns); i++) {
        const int64_t ns = strtoll(at, &at, 10);
        *times_ns[i] = GW_CLAMP(ns, GW_TIME_MIN, GW_TIME_MAX - 1);
    }
    return true;
}

static bool note_given(void *ctx, const struct gw_stored *stored)
{
    if (stored->type == GW_OUT_INTERVAL)
        gw_replay_note_interval(ctx, stored->record);
    else
        gw_replay_note_thread(ctx, stored->record);
    return true;
}

#define COUNTS(X) X(events) X(events_lost) X(packets_lost) X(gaps) X(incoherences) X(unexplained) X(inferred)

static int load_summaries(struct gw_ledger *ledger, struct gw_store_reader *reader, struct gw_error *err)
{
    if (gw_store_hold(reader, err) < 0)
        return -1;
    struct gw_item row[GW_ROW_ITEMS_MAX];
#define X(count) ", CASE WHEN json_valid(json) THEN json_extract(json, '$." #count "') END"
    static const char sql[] = "SELECT key" COUNTS(X) " FROM summaries JOIN traces ON id = trace_id"
                                                     " WHERE state = 0 AND sender IS NULL";
#undef X
    sqlite3_stmt *query = gw_db_query(&reader->db, sql, GW_NO_ITEMS);
    while (gw_db_next(&reader->db, query, row)) {
        struct gw_entry *session = gw_ledger_find(ledger, (uint64_t)row[0].i);
        const struct gw_item *item = row;
        if (!session)
            continue;
#define X(count) session->summarised.count = (++item)->type == GW_ITEM_INT ? (uint64_t)item->i : 0;
        COUNTS(X)
#undef X
    }
    return gw_reading_end(reader, err);
}

void gw_resume_take_untold(struct gw_entry *session, struct gw_stored_trace *untold)
{
    *untold = session->sum;
#define X(count)                                                                \
    session->sum.count = GW_MIN(session->sum.count, session->summarised.count); \
    untold->count -= session->sum.count;
    COUNTS(X)
#undef X
}

void gw_resume_tell(const struct gw_stored_trace *untold, struct gw_summary *summary)
{
#define X(count) summary->count = gw_add_saturated(summary->count, untold->count);
    COUNTS(X)
#undef X
    /* The totals do not say how many such gaps there were. */
    summary->uncounted_gaps += untold->gaps && (untold->packets_lost || !untold->is_complete);
    if (untold->events) {
        summary->begin_ns = GW_MIN(summary->begin_ns, untold->begin_ns);
        summary->end_ns = GW_MAX(summary->end_ns, untold->end_ns);
    }
}

int gw_resume_load(struct gw_ledger *ledger, struct gw_store_reader *reader, struct gw_error *err)
{
    char name[NAME_BYTES];
    for (size_t i = 0; i < ledger->entries.len; i++) {
        struct gw_entry *entry = ledger->entries.at[i];
        const struct gw_fact *fact = gw_facts_find(&ledger->facts, name_of(entry, name));
        entry->has_saved_progress = fact;
        entry->has_progress = entry->replay.is_whole = entry->is_left_over && read_progress(entry, fact);
        const struct gw_filter filter = { .records = 1U << GW_OUT_INTERVAL | 1U << GW_OUT_THREAD,
                                          .from_ns = GW_MAX(entry->replay.progress.settled_ns - 1, GW_TIME_MIN),
                                          .to_ns = GW_TIME_MAX,
                                          .source = entry->totals.source,
                                          .trace = entry->totals.trace };
        if (entry->has_progress && !ledger->keeps_all &&
            gw_store_read(reader, &filter, note_given, &entry->replay, err) < 0)
            return -1;
    }
    return load_summaries(ledger, reader, err);
}

static void replay(struct gw_entry *entry, struct gw_follower *follower)
{
    const struct gw_stored_trace *totals = &entry->totals;
    const int64_t chosen_ns = follower->source->analysis->settings->tracker.period_ns;
    const int64_t period_ns = chosen_ns ? chosen_ns : GW_PERIOD_NS_DEFAULT;
    struct gw_progress *progress = &entry->replay.progress;
    int64_t from_ns = totals->events ? totals->begin_ns : GW_TIME_MIN;
    if (totals->events > WHOLE_EVENTS_MAX && progress->settled_ns - from_ns > period_ns) {
        from_ns = progress->settled_ns - period_ns;
        progress->cut_ns = progress->settled_ns;
        entry->replay.is_whole = false;
    }
    /* The first run may have started midway, after events that are given this time. */
    if (totals->events && progress->settled_ns == GW_TIME_MIN)
        progress->settled_ns = totals->begin_ns;
    gw_position_replay(follower->trace, from_ns);
    gw_tracker_cut(follower->tracker, GW_MAX(progress->cut_ns, GW_MAX(from_ns - 1, GW_TIME_MIN)));
    follower->replay = &entry->replay;
}

int gw_resume_trace(struct gw_entry *entry, struct gw_follower *follower, struct gw_error *err)
{
    if (gw_position_resume(follower->trace, entry->position.at, entry->position.len, err) < 0)
        return -1;
    if (entry->has_progress)
        replay(entry, follower);
    int64_t *resumed_ns = &follower->source->resumed_ns;
    if (entry->totals.events && (!*resumed_ns || entry->totals.end_ns < *resumed_ns))
        *resumed_ns = entry->totals.end_ns;
    return 0;
}

void gw_resume_update(struct gw_entry *entry)
{
    const struct gw_progress now = gw_tracker_progress(entry->follower->tracker);
    struct gw_progress *progress = &entry->replay.progress;
    if (!entry->has_progress)
        *progress = now;
    entry->has_progress = true;
    progress->now_ns = GW_MAX(progress->now_ns, now.now_ns);
    if (now.settled_ns >= progress->settled_ns) {
        progress->settled_ns = now.settled_ns;
        progress->cut_ns = GW_MAX(progress->cut_ns, now.cut_ns);
    }
}

void gw_resume_save(struct gw_entry *entry, struct gw_facts *facts)
{
    const struct gw_progress *progress = &entry->replay.progress;
    const bool had_saved = entry->has_saved_progress;
    char name[NAME_BYTES], value[96];
    entry->has_progress &= entry->totals.state == GW_STORED_LIVE && entry->identity;
    entry->has_saved_progress = entry->has_progress;
    snprintf(value, sizeof value, "%" PRIu64 " %" PRId64 " %" PRId64 " %" PRId64, entry->totals.serial,
             progress->now_ns, progress->settled_ns, progress->cut_ns);
    if (entry->has_progress || had_saved)
        gw_facts_set(facts, name_of(entry, name), entry->has_progress ? value : NULL, strlen(value));
}
