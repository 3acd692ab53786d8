#include "monitor/output/format.h"
#include "monitor/output/words.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Every member but the first of its object. */
#define KEY(name) ",\"" name "\":"

GW_INLINE void put_string(struct gw_text *out, const char *key, const char *value, size_t len_max)
{
    gw_text_put(out, key);
    if (value)
        gw_text_json_string(out, value, len_max);
    else
        gw_text_put(out, "null");
}

GW_INLINE void put_name(struct gw_text *out, const char *key, const char *value)
{
    put_string(out, key, value, SIZE_MAX);
}

GW_INLINE void put_int(struct gw_text *out, const char *key, int64_t value)
{
    gw_text_put(out, key);
    gw_text_signed(out, value);
}

GW_INLINE void put_count(struct gw_text *out, const char *key, uint64_t count, bool is_known)
{
    gw_text_put(out, key);
    if (is_known)
        gw_text_unsigned(out, count);
    else
        gw_text_put(out, "null");
}

GW_INLINE void put_unless_negative(struct gw_text *out, const char *key, int64_t value)
{
    put_count(out, key, (uint64_t)value, value >= 0);
}

GW_INLINE void put_cpu(struct gw_text *out, uint32_t cpu)
{
    put_count(out, KEY("cpu"), cpu, cpu != GW_NONE);
}

static void put_bool(struct gw_text *out, const char *key, bool value)
{
    gw_text_put(out, key);
    gw_text_put(out, value ? "true" : "false");
}

static void put_id(struct gw_text *out, const char *key, uint64_t id)
{
    char digits[16];
    for (size_t i = 0; i < sizeof digits; i++)
        digits[i] = "0123456789abcdef"[id >> (60 - 4 * i) & 15];
    put_string(out, key, id ? digits : NULL, sizeof digits);
}

/* Three decimals, which never round a guess up to 1 or down to 0. */
static void put_confidence(struct gw_text *out, float confidence)
{
    const int thousandths = GW_CLAMP((int)(confidence * 1000 + 0.5F), 1, 999);
    const char digits[] = { '0', '.', (char)('0' + thousandths / 100), (char)('0' + thousandths / 10 % 10),
                            (char)('0' + thousandths % 10) };
    gw_text_put(out, KEY("confidence"));
    gw_text_add(out, digits, sizeof digits);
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
    put_name(out, separator, datum->name);
    gw_text_put(out, ":");
    put_value(out, datum->kind, &datum->value);
}

GW_INLINE void put_subject(struct gw_text *out, const struct gw_subject *subject)
{
    put_name(out, KEY("model"), subject->model);
    if (subject->key.kind != GW_FIELD_OTHER)
        put_datum(out, ",", &subject->key);
    put_unless_negative(out, KEY("tid"), subject->tid);
    put_string(out, KEY("comm"), subject->comm, GW_COMM_BYTES);
}

static void put_source(struct gw_text *out, const struct gw_source_record *record)
{
    const struct gw_trace_info *info = record->info;
    put_int(out, KEY("format"), GW_RECORD_FORMAT);
    put_name(out, KEY("uuid"), info->uuid);
    put_name(out, KEY("domain"), info->domain);
    put_name(out, KEY("kernel_release"), info->kernel_release);
    put_name(out, KEY("tracer"), info->tracer_name);
    if (info->tracer_major < 0 || info->tracer_minor < 0)
        put_name(out, KEY("tracer_version"), NULL);
    else if (info->tracer_patch < 0)
        gw_text_printf(out, KEY("tracer_version") "\"%d.%d\"", info->tracer_major, info->tracer_minor);
    else
        gw_text_printf(out, KEY("tracer_version") "\"%d.%d.%d\"", info->tracer_major, info->tracer_minor,
                       info->tracer_patch);

    for (int withdrawn_only = 0; withdrawn_only < 2; withdrawn_only++) {
        gw_text_put(out, withdrawn_only ? "]" KEY("partial") "[" : KEY("models") "[");
        for (size_t i = 0, count = 0; i < record->model_count; i++)
            if (record->models[i].is_used && (!withdrawn_only || record->models[i].is_withdrawn))
                put_name(out, count++ ? "," : "", record->models[i].name);
    }
    gw_text_put(out, "]" KEY("unchecked") "{");
    for (size_t i = 0, count = 0; i < record->model_count; i++) {
        const struct gw_model_status *model = &record->models[i];
        if (model->fault || model->unchecked) {
            put_name(out, count++ ? "," : "", model->name);
            put_name(out, ":", model->fault ? model->fault : model->unchecked);
        }
    }
    gw_text_put(out, "}");
}

