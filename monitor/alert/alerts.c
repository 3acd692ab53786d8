#include "monitor/alert/alerts.h"

#include "monitor/output/words.h"

#include <stdio.h>
#include <time.h>

#define FIRST_UPDATE_MS 1000
#define UPDATE_MS_MAX 60000
#define BACKLOG_WAIT_MS 3000 /* A backlog that takes longer to fetch has its digest updated, like any alert. */
#define QUIET_MS 30000

#define COPY(array, string) snprintf(array, sizeof(array), "%.*s", (int)sizeof(array) - 1, string)

static void send(struct gw_alerts *alerts, struct gw_incident *incident)
{
    struct gw_alert *alert = &incident->alert;
    gw_output_record(alerts->output, GW_OUT_ALERT, alerts->origin, alert);
    incident->has_news = false;
    incident->due_ms = alerts->now_ms + GW_MIN((uint64_t)FIRST_UPDATE_MS << GW_MIN(alert->updates, 16), UPDATE_MS_MAX);
    alert->updates++;
    alert->cases_shown = alert->case_count;
}

static void note_cause(struct gw_alerts *alerts, struct gw_incident *incident, enum gw_rule rule, uint64_t id,
                       int64_t begin_ns, int64_t end_ns)
{
    struct gw_alert *alert = &incident->alert;
    if (!incident->is_open) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        *incident = (struct gw_incident){ .is_open = true, .due_ms = alerts->now_ms + BACKLOG_WAIT_MS };
        *alert = (struct gw_alert){ .id = gw_hash(id, rule) | 1,
                                    .rule = rule,
                                    .severity = GW_SEVERITY_WARNING,
                                    .is_replayed = incident == &alerts->backlog,
                                    .raised_ns = now.tv_sec * GW_NS_PER_S + now.tv_nsec,
                                    .begin_ns = begin_ns,
                                    .end_ns = end_ns };
    }
    alert->begin_ns = GW_MIN(alert->begin_ns, begin_ns);
    alert->end_ns = GW_MAX(alert->end_ns, end_ns);
    incident->has_news = true;
    incident->last_cause_ms = alerts->now_ms;
}

static void add_cpu(struct gw_alert *alert, uint32_t cpu)
{
    size_t at = 0;
    while (at < alert->cpu_count && alert->cpus[at] < cpu)
        at++;
    if (cpu == GW_NONE || alert->cpu_count == GW_ALERT_LIST_MAX || (at < alert->cpu_count && alert->cpus[at] == cpu))
        return;
    memmove(alert->cpus + at + 1, alert->cpus + at, (alert->cpu_count++ - at) * sizeof *alert->cpus);
    alert->cpus[at] = cpu;
}

static void add_tid(struct gw_alert *alert, int64_t tid)
{
    if (tid <= 0 || alert->tid_count == GW_ALERT_LIST_MAX)
        return;
    for (size_t i = 0; i < alert->tid_count; i++)
        if (alert->tids[i] == tid)
            return;
    alert->tids[alert->tid_count++] = tid;
}

void gw_alerts_gaps(struct gw_alerts *alerts, const struct gw_gap *gaps, size_t count)
{
    struct gw_incident *incident = gaps->replayed ? &alerts->backlog : &alerts->loss;
    struct gw_alert *alert = &incident->alert;
    for (const struct gw_gap *gap = gaps; gap < gaps + count; gap++) {
        note_cause(alerts, incident, GW_RULE_EVENTS_LOST, gap->id, gap->begin_ns, gap->end_ns);
        if (gap->events_lost != GW_COUNT_UNKNOWN)
            alert->events_lost = gw_add_saturated(alert->events_lost, gap->events_lost);
        if (gap->packets_lost != GW_COUNT_UNKNOWN)
            alert->packets_lost = gw_add_saturated(alert->packets_lost, gap->packets_lost);
        if (alert->gap_count < GW_ALERT_LIST_MAX)
            alert->gaps[alert->gap_count] = gap->id;
        alert->gap_count++;
        add_cpu(alert, gap->cpu);
    }
    if (!alert->updates && !alert->is_replayed)
        send(alerts, incident);
}

/* The open incident that a finding belongs to, or NULL: a sleeper can show its damage long after the loss has ended. */
static struct gw_incident *incident_of(struct gw_alerts *alerts, uint64_t gap, int64_t time_ns)
{
    struct gw_incident *incident = &alerts->unexplained;
    if (gap)
        incident = alerts->loss.is_open && time_ns >= alerts->loss.alert.begin_ns ? &alerts->loss : &alerts->backlog;
    return incident->is_open ? incident : NULL;
}

static uint64_t identify(const struct gw_subject *subject)
{
    const struct gw_datum *key = &subject->key;
    const uint64_t model = gw_hash_bytes(subject->model, strlen(subject->model));
    if (key->kind == GW_FIELD_OTHER)
        return gw_hash(model, (uint64_t)subject->tid);
    return gw_hash(model,
                   key->kind == GW_FIELD_TEXT ? gw_hash_bytes(key->value.text, (size_t)key->value.len) : key->value.u);
}

