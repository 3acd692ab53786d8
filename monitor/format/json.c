#include "monitor/format/json.h"

#include "monitor/format/format.h"
#include "monitor/format/words.h"

#include <math.h>
#include <stdlib.h>

static void put_confidence(struct gw_text *out, float confidence)
{
    const int thousandths = gw_confidence_thousandths(confidence);
    const char digits[] = { '0', '.', (char)('0' + thousandths / 100), (char)('0' + thousandths / 10 % 10),
                            (char)('0' + thousandths % 10) };
    gw_text_put(out, GW_KEY("confidence"));
    gw_text_add(out, digits, sizeof digits);
}

static void put_time(struct gw_text *out, const char *key, int64_t time_ns, bool is_known)
{
    if (is_known)
        gw_json_int(out, key, time_ns);
    else
        gw_json_raw(out, key, NULL);
}

static void put_value(struct gw_text *out, enum gw_field_kind kind, const struct gw_value *value)
{
    if (kind == GW_FIELD_UNSIGNED)
        gw_text_unsigned(out, value->u);
    else if (kind == GW_FIELD_SIGNED)
        gw_text_signed(out, value->i);
    else if (kind == GW_FIELD_TEXT)
        gw_text_json_string(out, value->text, (size_t)value->len);
    else if (kind == GW_FIELD_REAL && isfinite(value->real))
        gw_text_printf(out, "%.17g", value->real);
    else
        gw_text_put(out, "null");
}

static void put_datum(struct gw_text *out, const char *separator, const struct gw_datum *datum)
{
    if (!datum->name)
        return;
    gw_json_name(out, separator, datum->name);
    gw_text_put(out, ":");
    put_value(out, datum->kind, &datum->value);
}

GW_INLINE void put_subject(struct gw_text *out, const struct gw_subject *subject)
{
    gw_json_name(out, GW_KEY("model"), subject->model);
    if (subject->key.kind != GW_FIELD_OTHER)
        put_datum(out, ",", &subject->key);
    gw_json_unless_negative(out, GW_KEY("tid"), subject->tid);
    gw_json_string(out, GW_KEY("comm"), subject->comm, GW_COMM_BYTES);
}

static void put_source(struct gw_text *out, const struct gw_source_record *record)
{
    const struct gw_trace_info *info = record->info;
    gw_json_int(out, GW_KEY("format"), GW_RECORD_FORMAT);
    gw_json_name(out, GW_KEY("uuid"), info->uuid);
    gw_json_name(out, GW_KEY("domain"), info->domain);
    gw_json_name(out, GW_KEY("kernel_release"), info->kernel_release);
    gw_json_name(out, GW_KEY("tracer"), info->tracer_name);
    if (info->tracer_major < 0 || info->tracer_minor < 0)
        gw_json_name(out, GW_KEY("tracer_version"), NULL);
    else if (info->tracer_patch < 0)
        gw_text_printf(out, GW_KEY("tracer_version") "\"%d.%d\"", info->tracer_major, info->tracer_minor);
    else
        gw_text_printf(out, GW_KEY("tracer_version") "\"%d.%d.%d\"", info->tracer_major, info->tracer_minor,
                       info->tracer_patch);

    for (int withdrawn_only = 0; withdrawn_only < 2; withdrawn_only++) {
        gw_text_put(out, withdrawn_only ? "]" GW_KEY("partial") "[" : GW_KEY("models") "[");
        for (size_t i = 0, count = 0; i < record->model_count; i++)
            if (record->models[i].is_used && (!withdrawn_only || record->models[i].is_withdrawn))
                gw_json_name(out, count++ ? "," : "", record->models[i].name);
    }
    gw_text_put(out, "]" GW_KEY("unchecked") "{");
    for (size_t i = 0, count = 0; i < record->model_count; i++) {
        const struct gw_model_status *model = &record->models[i];
        if (model->fault || model->unchecked) {
            gw_json_name(out, count++ ? "," : "", model->name);
            gw_json_name(out, ":", model->fault ? model->fault : model->unchecked);
        }
    }
    gw_text_put(out, "}");
}

