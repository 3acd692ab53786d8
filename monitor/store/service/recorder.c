#include "monitor/store/service/recorder.h"

#include "monitor/store/db/file.h"
#include "monitor/store/service/earlier.h"
#include "monitor/store/service/import.h"
#include "monitor/store/service/resume.h"
#include "monitor/store/sketch.h"
#include "transport/handover/handover.h"
#include "transport/status.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static struct gw_recording *recording_of(struct gw_recorder *recorder, const struct gw_origin *origin)
{
    struct gw_recording *found = NULL;
    for (size_t i = 0; i < recorder->recordings.len; i++) {
        struct gw_recording *recording = &recorder->recordings.at[i];
        if (&recording->source->origin == origin)
            return recording;
        found = strcmp(recording->source->name, origin->source) == 0 ? recording : found;
    }
    return found;
}

/* The session 0 takes what is said about a name while it has no session: a host, a relay, or one that has ended. */
static struct gw_entry *session_entry(struct gw_recorder *recorder, const char *source, int64_t session)
{
    const uint64_t identity = gw_session_identity(source, session);
    struct gw_entry *entry = gw_ledger_find(&recorder->ledger, identity);
    return entry ? entry : gw_ledger_add(&recorder->ledger, identity, source, NULL, session);
}

static enum gw_stored_state open_state(const struct gw_recorder *recorder)
{
    return recorder->is_import ? GW_STORED_IMPORTING : GW_STORED_LIVE;
}

static void join_session(struct gw_recorder *recorder, struct gw_recording *recording, int64_t session)
{
    const struct gw_ledger *ledger = &recorder->ledger;
    struct gw_entry *entry = recording->session = session_entry(recorder, recording->source->name, session);
    const bool was_left_over = entry->is_left_over;
    entry->is_left_over = false;
    entry->totals.state = open_state(recorder);
    gw_outbox_touch(&recorder->outbox, entry);
    entry->is_resumed = entry->users || entry->totals.serial;
    if (entry->users++)
        return;
    entry->sum = (struct gw_stored_trace){ .is_complete = true, .begin_ns = GW_TIME_MAX, .end_ns = GW_TIME_MIN };
    for (size_t i = 0; entry->is_resumed && i < ledger->entries.len; i++)
        if (ledger->entries.at[i]->totals.session == session)
            gw_totals_add(&entry->sum, &ledger->entries.at[i]->totals);
    recording->doubts = entry->doubts;
    if (!entry->sum.is_complete && !entry->sum.gaps)
        gw_doubts_note(&recording->doubts, GW_DOUBT_INPUT_UNREAD);
    if (was_left_over && !recorder->is_import)
        gw_resume_take_untold(entry, &recording->untold);
}

void gw_recorder_adopt(struct gw_recorder *recorder, struct gw_source *source, int64_t session)
{
    join_session(recorder, recording_of(recorder, &source->origin), session);
}

uint64_t gw_recorder_raise_counter(struct gw_recorder *recorder, const struct gw_source *source, uint64_t counter,
                                   uint64_t value)
{
    struct gw_entry *session = recording_of(recorder, &source->origin)->session;
    char text[32];
    snprintf(text, sizeof text, "counter/%016" PRIx64, counter);
    const struct gw_fact_name name = gw_fact_name(session->key, text);
    const struct gw_fact *fact = gw_facts_find(&recorder->ledger.facts, name.text);
    const uint64_t kept = fact ? strtoull(fact->value.at, NULL, 10) : 0;
    snprintf(text, sizeof text, "%" PRIu64, GW_MAX(kept, value));
    gw_facts_set(&recorder->ledger.facts, name.text, text, strlen(text));
    gw_facts_set(&recorder->outbox.facts, name.text, text, strlen(text));
    gw_outbox_touch(&recorder->outbox, session);
    return kept;
}

static void on_source_open(void *ctx, struct gw_source *source)
{
    struct gw_recorder *recorder = ctx;
    *GW_PUSH(recorder->recordings) = (struct gw_recording){ source };
}

static void on_source_close(void *ctx, struct gw_source *source)
{
    struct gw_recorder *recorder = ctx;
    const struct gw_recording *recording = recording_of(recorder, &source->origin);
    gw_resume_tell(&recording->untold, &source->tally.summary);
    if (!recording->session)
        return;
    gw_earlier_keep_source(&recorder->outbox, recording->session, source);
    gw_earlier_tell(source, &recording->session->sum, &recording->doubts);
}

int64_t gw_session_number(const char *source, const char *created)
{
    return (int64_t)(gw_trace_identity(source, created) >> 1 | 1);
}