static void add_to_case(struct gw_case *found, const struct gw_recent_inferred *inferred)
{
    const bool is_its =
        inferred->subject == found->subject ||
        (inferred->switched_out > 0 && inferred->switched_out == found->tid && strcmp(found->model, "thread") == 0);
    if (is_its && inferred->gap == found->gap && found->inferred_count < GW_CASE_EVENTS_MAX) {
        COPY(found->inferred[found->inferred_count], inferred->name);
        found->inferred_count++;
    }
}

static void add_case(struct gw_alerts *alerts, struct gw_alert *alert, const struct gw_incoherence *incoherence)
{
    const struct gw_subject *subject = &incoherence->subject;
    /* What a CPU was believed to run is told again by that thread's own case. */
    if (alert->case_count == GW_ALERT_CASES_MAX || (incoherence->gap && strcmp(subject->model, "cpu") == 0))
        return;
    const uint64_t identity = identify(subject);
    for (size_t i = 0; i < alert->case_count; i++)
        if (alert->cases[i].subject == identity)
            return;
    struct gw_case *found = &alert->cases[alert->case_count++];
    *found = (struct gw_case){
        .subject = identity, .gap = incoherence->gap, .tid = subject->tid, .time_ns = incoherence->time_ns
    };
    COPY(found->model, subject->model);
    COPY(found->comm, subject->comm ? subject->comm : "");
    COPY(found->key, gw_words_datum(&subject->key).text);
    COPY(found->believed, gw_words_state(incoherence->state, &incoherence->detail).text);
    COPY(found->seen, incoherence->event);
    for (uint64_t i = alerts->recent_count - GW_MIN(alerts->recent_count, GW_RECENT_INFERRED); i < alerts->recent_count;
         i++)
        add_to_case(found, &alerts->recent[i % GW_RECENT_INFERRED]);
}

void gw_alerts_incoherence(struct gw_alerts *alerts, const struct gw_incoherence *incoherence)
{
    const int64_t time_ns = incoherence->time_ns;
    if (!incoherence->gap) {
        note_cause(alerts, &alerts->unexplained, GW_RULE_INCOHERENCE, (uint64_t)time_ns, time_ns, time_ns);
        add_cpu(&alerts->unexplained.alert, incoherence->cpu);
    }
    struct gw_incident *incident = incident_of(alerts, incoherence->gap, time_ns);
    if (!incident)
        return;
    struct gw_alert *alert = &incident->alert;
    /* The first damage is news enough not to wait for. The next tick gives its repair time to arrive. */
    if (!alert->incoherences++ && (alert->updates || !alert->is_replayed))
        incident->due_ms = alerts->now_ms;
    incident->has_news = true;
    add_tid(alert, incoherence->subject.tid);
    add_case(alerts, alert, incoherence);
}

void gw_alerts_inferred(struct gw_alerts *alerts, const struct gw_inferred *inferred)
{
    struct gw_incident *incident = incident_of(alerts, inferred->guess.gap, inferred->guess.latest_ns);
    if (!incident)
        return;
    struct gw_alert *alert = &incident->alert;
    alert->inferred++;
    incident->has_news = true;
    add_tid(alert, inferred->subject.tid);
    if (alert->cases_shown == GW_ALERT_CASES_MAX)
        return;
    struct gw_recent_inferred *recent = &alerts->recent[alerts->recent_count++ % GW_RECENT_INFERRED];
    *recent = (struct gw_recent_inferred){ identify(&inferred->subject), inferred->guess.gap,
                                           strcmp(inferred->name, "sched_switch") == 0 ? inferred->tid : GW_NO_TID,
                                           inferred->name };
    for (size_t i = 0; i < alert->case_count; i++)
        if (inferred->guess.earliest_ns <= alert->cases[i].time_ns)
            add_to_case(&alert->cases[i], recent);
}

void gw_alerts_forget_names(struct gw_alerts *alerts)
{
    alerts->recent_count = 0;
}

void gw_alerts_caught_up(struct gw_alerts *alerts)
{
    if (alerts->backlog.is_open && !alerts->backlog.alert.updates)
        send(alerts, &alerts->backlog);
}

static void resolve(struct gw_alerts *alerts, struct gw_incident *incident)
{
    if (!incident->alert.updates)
        send(alerts, incident);
    incident->alert.is_resolved = true;
    incident->is_open = false;
    send(alerts, incident);
}

static void visit(struct gw_alerts *alerts, bool is_ending)
{
    struct gw_incident *const incidents[] = { &alerts->backlog, &alerts->loss, &alerts->unexplained };
    for (size_t i = 0; i < GW_COUNT(incidents); i++) {
        struct gw_incident *incident = incidents[i];
        if (incident->is_open && (is_ending || alerts->now_ms - incident->last_cause_ms >= QUIET_MS))
            resolve(alerts, incident);
        else if (incident->is_open && incident->has_news && alerts->now_ms >= incident->due_ms)
            send(alerts, incident);
    }
}

void gw_alerts_tick(struct gw_alerts *alerts, uint64_t now_ms)
{
    alerts->now_ms = now_ms;
    visit(alerts, false);
}

void gw_alerts_finish(struct gw_alerts *alerts)
{
    visit(alerts, true);
}
