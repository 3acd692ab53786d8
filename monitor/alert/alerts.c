#include "monitor/alert/alerts.h"

#include "core/clock.h"
#include "core/invariant.h"
#include "monitor/format/models.h"
#include "monitor/format/words.h"
#include "monitor/records/patterns.h"

#include <stdio.h>

#define FIRST_UPDATE_MS 1000
#define UPDATE_MS_MAX 60000
#define BACKLOG_WAIT_MS 3000    /* A backlog that takes longer to fetch has its digest updated, like any alert. */
#define UNREAD_WAIT_MS 2000     /* To see whether the session is gone. */
#define RECOVERED_QUIET_MS 3000 /* A loss that has been made good need not stay open for long. */
#define DAEMON_WAIT_MS 10000    /* For one that hangs. */

#define COPY(array, string) snprintf(array, sizeof(array), "%.*s", (int)sizeof(array) - 1, string)

static const enum gw_rule rule_of_kind[GW_INCIDENT_COUNT] = { GW_RULE_EVENTS_LOST,      GW_RULE_EVENTS_LOST,
                                                              GW_RULE_EVENTS_UNREAD,    GW_RULE_LOSS_SUSTAINED,
                                                              GW_RULE_LOSS_UNRECOVERED, GW_RULE_STATE_CORRUPTED,
                                                              GW_RULE_INCOHERENCE };

static const struct gw_rules *rules_of(const struct gw_alerts *alerts)
{
    return alerts->rules ? alerts->rules : gw_rules_default();
}

static bool counts_lost_events(enum gw_rule rule)
{
    return rule == GW_RULE_EVENTS_LOST || rule == GW_RULE_LOSS_SUSTAINED || rule == GW_RULE_LOSS_UNRECOVERED;
}

static void tell(struct gw_alerts *alerts, struct gw_incident *incident)
{
    struct gw_alert *alert = &incident->alert;
    const uint64_t gist = alert->advice.gist;
    if (!alert->updates)
        alert->raised_ns = gw_wall_clock_ns();
    if (alerts->adviser && alerts->adviser->advise && counts_lost_events(alert->rule))
        alerts->adviser->advise(alerts->adviser->ctx, alerts->source, alert, &alert->advice);
    alert->is_count_short = alerts->is_count_short;
    alert->is_advice_shown &= alert->advice.gist == gist;
    gw_emit(alerts->subscribers, GW_OUT_ALERT, alerts->origin, alert);
    alert->is_advice_shown |= alert->advice.words != NULL;
    alert->advice.words = alert->advice.json = NULL;
    incident->has_news = false;
    incident->due_ms =
        alerts->now_ms + GW_MIN((uint64_t)FIRST_UPDATE_MS << 2 * GW_MIN(alert->updates, 8), UPDATE_MS_MAX);
    alert->updates++;
    alert->cases_shown = alert->case_count;
}

/* Whether it has fired, or has reached its rule's threshold and hold time. */
static bool can_fire(const struct gw_alerts *alerts, const struct gw_incident *incident)
{
    const struct gw_alert *alert = &incident->alert;
    const struct gw_rule_settings *rule = &rules_of(alerts)->of[alert->rule];
    if (alert->updates || !rule->is_enabled)
        return alert->updates;
    if (alert->rule == GW_RULE_LOSS_SUSTAINED)
        return alerts->run.is_sustained;
    /* A missing packet holds any number of events. */
    const double count = alert->rule == GW_RULE_EVENTS_UNREAD ? (double)alert->gap_count
                         : !counts_lost_events(alert->rule)   ? (double)alert->incoherences
                         : alert->packets_lost                ? rule->threshold
                                                              : (double)alert->events_lost;
    return count >= rule->threshold && alert->end_ns - alert->begin_ns >= (int64_t)rule->hold_ms * GW_NS_PER_MS;
}

static void resolve(struct gw_alerts *alerts, struct gw_incident *incident)
{
    incident->is_open = false;
    if (!can_fire(alerts, incident))
        return;
    if (!incident->alert.updates)
        tell(alerts, incident);
    incident->alert.is_resolved = true;
    incident->alert.resolved_ns = gw_wall_clock_ns();
    tell(alerts, incident);
}

/* Since the cause of its last alert, or UINT64_MAX. */
static uint64_t pause_of(const struct gw_alerts *alerts, const struct gw_incident *incident)
{
    const struct gw_alert *last = &incident->alert;
    return last->updates && last->rule != GW_RULE_LOSS_SUSTAINED ? alerts->now_ms - incident->last_cause_ms
                                                                 : UINT64_MAX;
}