static void put_gap(struct gw_text *out, const struct gw_gap *gap)
{
    gw_json_id(out, GW_KEY("id"), gap->id);
    gw_json_name(out, GW_KEY("channel"), gap->channel);
    gw_json_cpu(out, gap->cpu);
    gw_json_int(out, GW_KEY("begin_ns"), gap->begin_ns);
    gw_json_int(out, GW_KEY("end_ns"), gap->end_ns);
    gw_json_int(out, GW_KEY("outer_begin_ns"), gap->outer_begin_ns);
    gw_json_int(out, GW_KEY("outer_end_ns"), gap->outer_end_ns);
    gw_json_count(out, GW_KEY("events_lost"), gap->events_lost, gap->events_lost != GW_COUNT_UNKNOWN);
    gw_json_count(out, GW_KEY("packets_lost"), gap->packets_lost, gap->packets_lost != GW_COUNT_UNKNOWN);
    gw_json_name(out, GW_KEY("cause"), gw_cause_name(gap->cause));
    gw_json_id(out, GW_KEY("rise"), gap->rise);
}

static void put_recovery(struct gw_text *out, const struct gw_recovery *recovery)
{
    gw_json_id(out, GW_KEY("gap"), recovery->gap);
    gw_json_cpu(out, recovery->cpu);
    gw_json_int(out, GW_KEY("begin_ns"), recovery->begin_ns);
    gw_json_int(out, GW_KEY("end_ns"), recovery->end_ns);
    gw_json_name(out, GW_KEY("result"), gw_recovery_result_name(recovery->result));
    gw_json_count(out, GW_KEY("events_recovered"), recovery->events_recovered, true);
}

static void put_incoherence(struct gw_text *out, const struct gw_incoherence *incoherence)
{
    gw_json_id(out, GW_KEY("id"), gw_incoherence_id(incoherence));
    gw_json_int(out, GW_KEY("time_ns"), incoherence->time_ns);
    gw_json_cpu(out, incoherence->cpu);
    put_subject(out, &incoherence->subject);
    gw_json_name(out, GW_KEY("state"), incoherence->state);
    put_datum(out, ",", &incoherence->detail);
    gw_json_name(out, GW_KEY("event"), incoherence->event);
    gw_json_id(out, GW_KEY("gap"), incoherence->gap);
    gw_text_put(out, incoherence->links.are_known ? GW_KEY("inferred") "[" : GW_KEY("inferred") "null");
    for (size_t i = 0; i < incoherence->links.count; i++)
        gw_json_id(out, i ? "," : "", incoherence->links.ids[i]);
    gw_text_put(out, incoherence->links.are_known ? "]" : "");
}

static void put_candidates(struct gw_text *out, const struct gw_inferred *inferred)
{
    static const char *const tests[] = { "in", "not in", "<", "<=", ">", ">=", "&" };
    size_t count = 0;
    for (size_t i = 0; i < inferred->field_count; i++) {
        const struct gw_guard *guard = inferred->fields[i].candidates;
        if (!guard)
            continue;
        gw_json_name(out, count++ ? "," : GW_KEY("candidates") "{", inferred->fields[i].name);
        gw_json_name(out, ":{\"test\":", tests[guard->test]);
        for (size_t k = 0; k < guard->value_count; k++) {
            const struct gw_literal *literal = &guard->values[k];
            const struct gw_value text = { .text = literal->text, .len = SIZE_MAX };
            gw_text_put(out, k ? "," : GW_KEY("values") "[");
            put_value(out, literal->kind, literal->kind == GW_FIELD_TEXT ? &text : &literal->number);
        }
        gw_text_put(out, "]}");
    }
    gw_text_put(out, count ? "}" : "");
}

