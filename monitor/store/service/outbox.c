#include "monitor/store/service/outbox.h"

#include "core/clock.h"
#include "monitor/store/chunk/rows.h"
#include "monitor/store/service/resume.h"
#include "transport/position.h"

#include <stdlib.h>

#define WAIT_BYTES (16 << 20) /* Of memory that waits for the writer, in an import. */
#define SEGMENT_GROWTH                                                                             \
    4 /* Where lanes are many, a segment may take so many times its records' usual size in memory. \
       */

void gw_outbox_fini(struct gw_outbox *outbox)
{
    gw_store_job_free(outbox->job);
    free(outbox->rows.at);
    gw_facts_fini(&outbox->facts);
    free(outbox->news.at);
}

static struct gw_text *rows_of(struct gw_outbox *outbox, const struct gw_entry *entry)
{
    if (outbox->origin != entry)
        gw_row_put_origin(&outbox->rows, entry->key, &entry->totals);
    outbox->origin = entry;
    return &outbox->rows;
}

static void end_part(struct gw_outbox *outbox, struct gw_encoder *segment)
{
    outbox->job = outbox->job ? outbox->job : GW_NEW(struct gw_store_job);
    *GW_PUSH(outbox->job->parts) = (struct gw_store_job_part){ outbox->rows, segment };
    outbox->job->bytes +=
        outbox->rows.cap + (segment ? gw_encoder_bytes(segment) + segment->dictionary.arena.bytes : 0);
    outbox->rows = (struct gw_text){ 0 };
}

static void seal(struct gw_outbox *outbox, struct gw_entry *entry)
{
    if (!entry->segment)
        return;
    gw_encoder_flush(entry->segment);
    rows_of(outbox, entry);
    end_part(outbox, entry->segment);
    entry->segment = NULL;
}

static void update_totals(const struct gw_outbox *outbox, struct gw_entry *entry)
{
    const struct gw_follower *follower = entry->follower;
    const struct gw_analysis *analysis = follower->source->analysis;
    const struct gw_trace_stats *stats = gw_follower_stats(follower);
    struct gw_stored_trace *totals = &entry->totals;
    totals->events = entry->events_before + stats->events;
    totals->is_complete &= follower->source->tally.summary.is_complete;
    /* A window has a time even if it has no event. */
    if (stats->events ||
        (stats->first_ns < analysis->settings->from_ns && stats->last_ns >= analysis->settings->to_ns)) {
        totals->begin_ns = GW_MIN(totals->begin_ns, GW_MAX(stats->first_ns, analysis->settings->from_ns));
        totals->end_ns = GW_MAX(totals->end_ns, GW_MIN(stats->last_ns, analysis->settings->to_ns));
    }
    /* An import is sent at any moment, and so has a position only at its end. */
    if (outbox->is_resumable && totals->state != GW_STORED_IMPORTING) {
        free(entry->position.at);
        entry->position.at = gw_position_save(follower->trace, &entry->position.len);
        gw_resume_update(entry);
    }
}

static void put_news(struct gw_outbox *outbox, struct gw_entry *entry)
{
    if (entry->follower)
        update_totals(outbox, entry);
    struct gw_text *rows = rows_of(outbox, entry);
    if (entry->unstored.id)
        gw_row_put_record(rows, GW_OUT_GAP, NULL, &entry->unstored);
    entry->unstored.id = 0;
    entry->totals.serial++;
    entry->totals.updated_ns = gw_wall_clock_ns();
    gw_row_put_totals(rows, &entry->totals);
    if (entry->totals.trace)
        gw_row_put(rows, GW_TABLE_POSITION,
                   GW_ITEMS(GW_INT(entry->identity),
                            entry->position.len ? GW_BLOB(entry->position.at, entry->position.len) : GW_NULL));
    gw_resume_save(entry, &outbox->facts);
    gw_unobserved_save(&entry->unobserved, entry->key, &outbox->facts);
    entry->has_news = false;
    /* A small segment costs more than it holds, so an import keeps filling its own. */
    if (!outbox->can_wait)
        seal(outbox, entry);
}

static void put_facts(struct gw_outbox *outbox)
{
    for (size_t i = 0; i < outbox->facts.all.len; i++) {
        const struct gw_fact *fact = &outbox->facts.all.at[i];
        gw_row_put(&outbox->rows, GW_TABLE_FACT, GW_ITEMS(GW_TEXT(fact->name), GW_TEXT(fact->value.at)));
    }
    gw_facts_fini(&outbox->facts);
}

void gw_outbox_send(struct gw_outbox *outbox)
{
    if (outbox->can_wait)
        outbox->has_given_up = outbox->has_given_up || !gw_store_writer_wait(outbox->writer, WAIT_BYTES, GW_NEVER);
    const size_t queued = outbox->can_wait ? 0 : gw_store_writer_queued(outbox->writer);
    const bool had_room = outbox->keeps != GW_KEEP_NOTHING;
    outbox->keeps = outbox->has_given_up || queued > outbox->queue_bytes / 4 * 5 ? GW_KEEP_NOTHING
                    : queued > outbox->queue_bytes                               ? GW_KEEP_ROWS
                                                                                 : GW_KEEP_ALL;
    if (!had_room && outbox->keeps == GW_KEEP_NOTHING)
        return;
    for (size_t i = 0; i < outbox->news.len; i++)
        if (outbox->news.at[i]->has_news)
            put_news(outbox, outbox->news.at[i]);
    put_facts(outbox);
    if (outbox->rows.len)
        end_part(outbox, NULL);
    if (outbox->job)
        gw_store_writer_add(outbox->writer, outbox->job);
    outbox->news.len = 0;
    outbox->job = NULL;
    outbox->origin = NULL;
    outbox->is_urgent = false;
}