static void open_incident(const struct gw_alerts *alerts, struct gw_incident *incident, enum gw_incident_kind kind)
{
    gw_relapses_note(&incident->relapses, pause_of(alerts, incident));
    incident->is_open = true;
    incident->due_ms = alerts->now_ms;
    if (kind == GW_INCIDENT_BACKLOG)
        incident->due_ms += BACKLOG_WAIT_MS;
    else if (kind == GW_INCIDENT_UNREAD && alerts->is_live)
        incident->due_ms += UNREAD_WAIT_MS;
    else if (kind == GW_INCIDENT_UNEXPLAINED && alerts->has_daemon)
        incident->due_ms += DAEMON_WAIT_MS;
}

/* Returns the incident, or NULL if its rule is off. */
static struct gw_incident *note_cause(struct gw_alerts *alerts, enum gw_incident_kind kind, uint64_t id,
                                      int64_t begin_ns, int64_t end_ns)
{
    const struct gw_rule_settings *rule = &rules_of(alerts)->of[rule_of_kind[kind]];
    struct gw_incident *incident = &alerts->incidents[kind];
    struct gw_alert *alert = &incident->alert;
    if (!rule->is_enabled)
        return NULL;
    if (!incident->is_open) {
        const bool is_mild =
            alerts->is_recoverable && rule_of_kind[kind] == GW_RULE_EVENTS_LOST && !rule->is_configured;
        open_incident(alerts, incident, kind);
        *alert = (struct gw_alert){ .id = gw_hash(id, rule_of_kind[kind]) | 1,
                                    .rule = rule_of_kind[kind],
                                    .severity = is_mild ? GW_SEVERITY_INFO : rule->severity,
                                    .host = alerts->host,
                                    .is_replayed = kind == GW_INCIDENT_BACKLOG,
                                    .begin_ns = begin_ns,
                                    .end_ns = end_ns };
    }
    alert->begin_ns = GW_MIN(alert->begin_ns, begin_ns);
    alert->end_ns = GW_MAX(alert->end_ns, end_ns);
    incident->has_news = true;
    incident->last_cause_ms = alerts->now_ms;
    return incident;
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

static void add_gaps(struct gw_alerts *alerts, enum gw_incident_kind kind, const struct gw_gap *gaps, size_t count)
{
    struct gw_incident *incident = NULL;
    for (const struct gw_gap *gap = gaps; gap < gaps + count; gap++) {
        if (!(incident = note_cause(alerts, kind, gap->id, gap->begin_ns, gap->end_ns)))
            return;
        struct gw_alert *alert = &incident->alert;
        alert->events_lost = gw_add_saturated(alert->events_lost, gw_known_count(gap->events_lost));
        alert->packets_lost = gw_add_saturated(alert->packets_lost, gw_known_count(gap->packets_lost));
        if (alert->gap_count < GW_ALERT_LIST_MAX)
            alert->gaps[alert->gap_count] = gap->id;
        alert->gap_count++;
        add_cpu(alert, gap->cpu);
    }
    if (incident && !incident->alert.updates && alerts->now_ms >= incident->due_ms && can_fire(alerts, incident))
        tell(alerts, incident);
}

/* Loss is sustained when it has gone on for the hold time, at the threshold's rate and with no long pause. The trace's
 * clock decides, so that gaps which come late or all at once are judged alike. */
static void measure_rate(struct gw_alerts *alerts, const struct gw_gap *gaps, size_t count)
{
    const struct gw_rule_settings *rule = &rules_of(alerts)->of[GW_RULE_LOSS_SUSTAINED];
    const int64_t hold_ns = (int64_t)rule->hold_ms * GW_NS_PER_MS, now_ns = gaps[count - 1].end_ns;
    struct gw_incident *incident = &alerts->incidents[GW_INCIDENT_SUSTAINED];
    struct gw_loss_run *run = &alerts->run;
    if (incident->is_open && !run->is_sustained && now_ns - run->last_ns > GW_MAX(hold_ns / 4, GW_NS_PER_S))
        incident->is_open = false;
    if (!incident->is_open)
        *run = (struct gw_loss_run){ now_ns, now_ns };
    run->last_ns = GW_MAX(run->last_ns, now_ns);
    run->has_uncounted |= gaps->cause == GW_GAP_PACKETS_MISSING;
    for (size_t i = 0; i < count; i++)
        run->events_lost = gw_add_saturated(run->events_lost, gw_known_count(gaps[i].events_lost));

    const int64_t span_ns = run->last_ns - run->first_ns;
    if (span_ns >= hold_ns) {
        const bool is_fast = run->has_uncounted || (double)run->events_lost >= rule->threshold * (double)span_ns / 1e9;
        if (!is_fast && incident->is_open)
            resolve(alerts, incident);
        *run = (struct gw_loss_run){ run->last_ns, run->last_ns, .is_sustained = is_fast };
    }
    add_gaps(alerts, GW_INCIDENT_SUSTAINED, gaps, count);
}

/* A session that overflows as it starts does so before it is attached to, and then goes on: that is one incident. A
 * time in the future is from a clock that cannot be compared with ours. */
static bool is_history(const struct gw_alerts *alerts, const struct gw_gap *gap)
{
    return gap->replayed &&
           (!alerts->news_ns || gap->end_ns < alerts->news_ns || gap->end_ns > gw_wall_clock_ns() + GW_NS_PER_S);
}

void gw_alerts_gaps(struct gw_alerts *alerts, const struct gw_gap *gaps, size_t count)
{
    if (!gw_gap_is_tracers(gaps)) {
        add_gaps(alerts, GW_INCIDENT_UNREAD, gaps, count);
    } else if (is_history(alerts, gaps)) {
        add_gaps(alerts, GW_INCIDENT_BACKLOG, gaps, count);
    } else {
        add_gaps(alerts, GW_INCIDENT_LOSS, gaps, count);
        if (alerts->is_live && !alerts->is_recoverable)
            measure_rate(alerts, gaps, count);
    }
}

static bool lists_gap(const struct gw_incident *incident, uint64_t gap)
{
    for (size_t i = 0; incident->is_open && i < GW_MIN(incident->alert.gap_count, GW_ALERT_LIST_MAX); i++)
        if (incident->alert.gaps[i] == gap)
            return true;
    return false;
}

/* The open incident that a finding belongs to, or NULL: a sleeper can show its damage long after the loss has ended. */
static struct gw_incident *incident_of(struct gw_alerts *alerts, uint64_t gap, int64_t time_ns)
{
    const struct gw_incident *loss = &alerts->incidents[GW_INCIDENT_LOSS];
    const enum gw_incident_kind kind = !gap ? GW_INCIDENT_UNEXPLAINED
                                       : lists_gap(&alerts->incidents[GW_INCIDENT_UNREAD], gap) ? GW_INCIDENT_UNREAD
                                       : loss->is_open && time_ns >= loss->alert.begin_ns       ? GW_INCIDENT_LOSS
                                                                                                : GW_INCIDENT_BACKLOG;
    return alerts->incidents[kind].is_open ? &alerts->incidents[kind] : NULL;
}

static void add_recovery(struct gw_incident *incident, const struct gw_gap *gaps, size_t count,
                         enum gw_recovery_result result, uint64_t events_recovered)
{
    if (!incident->is_open || !gw_recovery_has_worked(result) || gaps->begin_ns < incident->alert.begin_ns)
        return;
    incident->alert.events_recovered += events_recovered;
    incident->alert.gaps_recovered += result == GW_RECOVERY_WHOLE ? count : 0;
    incident->has_news = true;
}

void gw_alerts_recovery(struct gw_alerts *alerts, const struct gw_gap *gaps, size_t count,
                        enum gw_recovery_result result, uint64_t events_recovered)
{
    const enum gw_incident_kind kind = !gw_gap_is_tracers(gaps)   ? GW_INCIDENT_UNREAD
                                       : is_history(alerts, gaps) ? GW_INCIDENT_BACKLOG
                                                                  : GW_INCIDENT_LOSS;
    add_recovery(&alerts->incidents[kind], gaps, count, result, events_recovered);
    if (alerts->is_recoverable && result != GW_RECOVERY_WHOLE && kind != GW_INCIDENT_UNREAD) {
        if (note_cause(alerts, GW_INCIDENT_UNRECOVERED, gaps->id, gaps->begin_ns, gaps->end_ns))
            alerts->incidents[GW_INCIDENT_UNRECOVERED].alert.why_unrecovered = result;
        add_gaps(alerts, GW_INCIDENT_UNRECOVERED, gaps, count);
        if (kind == GW_INCIDENT_LOSS)
            measure_rate(alerts, gaps, count);
    }
}

static bool is_named_program(const struct gw_alerts *alerts, const struct gw_subject *subject)
{
    const struct gw_rules *rules = rules_of(alerts);
    char comm[GW_COMM_BYTES + 1] = "";
    if (subject->comm && rules->programs.len)
        COPY(comm, subject->comm);
    for (size_t i = 0; comm[0] && i < rules->programs.len; i++)
        if (gw_comm_matches(rules->programs.at[i], comm))
            return true;
    return !rules->programs.len;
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
        inferred->subject == found->subject || (inferred->switched_out > 0 && inferred->switched_out == found->tid &&
                                                gw_model_number(found->model) == GW_MODEL_THREAD);
    if (is_its && inferred->gap == found->gap && found->inferred_count < GW_CASE_EVENTS_MAX) {
        COPY(found->inferred[found->inferred_count], inferred->name);
        found->inferred_count++;
    }
}

static void add_case(struct gw_alerts *alerts, struct gw_alert *alert, const struct gw_incoherence *incoherence)
{
    const struct gw_subject *subject = &incoherence->subject;
    /* What a CPU was believed to run is told again by that thread's own case. */
    if (alert->case_count == GW_ALERT_CASES_MAX ||
        (incoherence->gap && gw_model_number(subject->model) == GW_MODEL_CPU))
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

static void add_incoherence(struct gw_alerts *alerts, struct gw_incident *incident,
                            const struct gw_incoherence *incoherence)
{
    struct gw_alert *alert = &incident->alert;
    /* The first damage is news enough not to wait for. The next tick gives its repair time to arrive. */
    if (!alert->incoherences++ && alert->updates)
        incident->due_ms = alerts->now_ms;
    incident->has_news = true;
    add_tid(alert, incoherence->subject.tid);
    add_case(alerts, alert, incoherence);
}

void gw_alerts_incoherence(struct gw_alerts *alerts, const struct gw_incoherence *incoherence)
{
    const int64_t time_ns = incoherence->time_ns;
    struct gw_incident *own = NULL;
    if (!incoherence->gap)
        own = note_cause(alerts, GW_INCIDENT_UNEXPLAINED, (uint64_t)time_ns, time_ns, time_ns);
    else if (is_named_program(alerts, &incoherence->subject))
        own = note_cause(alerts, GW_INCIDENT_CORRUPTED, (uint64_t)time_ns, time_ns, time_ns);
    if (own) {
        add_cpu(&own->alert, incoherence->cpu);
        add_incoherence(alerts, own, incoherence);
    }
    struct gw_incident *of_gap = incoherence->gap ? incident_of(alerts, incoherence->gap, time_ns) : NULL;
    if (of_gap)
        add_incoherence(alerts, of_gap, incoherence);
}

static void add_inferred(struct gw_incident *incident, const struct gw_inferred *inferred)
{
    incident->alert.inferred++;
    incident->has_news = true;
    add_tid(&incident->alert, inferred->subject.tid);
}

static void add_to_cases(struct gw_alert *alert, const struct gw_recent_inferred *recent, int64_t earliest_ns)
{
    for (size_t i = 0; i < alert->case_count; i++)
        if (earliest_ns <= alert->cases[i].time_ns)
            add_to_case(&alert->cases[i], recent);
}

void gw_alerts_inferred(struct gw_alerts *alerts, const struct gw_inferred *inferred)
{
    struct gw_incident *incident = incident_of(alerts, inferred->guess.gap, inferred->guess.latest_ns);
    struct gw_incident *corrupted = &alerts->incidents[GW_INCIDENT_CORRUPTED];
    if (incident)
        add_inferred(incident, inferred);
    if (corrupted->is_open && inferred->guess.gap && is_named_program(alerts, &inferred->subject))
        add_inferred(corrupted, inferred);
    if ((!incident || incident->alert.cases_shown == GW_ALERT_CASES_MAX) &&
        !rules_of(alerts)->of[GW_RULE_STATE_CORRUPTED].is_enabled)
        return;
    struct gw_recent_inferred *recent = &alerts->recent[alerts->recent_count++ % GW_RECENT_INFERRED];
    *recent = (struct gw_recent_inferred){ identify(&inferred->subject), inferred->guess.gap,
                                           strcmp(inferred->name, "sched_switch") == 0 ? inferred->tid : GW_NO_TID,
                                           inferred->name };
    if (incident)
        add_to_cases(&incident->alert, recent, inferred->guess.earliest_ns);
    if (corrupted->is_open)
        add_to_cases(&corrupted->alert, recent, inferred->guess.earliest_ns);
}

void gw_alerts_forget_names(struct gw_alerts *alerts)
{
    alerts->recent_count = 0;
}

void gw_alerts_caught_up(struct gw_alerts *alerts)
{
    struct gw_incident *backlog = &alerts->incidents[GW_INCIDENT_BACKLOG];
    alerts->is_resuming = false;
    if (backlog->is_open && !backlog->alert.updates && can_fire(alerts, backlog))
        tell(alerts, backlog);
}

static void drop_if_untold(struct gw_incident *incident)
{
    incident->is_open &= incident->alert.updates > 0;
}

void gw_alerts_session_gone(struct gw_alerts *alerts)
{
    drop_if_untold(&alerts->incidents[GW_INCIDENT_UNREAD]);
}

bool gw_alerts_await_daemon(const struct gw_alerts *alerts)
{
    const struct gw_incident *incident = &alerts->incidents[GW_INCIDENT_UNEXPLAINED];
    return incident->is_open && !incident->alert.updates && alerts->now_ms < incident->due_ms;
}

void gw_alerts_daemon_answered(struct gw_alerts *alerts)
{
    if (gw_alerts_await_daemon(alerts))
        alerts->incidents[GW_INCIDENT_UNEXPLAINED].due_ms = alerts->now_ms;
}

void gw_alerts_events_hidden(struct gw_alerts *alerts)
{
    drop_if_untold(&alerts->incidents[GW_INCIDENT_UNEXPLAINED]);
}

static uint64_t quiet_ms(const struct gw_incident *incident, struct gw_rule_settings rule)
{
    if (gw_alert_is_wholly_recovered(&incident->alert))
        rule.quiet_ms = GW_MIN(rule.quiet_ms, RECOVERED_QUIET_MS);
    return gw_relapses_quiet_ms(&incident->relapses, &rule);
}

static void visit(struct gw_alerts *alerts, bool is_ending)
{
    for (struct gw_incident *incident = alerts->incidents; incident < alerts->incidents + GW_INCIDENT_COUNT;
         incident++) {
        const struct gw_rule_settings *rule = &rules_of(alerts)->of[incident->alert.rule];
        if (!incident->is_open)
            continue;
        if (alerts->is_blind || alerts->is_resuming)
            incident->last_cause_ms = alerts->now_ms;
        if (is_ending || !rule->is_enabled || alerts->now_ms - incident->last_cause_ms >= quiet_ms(incident, *rule))
            resolve(alerts, incident);
        else if (incident->has_news && alerts->now_ms >= incident->due_ms && can_fire(alerts, incident))
            tell(alerts, incident);
    }
}

void gw_alerts_tick(struct gw_alerts *alerts, uint64_t now_ms)
{
    alerts->is_live = true;
    alerts->now_ms = now_ms;
    visit(alerts, false);
}

void gw_alerts_finish(struct gw_alerts *alerts)
{
    for (size_t i = 0; alerts->is_stopped && i < GW_INCIDENT_COUNT; i++) {
        struct gw_incident *incident = &alerts->incidents[i];
        incident->alert.is_stopped = true;
        if (incident->is_open && can_fire(alerts, incident))
            tell(alerts, incident);
    }
    if (!alerts->is_stopped)
        visit(alerts, true);
}

bool gw_alerts_inherit(struct gw_alerts *alerts, const struct gw_alert *alert)
{
    GW_ASSERT(gw_rule_counts_findings(alert->rule) && !alert->is_resolved);
    enum gw_incident_kind kind = alert->is_replayed ? GW_INCIDENT_BACKLOG : GW_INCIDENT_LOSS;
    while (rule_of_kind[kind] != alert->rule)
        kind++;
    struct gw_incident *incident = &alerts->incidents[kind];
    if (incident->is_open)
        return false;
    open_incident(alerts, incident, kind);
    incident->alert = *alert;
    incident->has_news = true;
    incident->last_cause_ms = alerts->now_ms;
    incident->kept_id = alert->id;
    if (kind == GW_INCIDENT_SUSTAINED && alert->updates)
        alerts->run = (struct gw_loss_run){ alert->end_ns, alert->end_ns, .is_sustained = true };
    else if (kind == GW_INCIDENT_SUSTAINED)
        alerts->run =
            (struct gw_loss_run){ alert->begin_ns, alert->end_ns, alert->events_lost, alert->packets_lost > 0 };
    return true;
}

bool gw_alerts_are_idle(const struct gw_alerts *alerts)
{
    for (size_t i = 0; i < GW_INCIDENT_COUNT; i++)
        if (alerts->incidents[i].is_open || pause_of(alerts, &alerts->incidents[i]) <= GW_RELAPSE_PAUSE_MS_MAX)
            return false;
    return true;
}
