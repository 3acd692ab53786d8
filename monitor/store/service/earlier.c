#include "monitor/store/service/earlier.h"

#include "monitor/analysis/source.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* The others, in a trace that goes on, are judged anew by the run that reads on. */
#define LASTING (1U << GW_DOUBT_LOSS_UNCOUNTED | 1U << GW_DOUBT_TIME_BACKWARDS | 1U << GW_DOUBT_COUNTER_NARROW)

void gw_earlier_load(struct gw_ledger *ledger)
{
    for (size_t i = 0; i < ledger->entries.len; i++) {
        struct gw_entry *entry = ledger->entries.at[i];
        const struct gw_fact *fact = gw_facts_find(&ledger->facts, gw_fact_name(entry->key, GW_FACT_DOUBTS).text);
        if (fact)
            entry->doubts = gw_fact_doubts(fact->value.at);
        fact = gw_facts_find(&ledger->facts, gw_fact_name(entry->key, GW_FACT_UNOBSERVED).text);
        if (fact)
            gw_unobserved_parse(&entry->unobserved, fact->value.at);
    }
}

static void keep(struct gw_outbox *outbox, struct gw_entry *session, const struct gw_doubts *doubts)
{
    struct gw_doubts *known = &session->doubts;
    if (!(doubts->found & ~known->found) && doubts->backwards_events <= known->backwards_events)
        return;
    gw_doubts_merge(known, doubts);
    char value[128];
    snprintf(value, sizeof value, "%" PRIu32 " %" PRIu32 " %" PRIu32 " %" PRId64 " %" PRId64 " %" PRIu64, known->found,
             known->unobserved_cpu, known->full_cpu, known->full_ns, known->backwards_ns, known->backwards_events);
    gw_outbox_touch(outbox, session);
    gw_facts_set(&outbox->facts, gw_fact_name(session->key, GW_FACT_DOUBTS).text, value, strlen(value));
}

void gw_earlier_keep_source(struct gw_outbox *outbox, struct gw_entry *session, const struct gw_source *source)
{
    struct gw_doubts doubts = { .found = source->tally.summary.doubts.found & 1U << GW_DOUBT_PROCESSES_UNREAD };
    if (!source->tally.summary.is_complete)
        gw_doubts_note(&doubts, GW_DOUBT_INPUT_UNREAD);
    for (size_t i = 0; i < source->followers.len; i++) {
        struct gw_doubts of_trace = gw_follower_stats(source->followers.at[i])->doubts;
        of_trace.found &= LASTING;
        gw_doubts_add(&doubts, &of_trace);
    }
    keep(outbox, session, &doubts);
}

void gw_earlier_keep_trace(struct gw_outbox *outbox, struct gw_entry *session, const struct gw_follower *follower)
{
    struct gw_doubts doubts = gw_tracker_doubts(follower->tracker);
    gw_doubts_add(&doubts, &gw_follower_stats(follower)->doubts);
    if (!gw_trace_has_ended(follower->trace))
        doubts.found &= LASTING;
    keep(outbox, session, &doubts);
}

void gw_earlier_tell(struct gw_source *source, const struct gw_stored_trace *sum, const struct gw_doubts *doubts)
{
    if (!sum->events && !sum->gaps && !doubts->found)
        return;
    source->tally.earlier = (struct gw_summary){
        .events = sum->events,
        .events_lost = sum->events_lost,
        .packets_lost = sum->packets_lost,
        .gaps = sum->gaps,
        .events_recovered = sum->events_recovered,
        .recoveries[GW_RECOVERY_WHOLE] = sum->gaps_recovered,
        .incoherences = sum->incoherences,
        .inferred = sum->inferred,
        .unexplained = sum->unexplained,
        /* The totals do not say how many such gaps there were. */
        .uncounted_gaps = sum->gaps && (sum->packets_lost || !sum->is_complete),
        .begin_ns = sum->begin_ns,
        .end_ns = sum->end_ns,
        .is_complete = !gw_doubts_have(doubts, GW_DOUBT_INPUT_UNREAD),
        .is_from_counters = source->tally.summary.is_from_counters,
        .doubts = *doubts,
    };
    source->tally.summary.earlier = &source->tally.earlier;
}