static void put_inferred(struct gw_text *out, const struct gw_inferred *inferred)
{
    static const char *const evidence[] = {
#define X(id, name) name,
        GW_EVIDENCE(X)
#undef X
    };
    gw_json_id(out, GW_KEY("id"), gw_inferred_id(inferred));
    gw_json_name(out, GW_KEY("name"), inferred->name);
    gw_json_name(out, GW_KEY("model"), inferred->subject.model);
    gw_json_cpu(out, inferred->guess.cpu);
    gw_json_unless_negative(out, GW_KEY("tid"), inferred->tid);
    gw_text_put(out, GW_KEY("fields") "{");
    for (size_t i = 0; i < inferred->field_count; i++)
        put_datum(out, i ? "," : "", &inferred->fields[i]);
    gw_text_put(out, "}");
    put_candidates(out, inferred);
    gw_json_int(out, GW_KEY("time_ns"), inferred->guess.time_ns);
    gw_json_int(out, GW_KEY("earliest_ns"), inferred->guess.earliest_ns);
    gw_json_int(out, GW_KEY("latest_ns"), inferred->guess.latest_ns);
    put_confidence(out, inferred->guess.confidence);
    gw_text_put(out, GW_KEY("evidence") "[");
    for (size_t i = 0, count = 0; i < GW_COUNT(evidence); i++)
        if (inferred->guess.evidence >> i & 1)
            gw_json_name(out, count++ ? "," : "", evidence[i]);
    gw_json_id(out, "]" GW_KEY("gap"), inferred->guess.gap);
}

static void put_causes(struct gw_text *out, const struct gw_causes *causes)
{
    const struct gw_waker *waker = &causes->waker;
    if (causes->target_cpu != GW_NONE)
        gw_json_int(out, GW_KEY("target_cpu"), causes->target_cpu);
    if (causes->event_cpu != GW_NONE)
        gw_json_int(out, GW_KEY("event_cpu"), causes->event_cpu);
    if (causes->priority != GW_NO_PRIORITY)
        gw_json_int(out, GW_KEY("priority"), causes->priority);
    if (waker->kind) {
        gw_json_name(out, GW_KEY("waker") "{\"kind\":", gw_waker_kind_name(waker->kind));
        gw_json_unless_negative(out, GW_KEY("tid"), waker->tid);
        gw_json_cpu(out, waker->cpu);
        gw_json_int(out, GW_KEY("time_ns"), waker->time_ns);
        gw_json_name(out, GW_KEY("name"), waker->name);
        gw_json_name(out, GW_KEY("device"), gw_device_name(waker->device));
        gw_json_name(out, GW_KEY("certainty"), gw_certainty_name(waker->certainty));
        gw_text_put(out, "}");
    }
    for (size_t i = 0; i < causes->migration_count; i++) {
        gw_json_int(out, i ? ",{\"time_ns\":" : GW_KEY("migrations") "[{\"time_ns\":", causes->migrations[i].time_ns);
        gw_json_cpu(out, causes->migrations[i].cpu);
        gw_text_put(out, i + 1 < causes->migration_count ? "}" : "}]");
    }
}

/* Intervals are many, so they leave out what does not apply. */
static void put_stay(struct gw_text *out, const struct gw_interval *interval)
{
    if (!(interval->edges & GW_EDGES_TOLD))
        gw_text_put(out, GW_KEY("stay") "null");
    else if (interval->edges & GW_STAY_BEGINS)
        gw_text_put(out, interval->edges & GW_STAY_ENDS ? GW_KEY("stay") "\"whole\"" : GW_KEY("stay") "\"first\"");
    else
        gw_text_put(out, interval->edges & GW_STAY_ENDS ? GW_KEY("stay") "\"last\"" : GW_KEY("stay") "\"middle\"");
    if (interval->name)
        gw_json_name(out, GW_KEY("name"), interval->name);
    if (interval->has_result)
        gw_json_int(out, GW_KEY("result"), interval->result);
    if (interval->wait)
        gw_json_name(out, GW_KEY("wait"), gw_wait_name(interval->wait));
    if (interval->causes)
        put_causes(out, interval->causes);
}