/* A live session is known again by when it was created, even if all its traces are new. */
static int64_t name_session(const struct gw_recorder *recorder, const struct gw_follower *follower)
{
    const char *created = follower->info->created;
    if (recorder->is_import || !created)
        return (int64_t)gw_store_random_id();
    return gw_session_number(follower->source->name, created);
}

/* Returns the entry that the trace goes on from, or NULL. */
static struct gw_entry *resume(struct gw_recorder *recorder, struct gw_follower *follower, uint64_t identity)
{
    struct gw_entry *entry = recorder->is_import ? NULL : gw_ledger_find(&recorder->ledger, identity);
    struct gw_error err = { 0 };
    if (!entry || entry->users || !entry->position.len)
        return NULL;
    if (gw_resume_trace(entry, follower, &err) == 0)
        return entry;
    gw_say("%s: storing the trace %s anew: %s", follower->source->name, follower->info->id, err.text);
    return NULL;
}

/* Of the fact that a trace has been read, and that its row has passed to its heir. The value is the session. */
static struct gw_fact_name handed_over(uint64_t identity)
{
    struct gw_fact_name name;
    snprintf(name.text, sizeof name.text, "handed-over/%016" PRIx64, identity);
    return name;
}

static void note_handed_over(struct gw_recorder *recorder, const struct gw_follower *follower, uint64_t identity)
{
    const struct gw_entry *session = recording_of(recorder, &follower->source->origin)->session;
    char text[32];
    snprintf(text, sizeof text, "%" PRId64, session ? session->totals.session : 0);
    gw_facts_set(&recorder->outbox.facts, handed_over(identity).text, text, strlen(text));
}

/* The run may be stopped before it opens the heir, so the old trace has to say which session this is. */
static bool pass_over(struct gw_recorder *recorder, struct gw_follower *follower, uint64_t identity)
{
    const struct gw_fact *fact = gw_facts_find(&recorder->ledger.facts, handed_over(identity).text);
    if (!fact || recorder->is_import)
        return false;
    struct gw_recording *recording = recording_of(recorder, &follower->source->origin);
    const int64_t session = strtoll(fact->value.at, NULL, 10);
    if (session && !recording->session &&
        gw_ledger_find(&recorder->ledger, gw_session_identity(follower->source->name, session)))
        join_session(recorder, recording, session);
    gw_trace_pass_over(follower->trace);
    return true;
}

static void set_unchecked(struct gw_recorder *recorder, const struct gw_entry *entry, bool is_unchecked)
{
    if (recorder->opts->analysis->is_unchecked)
        gw_facts_set(&recorder->outbox.facts, gw_fact_name(entry->key, GW_FACT_UNCHECKED).text,
                     is_unchecked ? "1" : NULL, is_unchecked);
}

static bool must_withhold(const struct gw_follower *follower)
{
    return follower->source->analysis->is_unchecked && gw_tracker_has_overclaimed(follower->tracker);
}

static void on_trace_open(void *ctx, struct gw_follower *follower)
{
    struct gw_recorder *recorder = ctx;
    const struct gw_trace_info *info = follower->info;
    const char *source = follower->source->name;
    const uint64_t identity = gw_trace_identity(source, info->uuid ? info->uuid : info->id);
    struct gw_recording *recording = recording_of(recorder, &follower->source->origin);
    gw_import_drop_cut_off(&recorder->ledger, &recorder->outbox, identity);
    if (pass_over(recorder, follower, identity))
        return;
    struct gw_entry *entry = resume(recorder, follower, identity);
    if (entry)
        entry->users++;
    if (!recording->session)
        join_session(recorder, recording, entry ? entry->totals.session : name_session(recorder, follower));
    if (!entry) {
        entry = gw_ledger_add(&recorder->ledger, identity, source, info->id, recording->session->totals.session);
        entry->users++;
    } else if (entry->totals.session != recording->session->totals.session) {
        gw_totals_add(&recording->session->sum, &entry->totals);
        const struct gw_entry *other =
            gw_ledger_find(&recorder->ledger, gw_session_identity(source, entry->totals.session));
        if (other)
            gw_doubts_merge(&recording->doubts, &other->doubts);
    }
    set_unchecked(recorder, entry, true);
    entry->follower = follower;
    entry->events_before = entry->totals.events;
    entry->is_left_over = false;
    entry->totals.state = open_state(recorder);
    gw_outbox_touch(&recorder->outbox, entry);
    gw_map_put(&recorder->index_of_origin, (uintptr_t)&follower->origin, (uint32_t)recorder->open.len);
    *GW_PUSH(recorder->open) = entry;
}

