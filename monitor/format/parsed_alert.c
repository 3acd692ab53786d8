#include "monitor/format/parsed_alert.h"

#include "monitor/settings/values.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

static const char *text_of(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

static const char *text_at(const json_t *object, const char *key)
{
    return text_of(json_object_get(object, key));
}

static int64_t integer_at(const json_t *object, const char *key, int64_t absent)
{
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? GW_CLAMP(json_integer_value(value), GW_TIME_MIN, GW_TIME_MAX) : absent;
}

static uint64_t count_at(const json_t *object, const char *key)
{
    const int64_t count = integer_at(object, key, 0);
    return (uint64_t)GW_MAX(count, 0);
}

static uint64_t id_of(const json_t *value)
{
    return strtoull(text_of(value), NULL, 16);
}

#define COPY(array, text) snprintf(array, sizeof(array), "%s", text)

static void read_case(const json_t *object, struct gw_case *found)
{
    COPY(found->model, text_at(object, "model"));
    COPY(found->key, text_at(object, "key"));
    COPY(found->comm, text_at(object, "comm"));
    COPY(found->believed, text_at(object, "believed"));
    COPY(found->seen, text_at(object, "seen"));
    found->tid = integer_at(object, "tid", -1);
    found->time_ns = integer_at(object, "time_ns", 0);
    found->gap = id_of(json_object_get(object, "gap"));
    const json_t *inferred = json_object_get(object, "inferred");
    found->inferred_count = GW_MIN(json_array_size(inferred), GW_CASE_EVENTS_MAX);
    for (size_t i = 0; i < found->inferred_count; i++)
        COPY(found->inferred[i], text_of(json_array_get(inferred, i)));
}

static void read_lists(const json_t *object, struct gw_alert *alert)
{
    const json_t *gaps = json_object_get(object, "gaps"), *tids = json_object_get(object, "tids");
    const json_t *cpus = json_object_get(object, "cpus"), *cases = json_object_get(object, "corrupted");
    alert->tid_count = GW_MIN(json_array_size(tids), GW_ALERT_LIST_MAX);
    alert->cpu_count = GW_MIN(json_array_size(cpus), GW_ALERT_LIST_MAX);
    for (size_t i = 0; i < GW_ALERT_LIST_MAX; i++) {
        alert->gaps[i] = id_of(json_array_get(gaps, i));
        alert->tids[i] = json_integer_value(json_array_get(tids, i));
        alert->cpus[i] = (uint32_t)json_integer_value(json_array_get(cpus, i));
    }
    /* The message already tells of the first. */
    alert->case_count = alert->cases_shown = GW_MIN(json_array_size(cases), GW_ALERT_CASES_MAX);
    for (size_t i = 0; i < alert->case_count; i++)
        read_case(json_array_get(cases, i), &alert->cases[i]);
}

static bool read_alert(const json_t *object, struct gw_alert *alert)
{
    struct gw_moment raised, resolved;
    *alert = (struct gw_alert){ .id = id_of(json_object_get(object, "id")),
                                .rule = gw_rule_find(text_at(object, "rule")),
                                .severity = gw_severity_find(text_at(object, "severity")),
                                .subject = json_string_value(json_object_get(object, "subject")),
                                .message = text_at(object, "message"),
                                .host = json_string_value(json_object_get(object, "host")),
                                .is_stopped = json_is_true(json_object_get(object, "stopped")),
                                .is_resolved = strcmp(text_at(object, "status"), "resolved") == 0,
                                .is_replayed = json_is_true(json_object_get(object, "replayed")),
                                .updates = (unsigned)count_at(object, "update"),
                                .begin_ns = integer_at(object, "begin_ns", 0),
                                .end_ns = integer_at(object, "end_ns", 0),
                                .events_lost = count_at(object, "events_lost"),
                                .packets_lost = count_at(object, "packets_lost"),
                                .gap_count = count_at(object, "gap_count"),
                                .events_recovered = count_at(object, "events_recovered"),
                                .gaps_recovered = count_at(object, "gaps_recovered"),
                                .incoherences = count_at(object, "incoherences"),
                                .inferred = count_at(object, "inferred") };
    if (!alert->id || alert->rule == GW_RULE_COUNT || alert->severity == GW_SEVERITY_COUNT ||
        gw_parse_moment(text_at(object, "time"), 0, &raised, &(struct gw_error){ 0 }) < 0)
        return false;
    alert->raised_ns = raised.ns;
    if (alert->is_resolved &&
        gw_parse_moment(text_at(object, "resolved_time"), 0, &resolved, &(struct gw_error){ 0 }) == 0)
        alert->resolved_ns = resolved.ns;
    read_lists(object, alert);
    return true;
}

static void add_commands(struct gw_text *words, const char *heading, const char *lines)
{
    if (lines[0])
        gw_text_printf(words, "\n%s", heading);
    while (lines[0]) {
        const size_t len = strcspn(lines, "\n");
        gw_text_printf(words, "\n  %.*s", (int)len, lines);
        lines += len + (lines[len] != 0);
    }
}

static void read_advice(struct gw_parsed_alert *parsed, const json_t *advice)
{
    struct gw_text *words = &parsed->advice_words;
    gw_text_put(words, text_at(advice, "message"));
    add_commands(words,
                 json_is_true(json_object_get(advice, "interrupts_tracing"))
                     ? "Run on the traced host, this applies it, which interrupts tracing:"
                     : "Run on the traced host, this applies it:",
                 text_at(advice, "recipe"));
    parsed->advice_json = json_dumps(advice, JSON_COMPACT | JSON_REAL_PRECISION(15));
    parsed->alert.advice = (struct gw_advice_text){ words->len ? gw_text_string(words) : NULL, parsed->advice_json };
    /* Whether it has changed cannot be told from one record. */
    parsed->alert.is_advice_shown = parsed->alert.updates > 0;
}

bool gw_parsed_alert_init(struct gw_parsed_alert *parsed, const char *line)
{
    *parsed = (struct gw_parsed_alert){ .object = json_loads(line, 0, NULL) };
    if (!parsed->object || !read_alert(parsed->object, &parsed->alert))
        return false;
    parsed->source = text_at(parsed->object, "source");
    const json_t *advice = json_object_get(parsed->object, "advice");
    if (json_is_object(advice))
        read_advice(parsed, advice);
    const json_t *explanation = json_object_get(parsed->object, "explanation");
    if (json_is_object(explanation))
        parsed->alert.explanation = parsed->explanation =
            json_dumps(explanation, JSON_COMPACT | JSON_REAL_PRECISION(15));
    return true;
}

void gw_parsed_alert_fini(struct gw_parsed_alert *parsed)
{
    json_decref(parsed->object);
    free(parsed->advice_json);
    free(parsed->explanation);
    free(parsed->advice_words.at);
}