static void put_interval(struct gw_text *out, const struct gw_interval *interval)
{
    put_subject(out, &interval->subject);
    gw_json_name(out, GW_KEY("state"), interval->state);
    put_datum(out, ",", &interval->detail);
    gw_json_cpu(out, interval->subject.cpu);
    gw_json_int(out, GW_KEY("begin_ns"), interval->begin_ns);
    gw_json_int(out, GW_KEY("end_ns"), interval->end_ns);
    if (interval->certainty == GW_CERTAIN) {
        gw_text_put(out, GW_KEY("certainty") "\"certain\"" GW_KEY("confidence") "1");
    } else if (interval->certainty == GW_RECOVERED) {
        gw_text_put(out, GW_KEY("certainty") "\"recovered\"" GW_KEY("confidence") "1");
    } else if (interval->certainty == GW_UNKNOWN) {
        gw_text_put(out, GW_KEY("certainty") "\"unknown\"" GW_KEY("confidence") "null");
    } else {
        gw_text_put(out, GW_KEY("certainty") "\"inferred\"");
        put_confidence(out, interval->confidence);
    }
    put_stay(out, interval);
}

static void put_thread(struct gw_text *out, const struct gw_thread_totals *totals)
{
    gw_json_int(out, GW_KEY("tid"), totals->tid);
    gw_json_string(out, GW_KEY("comm"), totals->comm, GW_COMM_BYTES);
    gw_json_int(out, GW_KEY("begin_ns"), totals->begin_ns);
    gw_json_int(out, GW_KEY("end_ns"), totals->end_ns);
    gw_json_int(out, GW_KEY("cpu_ns") "{\"min\":", totals->cpu_min_ns);
    gw_json_int(out, GW_KEY("estimate"), totals->cpu_estimate_ns);
    gw_json_int(out, GW_KEY("max"), totals->cpu_max_ns);
    gw_json_unless_negative(out, "}" GW_KEY("wakeup_latency_ns") "{\"certain\":", totals->latency_certain_ns);
    gw_json_unless_negative(out, GW_KEY("possible"), totals->latency_possible_ns);
    gw_json_unless_negative(out, "}" GW_KEY("after_sleep_ns") "{\"certain\":", totals->after_sleep_certain_ns);
    gw_json_unless_negative(out, GW_KEY("possible"), totals->after_sleep_possible_ns);
    gw_json_bool(out, "}" GW_KEY("presumed_gone"), totals->is_presumed_gone);
    gw_json_count(out, GW_KEY("parent_tid"), totals->parent_tid, totals->parent_tid);
}

static void put_case(struct gw_text *out, const struct gw_case *found)
{
    gw_json_name(out, "{\"model\":", found->model);
    gw_json_name(out, GW_KEY("key"), found->key[0] ? found->key : NULL);
    gw_json_unless_negative(out, GW_KEY("tid"), found->tid);
    gw_json_name(out, GW_KEY("comm"), found->comm[0] ? found->comm : NULL);
    gw_json_int(out, GW_KEY("time_ns"), found->time_ns);
    gw_json_name(out, GW_KEY("believed"), found->believed);
    gw_json_name(out, GW_KEY("seen"), found->seen);
    gw_text_put(out, GW_KEY("inferred") "[");
    for (size_t i = 0; i < found->inferred_count; i++)
        gw_json_name(out, i ? "," : "", found->inferred[i]);
    gw_json_id(out, "]" GW_KEY("gap"), found->gap);
    gw_text_put(out, "}");
}