static struct gw_entry *entry_of(struct gw_recorder *recorder, const struct gw_origin *origin)
{
    if (GW_LIKELY(origin == recorder->last_origin))
        return recorder->last_entry;
    const uint32_t index = gw_map_get(&recorder->index_of_origin, (uintptr_t)origin);
    if (index == GW_NONE)
        return NULL;
    recorder->last_origin = origin;
    return recorder->last_entry = recorder->open.at[index];
}

static void on_handover(void *ctx, struct gw_follower *follower)
{
    struct gw_recorder *recorder = ctx;
    struct gw_entry *entry = entry_of(recorder, &follower->origin);
    const char *uuid = gw_trace_decoder(follower->trace)->metadata.schema.info.uuid;
    if (recorder->is_import || !uuid)
        return;
    note_handed_over(recorder, follower, entry->identity);
    gw_ledger_reidentify(&recorder->ledger, entry, gw_trace_identity(follower->source->name, uuid));
    gw_outbox_touch(&recorder->outbox, entry);
}

/* Once its original has handed over, a later run would take it for a trace of its own. */
static void on_outlived(void *ctx, struct gw_follower *follower)
{
    struct gw_recorder *recorder = ctx;
    const char *uuid = gw_trace_decoder(follower->trace)->metadata.schema.info.uuid;
    if (!recorder->is_import && uuid)
        note_handed_over(recorder, follower, gw_trace_identity(follower->source->name, uuid));
}

static void on_trace_close(void *ctx, struct gw_follower *follower)
{
    struct gw_recorder *recorder = ctx;
    const uint32_t index = gw_map_get(&recorder->index_of_origin, (uintptr_t)&follower->origin);
    if (index == GW_NONE)
        return;
    struct gw_entry *entry = recorder->open.at[index];
    const struct gw_entry *moved = recorder->open.at[index] = recorder->open.at[--recorder->open.len];
    gw_map_put(&recorder->index_of_origin, (uintptr_t)&moved->follower->origin, index);
    gw_map_remove(&recorder->index_of_origin, (uintptr_t)&follower->origin);
    recorder->last_origin = NULL;

    const bool has_ended = gw_trace_has_ended(follower->trace);
    /* It stays an unfinished import, which the next one replaces. */
    entry->is_withheld = must_withhold(follower);
    set_unchecked(recorder, entry, entry->is_withheld);
    if (!entry->is_withheld && (has_ended || recorder->is_import))
        entry->totals.state = GW_STORED_ENDED;
    const struct gw_trace_stats *stats = gw_follower_stats(follower);
    entry->totals.is_complete &= has_ended || !recorder->is_import || stats->last_ns > stats->read_until_ns;
    entry->users--;
    gw_outbox_close(&recorder->outbox, entry);
    struct gw_recording *recording = recording_of(recorder, &follower->source->origin);
    gw_earlier_keep_trace(&recorder->outbox, recording->session, follower);
    if (!recorder->is_import)
        gw_import_drop_windows(&recorder->ledger, &recorder->outbox, entry);
    const enum gw_import_result result = recorder->is_import && !entry->is_withheld
                                             ? gw_import_settle(&recorder->ledger, &recorder->outbox, entry, follower)
                                             : GW_IMPORT_KEPT;
    recording->traces_kept += result == GW_IMPORT_KEPT;
    recording->traces_known += result != GW_IMPORT_KEPT;
    recorder->has_refused |= result == GW_IMPORT_REFUSED;
}

static void on_packet_done(void *ctx, struct gw_follower *follower, const struct gw_stream_status *stream,
                           const struct gw_packet_info *packet, uint64_t events)
{
    struct gw_recorder *recorder = ctx;
    const struct gw_analysis *analysis = follower->source->analysis;
    const struct gw_trace_stats *stats = gw_follower_stats(follower);
    /* The trace's last event so far is the packet's. */
    const struct gw_interval rate = {
        { GW_SKETCH_EVENTS, GW_NO_TID, NULL, gw_datum_text("channel", stream->channel, SIZE_MAX), stream->cpu },
        "traced",
        gw_datum_int("events", (int64_t)events),
        GW_MIN(GW_MAX(packet->begin_ns, stats->first_ns), stats->last_ns),
        stats->last_ns,
    };
    if (events && stats->events && rate.begin_ns < analysis->settings->to_ns &&
        rate.end_ns >= analysis->settings->from_ns) {
        struct gw_entry *entry = entry_of(recorder, &follower->origin);
        entry->is_withheld = must_withhold(follower);
        gw_outbox_interval(&recorder->outbox, entry, GW_RUN_RATES, &rate);
        if (recorder->is_import)
            gw_import_note_packet(entry, stream, rate.begin_ns, rate.end_ns);
    }
    if (gw_outbox_is_large(&recorder->outbox))
        gw_recorder_send(recorder);
}