bool gw_outbox_is_large(const struct gw_outbox *outbox)
{
    return outbox->job || outbox->rows.len >= outbox->segment_bytes / 4;
}

static void count_dropped(struct gw_outbox *outbox, struct gw_entry *entry, size_t count)
{
    outbox->dropped += count;
    entry->totals.dropped += count;
}

/* One gap stands in for those that were dropped, so that their time is never taken to be free of loss. */
static void note_unstored(struct gw_entry *entry, const struct gw_gap *gap)
{
    struct gw_gap *all = &entry->unstored;
    if (!all->id)
        *all = (struct gw_gap){ gw_hash(gap->id, 0) | 1, .cause = GW_GAP_DETACHED, .cpu = GW_NONE,
                                .begin_ns = GW_TIME_MAX, .end_ns = GW_TIME_MIN };
    all->begin_ns = all->outer_begin_ns = GW_MIN(all->begin_ns, gap->outer_begin_ns);
    all->end_ns = all->outer_end_ns = GW_MAX(all->end_ns, gap->outer_end_ns);
    all->events_lost = gw_add_saturated(all->events_lost, gw_known_count(gap->events_lost));
    all->packets_lost = gw_add_saturated(all->packets_lost, gw_known_count(gap->packets_lost));
}

void gw_outbox_record(struct gw_outbox *outbox, struct gw_entry *entry, enum gw_record_type type,
                      const struct gw_origin *origin, const void *record)
{
    const bool is_frequent =
        type == GW_OUT_GAP || type == GW_OUT_RECOVERY || type == GW_OUT_INCOHERENCE || type == GW_OUT_THREAD;
    gw_outbox_touch(outbox, entry);
    outbox->is_urgent |= type == GW_OUT_SOURCE || type == GW_OUT_ALERT || type == GW_OUT_SUMMARY;
    /* The rare ones still have a little room, for the alert that tells of all this. */
    if (outbox->keeps == GW_KEEP_NOTHING && (is_frequent || gw_outbox_is_large(outbox))) {
        count_dropped(outbox, entry, 1);
        if (type == GW_OUT_GAP)
            note_unstored(entry, record);
        return;
    }
    gw_row_put_record(rows_of(outbox, entry), type, origin, record);
    if (outbox->can_wait && gw_outbox_is_large(outbox))
        gw_outbox_send(outbox);
}

GW_INLINE bool has_room(const struct gw_outbox *outbox, const struct gw_encoder *segment)
{
    return segment && segment->record_bytes + segment->dictionary.bytes < outbox->segment_bytes &&
           gw_encoder_bytes(segment) < SEGMENT_GROWTH * outbox->segment_bytes;
}

/* Returns whether there is a segment to add to. */
GW_APART bool renew_segment(struct gw_outbox *outbox, struct gw_entry *entry, size_t records)
{
    const bool was_full = entry->segment != NULL;
    const size_t log_bytes = was_full ? entry->segment->log.len : 0,
                 piece_count = was_full ? entry->segment->places.len : 0;
    seal(outbox, entry);
    if (was_full && outbox->can_wait)
        gw_outbox_send(outbox);
    gw_outbox_touch(outbox, entry);
    if (entry->is_withheld)
        return false;
    if (outbox->keeps != GW_KEEP_ALL) {
        count_dropped(outbox, entry, records);
        return false;
    }
    entry->segment = gw_encoder_new();
    /* It will be much like the last, and to grow by doubling would copy it and leave the heap full of holes. */
    GW_RESERVE(entry->segment->log, log_bytes + log_bytes / 8);
    GW_RESERVE(entry->segment->places, piece_count + piece_count / 8);
    return true;
}

void gw_outbox_interval(struct gw_outbox *outbox, struct gw_entry *entry, enum gw_run_kind kind,
                        const struct gw_interval *interval)
{
    if (has_room(outbox, entry->segment) || renew_segment(outbox, entry, kind == GW_RUN_INTERVALS))
        gw_encoder_interval(entry->segment, kind, interval);
}

void gw_outbox_batch(struct gw_outbox *outbox, struct gw_entry *entry, const struct gw_interval_batch *batch)
{
    if (has_room(outbox, entry->segment) || renew_segment(outbox, entry, batch->len))
        gw_encoder_batch(entry->segment, batch);
}

void gw_outbox_inferred(struct gw_outbox *outbox, struct gw_entry *entry, const struct gw_inferred *inferred)
{
    if (has_room(outbox, entry->segment) || renew_segment(outbox, entry, 1))
        gw_encoder_inferred(entry->segment, inferred);
}

void gw_outbox_close(struct gw_outbox *outbox, struct gw_entry *entry)
{
    update_totals(outbox, entry);
    seal(outbox, entry);
    gw_outbox_touch(outbox, entry);
    entry->follower = NULL;
    entry->replay.is_whole = false;
    gw_ends_fini(&entry->replay.marks);
    outbox->is_urgent = true;
}

void gw_outbox_forget(struct gw_outbox *outbox, struct gw_entry *entry)
{
    gw_row_put(rows_of(outbox, entry), GW_TABLE_FORGET, GW_NO_ITEMS);
    outbox->origin = NULL;
    entry->has_news = false;
    entry->identity = 0;
    gw_resume_save(entry, &outbox->facts);
}