static void put_alert(struct gw_text *out, const struct gw_alert *alert)
{
    const bool is_in_trace = gw_rule_counts_findings(alert->rule);
    const bool has_times = is_in_trace || gw_rule_is_of_limit(alert->rule);
    struct gw_text message = { 0 };
    gw_words_message(&message, alert);
    gw_json_id(out, GW_KEY("id"), alert->id);
    gw_json_name(out, GW_KEY("rule"), gw_rule_name(alert->rule));
    gw_json_name(out, GW_KEY("status"), alert->is_resolved ? "resolved" : "firing");
    gw_json_name(out, GW_KEY("severity"), gw_severity_name(alert->severity));
    gw_json_name(out, GW_KEY("subject"), alert->subject);
    gw_json_name(out, GW_KEY("host"), alert->host);
    gw_json_count(out, GW_KEY("update"), alert->updates, true);
    gw_json_name(out, GW_KEY("time"), gw_words_rfc3339(alert->raised_ns).text);
    gw_json_name(out, GW_KEY("resolved_time"), alert->resolved_ns ? gw_words_rfc3339(alert->resolved_ns).text : NULL);
    gw_json_bool(out, GW_KEY("stopped"), alert->is_stopped);
    put_time(out, GW_KEY("time_ns"), alert->begin_ns, has_times);
    gw_json_name(out, GW_KEY("message"), gw_text_string(&message));
    free(message.at);
    put_time(out, GW_KEY("begin_ns"), alert->begin_ns, has_times);
    put_time(out, GW_KEY("end_ns"), alert->end_ns, has_times);
    gw_json_count(out, GW_KEY("events_lost"), alert->events_lost, is_in_trace);
    gw_json_count(out, GW_KEY("packets_lost"), alert->packets_lost, is_in_trace);
    gw_json_count(out, GW_KEY("gap_count"), alert->gap_count, is_in_trace);
    gw_json_count(out, GW_KEY("events_recovered"), alert->events_recovered, is_in_trace);
    gw_json_count(out, GW_KEY("gaps_recovered"), alert->gaps_recovered, is_in_trace);
    gw_json_count(out, GW_KEY("incoherences"), alert->incoherences, is_in_trace);
    gw_json_count(out, GW_KEY("inferred"), alert->inferred, is_in_trace);
    gw_text_put(out, GW_KEY("cpus") "[");
    for (size_t i = 0; i < alert->cpu_count; i++)
        gw_json_int(out, i ? "," : "", alert->cpus[i]);
    gw_text_put(out, "]" GW_KEY("gaps") "[");
    for (size_t i = 0; i < GW_MIN(alert->gap_count, GW_ALERT_LIST_MAX); i++)
        gw_json_id(out, i ? "," : "", alert->gaps[i]);
    gw_text_put(out, "]" GW_KEY("tids") "[");
    for (size_t i = 0; i < alert->tid_count; i++)
        gw_json_int(out, i ? "," : "", alert->tids[i]);
    gw_text_put(out, "]" GW_KEY("corrupted") "[");
    for (size_t i = 0; i < alert->case_count; i++) {
        gw_text_put(out, i ? "," : "");
        put_case(out, &alert->cases[i]);
    }
    gw_json_bool(out, "]" GW_KEY("replayed"), alert->is_replayed);
    gw_json_raw(out, GW_KEY("advice"), alert->advice.json);
    gw_json_raw(out, GW_KEY("explanation"), alert->explanation);
}

static void put_counts(struct gw_text *out, const char *events_key, const struct gw_summary *summary)
{
    gw_json_count(out, events_key, summary->events, !summary->is_from_counters);
    const struct gw_doubts doubts = gw_summary_doubts(summary);
    gw_json_count(out, GW_KEY("events_lost"), summary->events_lost,
                  summary->events_lost || !gw_doubts_have(&doubts, GW_DOUBT_LOSS_UNCOUNTED));
    gw_json_bool(out, GW_KEY("events_lost_exact"), gw_summary_is_exact(summary));
    gw_json_count(out, GW_KEY("events_recovered"), summary->events_recovered, true);
    gw_json_count(out, GW_KEY("packets_lost"), summary->packets_lost, true);
    gw_json_count(out, GW_KEY("gaps"), summary->gaps, true);
    gw_json_count(out, GW_KEY("gaps_recovered"), summary->recoveries[GW_RECOVERY_WHOLE], true);
    gw_json_count(out, GW_KEY("incoherences"), summary->incoherences, !summary->is_from_counters);
    gw_json_count(out, GW_KEY("inferred"), summary->inferred, !summary->is_from_counters);
    gw_json_count(out, GW_KEY("unexplained"), summary->unexplained, !summary->is_from_counters);
}