static void put_gap(struct gw_text *out, const struct gw_gap *gap)
{
    put_id(out, KEY("id"), gap->id);
    put_name(out, KEY("channel"), gap->channel);
    put_cpu(out, gap->cpu);
    put_int(out, KEY("begin_ns"), gap->begin_ns);
    put_int(out, KEY("end_ns"), gap->end_ns);
    put_int(out, KEY("outer_begin_ns"), gap->outer_begin_ns);
    put_int(out, KEY("outer_end_ns"), gap->outer_end_ns);
    put_count(out, KEY("events_lost"), gap->events_lost, gap->events_lost != GW_COUNT_UNKNOWN);
    put_count(out, KEY("packets_lost"), gap->packets_lost, gap->packets_lost != GW_COUNT_UNKNOWN);
    put_name(out, KEY("cause"), gw_cause_name(gap->cause));
    put_id(out, KEY("rise"), gap->rise);
}

static void put_incoherence(struct gw_text *out, const struct gw_incoherence *incoherence)
{
    put_int(out, KEY("time_ns"), incoherence->time_ns);
    put_cpu(out, incoherence->cpu);
    put_subject(out, &incoherence->subject);
    put_name(out, KEY("state"), incoherence->state);
    put_datum(out, ",", &incoherence->detail);
    put_name(out, KEY("event"), incoherence->event);
    put_id(out, KEY("gap"), incoherence->gap);
}