static void on_unobserved(void *ctx, struct gw_follower *follower, const struct gw_unobserved *stretch)
{
    struct gw_recorder *recorder = ctx;
    struct gw_entry *entry = entry_of(recorder, &follower->origin);
    if (!entry)
        return;
    gw_unobserved_add(&entry->unobserved, stretch);
    gw_outbox_touch(&recorder->outbox, entry);
}

static void count_gap(struct gw_stored_trace *totals, const struct gw_gap *gap)
{
    if (gap->cause == GW_GAP_CLEARED)
        return;
    totals->gaps++;
    totals->events_lost = gw_add_saturated(totals->events_lost, gw_known_count(gap->events_lost));
    totals->packets_lost = gw_add_saturated(totals->packets_lost, gw_known_count(gap->packets_lost));
    totals->is_complete &= gw_gap_is_tracers(gap) || gap->cause == GW_GAP_SKIPPED;
}

/* The counts of a resumed session's summary cover all its runs. */
static void add_up(struct gw_entry *session, struct gw_summary *summary)
{
    struct gw_stored_trace *sum = &session->sum;
    gw_totals_add(sum, &(struct gw_stored_trace){ .is_complete = summary->is_complete,
                                                  summary->events,
                                                  summary->events_lost,
                                                  summary->packets_lost,
                                                  summary->gaps,
                                                  summary->incoherences,
                                                  summary->unexplained,
                                                  summary->inferred,
                                                  .begin_ns = summary->begin_ns,
                                                  summary->end_ns,
                                                  .events_recovered = summary->events_recovered,
                                                  summary->recoveries[GW_RECOVERY_WHOLE] });
    session->totals.is_complete &= summary->is_complete;
    if (!session->is_resumed)
        return;
    const struct gw_summary whole = gw_summary_whole(summary);
    summary->events = sum->events;
    summary->events_lost = sum->events_lost;
    summary->packets_lost = sum->packets_lost;
    summary->gaps = sum->gaps;
    summary->events_recovered = sum->events_recovered;
    summary->recoveries[GW_RECOVERY_WHOLE] = sum->gaps_recovered;
    summary->incoherences = sum->incoherences;
    summary->unexplained = sum->unexplained;
    summary->inferred = sum->inferred;
    summary->begin_ns = sum->begin_ns;
    summary->end_ns = sum->end_ns;
    summary->is_complete = sum->is_complete;
    summary->uncounted_gaps = whole.uncounted_gaps;
    summary->doubts = whole.doubts;
    summary->earlier = NULL;
}

/* Whether a watch was stopped before any trace showed which session this is. The next run would store it again. */
static bool is_cut_short(const struct gw_recording *recording, const struct gw_summary *summary)
{
    const struct gw_live_status *live = recording->source->live;
    return !recording->session && live && live->state < GW_LIVE_ENDED && !summary->gaps && summary->is_complete;
}

/* Then the stored summary, with its advice, is better than this run's. */
static bool adds_nothing(const struct gw_recording *recording, const struct gw_summary *summary)
{
    return recording->session->is_resumed && recording->session->sum.events && !summary->events && !summary->gaps &&
           !summary->incoherences && !summary->inferred && summary->is_complete &&
           !(gw_summary_whole(summary).doubts.found & ~recording->doubts.found);
}

static void store_summary(struct gw_recorder *recorder, struct gw_recording *recording, struct gw_summary summary)
{
    const struct gw_source *source = recording->source;
    if (!recording->session)
        join_session(recorder, recording, (int64_t)gw_store_random_id());
    struct gw_entry *session = recording->session;
    const bool has_news = !adds_nothing(recording, &summary);
    summary.threads_affected = source->tally.threads_ever_affected;
    add_up(session, &summary);
    if (has_news)
        gw_outbox_record(&recorder->outbox, session, GW_OUT_SUMMARY, &source->origin, &summary);
    if (!--session->users && (!source->live || source->live->state >= GW_LIVE_ENDED))
        session->totals.state = GW_STORED_ENDED;
    gw_outbox_touch(&recorder->outbox, session);
    if (recording->traces_known && !recording->traces_kept)
        gw_outbox_forget(&recorder->outbox, session);
}