static void put_summary(struct gw_text *out, const struct gw_summary *summary)
{
    const bool has_span = summary->begin_ns <= summary->end_ns;
    const struct gw_summary whole = gw_summary_whole(summary);
    const struct gw_doubts doubts = gw_summary_doubts(&whole);
    put_counts(out, GW_KEY("events"), summary);
    gw_json_count(out, GW_KEY("threads_affected"), summary->threads_affected, !summary->is_from_counters);
    put_time(out, GW_KEY("begin_ns"), summary->begin_ns, has_span);
    put_time(out, GW_KEY("end_ns"), summary->end_ns, has_span);
    gw_json_bool(out, GW_KEY("complete"), whole.is_complete);
    gw_json_bool(out, GW_KEY("excerpt"), summary->is_excerpt);
    gw_json_name(out, GW_KEY("verdict"), gw_verdict_name(gw_summary_verdict(summary)));
    gw_json_bool(out, GW_KEY("trusted"), gw_summary_is_trusted(summary));
    gw_text_put(out, GW_KEY("doubts") "[");
    for (uint32_t left = doubts.found; left; left &= left - 1)
        gw_json_name(out, left == doubts.found ? "" : ",", gw_doubt_name((enum gw_doubt)__builtin_ctz(left)));
    gw_json_name(out, "]" GW_KEY("assumes"), gw_summary_assumption(summary));
    gw_text_put(out, GW_KEY("certain_share") "{");
    for (size_t i = 0, count = 0; i < summary->model_count; i++) {
        const struct gw_model_share *model = &summary->models[i];
        if (model->total_ns > 0) {
            gw_json_name(out, count++ ? "," : "", model->name);
            gw_text_printf(out, ":%g", floor(1e6 * (model->certain_ns / model->total_ns)) / 1e6);
        }
    }
    for (enum gw_counter counter = 0; counter < GW_COUNTER_COUNT; counter++) {
        gw_json_name(out, counter ? "," : "}" GW_KEY("counters") "{", gw_counter_name(counter));
        gw_json_count(out, ":", summary->counters.of[counter], true);
    }
    gw_json_raw(out, "}" GW_KEY("advice"), summary->advice.json);
    if (summary->earlier)
        put_counts(out, GW_KEY("earlier") "{\"events\":", summary->earlier);
    gw_text_put(out, summary->earlier ? "}" : GW_KEY("earlier") "null");
}

GW_INLINE struct gw_text *open_record(struct gw_text *out, const char *type, const struct gw_origin *origin)
{
    gw_text_put(out, type);
    gw_text_add(out, origin->json.at, origin->json.len);
    return out;
}

#define OPEN(type) open_record(out, "{\"type\":\"" type "\"", origin)

void gw_format_json(struct gw_text *out, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    if (type == GW_OUT_INTERVAL)
        put_interval(OPEN("interval"), record);
    else if (type == GW_OUT_INFERRED)
        put_inferred(OPEN("inferred"), record);
    else if (type == GW_OUT_INCOHERENCE)
        put_incoherence(OPEN("incoherence"), record);
    else if (type == GW_OUT_GAP)
        put_gap(OPEN("gap"), record);
    else if (type == GW_OUT_RECOVERY)
        put_recovery(OPEN("recovery"), record);
    else if (type == GW_OUT_THREAD)
        put_thread(OPEN("thread"), record);
    else if (type == GW_OUT_ALERT)
        put_alert(OPEN("alert"), record);
    else if (type == GW_OUT_SOURCE)
        put_source(OPEN("source"), record);
    else
        put_summary(OPEN("summary"), record);
    gw_text_put(out, "}\n");
}

void gw_origin_init(struct gw_origin *origin, const char *source, const char *trace_id)
{
    *origin = (struct gw_origin){ .source = source, .trace = trace_id };
    gw_json_name(&origin->json, GW_KEY("source"), source);
    if (trace_id)
        gw_json_name(&origin->json, GW_KEY("trace"), trace_id);
}

void gw_origin_fini(struct gw_origin *origin)
{
    free(origin->json.at);
}