static void put_candidates(struct gw_text *out, const struct gw_inferred *inferred)
{
    static const char *const tests[] = { "in", "not in", "<", "<=", ">", ">=", "&" };
    size_t count = 0;
    for (size_t i = 0; i < inferred->field_count; i++) {
        const struct gw_guard *guard = inferred->fields[i].candidates;
        if (!guard)
            continue;
        put_name(out, count++ ? "," : KEY("candidates") "{", inferred->fields[i].name);
        put_name(out, ":{\"test\":", tests[guard->test]);
        for (size_t k = 0; k < guard->value_count; k++) {
            const struct gw_literal *literal = &guard->values[k];
            const struct gw_value text = { .text = literal->text, .len = SIZE_MAX };
            gw_text_put(out, k ? "," : KEY("values") "[");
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
    put_name(out, KEY("name"), inferred->name);
    put_name(out, KEY("model"), inferred->subject.model);
    put_cpu(out, inferred->guess.cpu);
    put_unless_negative(out, KEY("tid"), inferred->tid);
    gw_text_put(out, KEY("fields") "{");
    for (size_t i = 0; i < inferred->field_count; i++)
        put_datum(out, i ? "," : "", &inferred->fields[i]);
    gw_text_put(out, "}");
    put_candidates(out, inferred);
    put_int(out, KEY("time_ns"), inferred->guess.time_ns);
    put_int(out, KEY("earliest_ns"), inferred->guess.earliest_ns);
    put_int(out, KEY("latest_ns"), inferred->guess.latest_ns);
    put_confidence(out, inferred->guess.confidence);
    gw_text_put(out, KEY("evidence") "[");
    for (size_t i = 0, count = 0; i < GW_COUNT(evidence); i++)
        if (inferred->guess.evidence >> i & 1)
            put_name(out, count++ ? "," : "", evidence[i]);
    put_id(out, "]" KEY("gap"), inferred->guess.gap);
}

static void put_interval(struct gw_text *out, const struct gw_interval *interval)
{
    put_subject(out, &interval->subject);
    put_name(out, KEY("state"), interval->state);
    put_datum(out, ",", &interval->detail);
    put_cpu(out, interval->subject.cpu);
    put_int(out, KEY("begin_ns"), interval->begin_ns);
    put_int(out, KEY("end_ns"), interval->end_ns);
    if (interval->certainty == GW_CERTAIN) {
        gw_text_put(out, KEY("certainty") "\"certain\"" KEY("confidence") "1");
    } else if (interval->certainty == GW_UNKNOWN) {
        gw_text_put(out, KEY("certainty") "\"unknown\"" KEY("confidence") "null");
    } else {
        gw_text_put(out, KEY("certainty") "\"inferred\"");
        put_confidence(out, interval->confidence);
    }
}

static void put_thread(struct gw_text *out, const struct gw_thread_totals *totals)
{
    put_int(out, KEY("tid"), totals->tid);
    put_string(out, KEY("comm"), totals->comm, GW_COMM_BYTES);
    put_int(out, KEY("begin_ns"), totals->begin_ns);
    put_int(out, KEY("end_ns"), totals->end_ns);
    put_int(out, KEY("cpu_ns") "{\"min\":", totals->cpu_min_ns);
    put_int(out, KEY("estimate"), totals->cpu_estimate_ns);
    put_int(out, KEY("max"), totals->cpu_max_ns);
    put_unless_negative(out, "}" KEY("wakeup_latency_ns") "{\"certain\":", totals->latency_certain_ns);
    put_unless_negative(out, KEY("possible"), totals->latency_possible_ns);
    gw_text_put(out, "}");
}

static void put_case(struct gw_text *out, const struct gw_case *found)
{
    put_name(out, "{\"model\":", found->model);
    put_name(out, KEY("key"), found->key[0] ? found->key : NULL);
    put_unless_negative(out, KEY("tid"), found->tid);
    put_name(out, KEY("comm"), found->comm[0] ? found->comm : NULL);
    put_int(out, KEY("time_ns"), found->time_ns);
    put_name(out, KEY("believed"), found->believed);
    put_name(out, KEY("seen"), found->seen);
    gw_text_put(out, KEY("inferred") "[");
    for (size_t i = 0; i < found->inferred_count; i++)
        put_name(out, i ? "," : "", found->inferred[i]);
    put_id(out, "]" KEY("gap"), found->gap);
    gw_text_put(out, "}");
}

static void put_alert(struct gw_text *out, const struct gw_alert *alert)
{
    struct gw_text message = { 0 };
    gw_words_alert(&message, alert);
    if (alert->case_count) {
        gw_text_put(&message, "; ");
        gw_words_case(&message, alert->cases);
    }
    put_id(out, KEY("id"), alert->id);
    put_name(out, KEY("rule"), alert->rule == GW_RULE_EVENTS_LOST ? "events_lost" : "incoherence");
    put_name(out, KEY("status"), alert->is_resolved ? "resolved" : "firing");
    put_name(out, KEY("severity"), "warning");
    put_name(out, KEY("time"), gw_words_rfc3339(alert->raised_ns).text);
    put_int(out, KEY("time_ns"), alert->begin_ns);
    put_name(out, KEY("message"), gw_text_string(&message));
    free(message.at);
    put_int(out, KEY("begin_ns"), alert->begin_ns);
    put_int(out, KEY("end_ns"), alert->end_ns);
    put_count(out, KEY("events_lost"), alert->events_lost, true);
    put_count(out, KEY("packets_lost"), alert->packets_lost, true);
    put_count(out, KEY("gap_count"), alert->gap_count, true);
    put_count(out, KEY("incoherences"), alert->incoherences, true);
    put_count(out, KEY("inferred"), alert->inferred, true);
    gw_text_put(out, KEY("cpus") "[");
    for (size_t i = 0; i < alert->cpu_count; i++)
        put_int(out, i ? "," : "", alert->cpus[i]);
    gw_text_put(out, "]" KEY("gaps") "[");
    for (size_t i = 0; i < GW_MIN(alert->gap_count, GW_ALERT_LIST_MAX); i++)
        put_id(out, i ? "," : "", alert->gaps[i]);
    gw_text_put(out, "]" KEY("tids") "[");
    for (size_t i = 0; i < alert->tid_count; i++)
        put_int(out, i ? "," : "", alert->tids[i]);
    gw_text_put(out, "]" KEY("corrupted") "[");
    for (size_t i = 0; i < alert->case_count; i++) {
        gw_text_put(out, i ? "," : "");
        put_case(out, &alert->cases[i]);
    }
    put_bool(out, "]" KEY("replayed"), alert->is_replayed);
}

static void put_summary(struct gw_text *out, const struct gw_summary *summary)
{
    const bool has_span = summary->begin_ns <= summary->end_ns;
    put_count(out, KEY("events"), summary->events, true);
    put_count(out, KEY("events_lost"), summary->events_lost, true);
    put_count(out, KEY("packets_lost"), summary->packets_lost, true);
    put_count(out, KEY("gaps"), summary->gaps, true);
    put_count(out, KEY("incoherences"), summary->incoherences, true);
    put_count(out, KEY("inferred"), summary->inferred, true);
    put_count(out, KEY("unexplained"), summary->unexplained, true);
    put_count(out, KEY("threads_affected"), summary->threads_affected, true);
    put_datum(
        out, ",",
        &(struct gw_datum){ "begin_ns", has_span ? GW_FIELD_SIGNED : GW_FIELD_OTHER, .value.i = summary->begin_ns });
    put_datum(out, ",",
              &(struct gw_datum){ "end_ns", has_span ? GW_FIELD_SIGNED : GW_FIELD_OTHER, .value.i = summary->end_ns });
    put_bool(out, KEY("complete"), summary->is_complete);
    put_bool(out, KEY("trusted"), summary->is_trusted);
    gw_text_put(out, KEY("certain_share") "{");
    for (size_t i = 0, count = 0; i < summary->model_count; i++) {
        const struct gw_model_share *model = &summary->models[i];
        if (model->total_ns > 0) {
            put_name(out, count++ ? "," : "", model->name);
            gw_text_printf(out, ":%g", floor(1e6 * (model->certain_ns / model->total_ns)) / 1e6);
        }
    }
    for (enum gw_counter counter = 0; counter < GW_COUNTER_COUNT; counter++) {
        put_name(out, counter ? "," : "}" KEY("counters") "{", gw_counter_name(counter));
        put_count(out, ":", summary->counters.of[counter], true);
    }
    gw_text_put(out, "}");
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
    put_name(&origin->json, KEY("source"), source);
    if (trace_id)
        put_name(&origin->json, KEY("trace"), trace_id);
}

void gw_origin_fini(struct gw_origin *origin)
{
    free(origin->json.at);
}