__attribute__((noinline)) static void take_finding(struct gw_recorder *recorder, enum gw_record_type type,
                                                   const struct gw_origin *origin, const void *record)
{
    struct gw_entry *entry = entry_of(recorder, origin);
    struct gw_recording *recording = entry && type != GW_OUT_GAP ? NULL : recording_of(recorder, origin);
    struct gw_entry *session = recording ? recording->session : NULL;
    if (type == GW_OUT_SUMMARY && recording && &recording->source->origin == origin) {
        if (!is_cut_short(recording, record))
            store_summary(recorder, recording, *(const struct gw_summary *)record);
        *recording = recorder->recordings.at[--recorder->recordings.len];
        return;
    }
    entry = entry ? entry : session ? session : session_entry(recorder, origin->source, 0);
    if (type == GW_OUT_GAP) {
        count_gap(&entry->totals, record);
        if (session)
            session->sum.is_complete &= entry->totals.is_complete;
    } else if (type == GW_OUT_RECOVERY) {
        const struct gw_recovery *recovery = record;
        entry->totals.events_recovered = gw_add_saturated(entry->totals.events_recovered, recovery->events_recovered);
        entry->totals.gaps_recovered += recovery->result == GW_RECOVERY_WHOLE;
    } else if (type == GW_OUT_INCOHERENCE) {
        entry->totals.incoherences++;
        entry->totals.unexplained += !((const struct gw_incoherence *)record)->gap;
    }
    gw_outbox_record(&recorder->outbox, entry, type, origin, record);
}

GW_APART void take_record(struct gw_recorder *recorder, enum gw_record_type type, const struct gw_origin *origin,
                          const void *record)
{
    if (origin->is_collected)
        return;
    if (type != GW_OUT_INTERVAL && type != GW_OUT_INFERRED) {
        take_finding(recorder, type, origin, record);
        return;
    }
    struct gw_entry *entry = entry_of(recorder, origin);
    if (type == GW_OUT_INTERVAL) {
        gw_outbox_interval(&recorder->outbox, entry, GW_RUN_INTERVALS, record);
    } else {
        gw_outbox_inferred(&recorder->outbox, entry, record);
        entry->totals.inferred++;
    }
}

static void on_record(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct gw_recorder *recorder = ctx;
    if (GW_LIKELY(type == GW_OUT_INTERVAL && origin == recorder->last_origin))
        gw_outbox_interval(&recorder->outbox, recorder->last_entry, GW_RUN_INTERVALS, record);
    else
        take_record(recorder, type, origin, record);
}

static void on_batch(void *ctx, const struct gw_origin *origin, const struct gw_interval_batch *batch)
{
    struct gw_recorder *recorder = ctx;
    gw_outbox_batch(&recorder->outbox, entry_of(recorder, origin), batch);
}

void gw_recorder_send(struct gw_recorder *recorder)
{
    for (size_t i = 0; i < recorder->open.len; i++) {
        struct gw_entry *entry = recorder->open.at[i];
        if (entry->totals.events != entry->events_before + gw_follower_stats(entry->follower)->events)
            gw_outbox_touch(&recorder->outbox, entry);
    }
    for (size_t i = 0; i < recorder->recordings.len; i++) {
        const struct gw_recording *recording = &recorder->recordings.at[i];
        if (recording->session)
            gw_earlier_keep_source(&recorder->outbox, recording->session, recording->source);
    }
    /* After a kill, what the log has and the store lacks is mended, but not the other way round. */
    if (!recorder->is_import)
        gw_subscribers_flush(recorder->opts->analysis->subscribers);
    recorder->opts->before_commit(recorder->opts->ctx);
    gw_outbox_send(&recorder->outbox);
}

void gw_recorder_attach(struct gw_recorder *recorder)
{
    *GW_PUSH(recorder->opts->analysis->observers) = (struct gw_observer){ recorder,
                                                                          on_source_open,
                                                                          on_source_close,
                                                                          .on_trace_open = on_trace_open,
                                                                          .on_trace_close = on_trace_close,
                                                                          .on_handover = on_handover,
                                                                          .on_outlived = on_outlived,
                                                                          .on_packet_done = on_packet_done,
                                                                          .on_unobserved = on_unobserved };
    gw_subscribe(recorder->opts->analysis->subscribers,
                 &(struct gw_subscriber){ GW_ALL_RECORDS, recorder, on_record, .on_batch = on_batch,
                                          .can_withhold = recorder->is_import });
}

void gw_recorder_detach(struct gw_recorder *recorder)
{
    gw_unsubscribe(recorder->opts->analysis->subscribers, recorder);
    gw_outbox_fini(&recorder->outbox);
    gw_ledger_fini(&recorder->ledger);
    gw_map_fini(&recorder->index_of_origin);
    free(recorder->recordings.at);
    free(recorder->open.at);
}
