#include "monitor/notify/notice.h"

#include "core/clock.h"
#include "core/invariant.h"
#include "monitor/alert/conditions.h"
#include "monitor/format/json.h"
#include "monitor/format/parsed_alert.h"
#include "monitor/format/words.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <syslog.h>
#include <unistd.h>

static char *copy(const char *text)
{
    return text ? gw_strdup(text) : NULL;
}

static char *take(struct gw_text *text)
{
    gw_text_string(text);
    return text->at;
}

uint64_t gw_notice_key(const struct gw_origin *origin, const struct gw_alert *alert)
{
    const struct gw_alert_name name = { alert->rule, origin->source, alert->subject };
    GW_ASSERT(alert->host);
    return gw_hash(gw_hash(gw_alert_name_hash(&name), alert->is_replayed),
                   gw_hash_bytes(alert->host, strlen(alert->host)));
}

struct gw_notice *gw_notice_new(const struct gw_origin *origin, const struct gw_alert *alert, const char *labels)
{
    struct gw_text message = { 0 }, json = { 0 };
    gw_words_message(&message, alert);
    gw_format_json(&json, GW_OUT_ALERT, origin, alert);
    json.len -= strlen("}\n");
    gw_json_name(&json, GW_KEY("labels") "{\"host\":", alert->host);
    gw_text_printf(&json, "%s}}\n", labels);

    struct gw_notice *notice = GW_NEW(struct gw_notice);
    *notice = (struct gw_notice){ .references = 1,
                                  .key = gw_notice_key(origin, alert),
                                  .id = alert->id,
                                  .update = alert->updates,
                                  .rule = alert->rule,
                                  .severity = alert->severity,
                                  .is_resolved = alert->is_resolved,
                                  .is_update = alert->updates && !alert->is_resolved && !alert->is_stopped,
                                  .is_replayed = alert->is_replayed,
                                  .is_stopped = alert->is_stopped,
                                  .raised_ns = alert->raised_ns,
                                  .made_ns = gw_wall_clock_ns(),
                                  .resolved_ns = alert->resolved_ns,
                                  .events_lost = alert->events_lost,
                                  .packets_lost = alert->packets_lost,
                                  .source = gw_strdup(origin->source),
                                  .subject = copy(alert->subject),
                                  .message = take(&message),
                                  .advice = copy(alert->advice.words),
                                  .host = gw_strdup(alert->host),
                                  .labels = gw_strdup(labels),
                                  .json = take(&json) };
    return notice;
}

static struct gw_notice *notice_of(const struct gw_parsed_alert *parsed)
{
    struct gw_text labels = { 0 };
    struct gw_origin origin;
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(parsed->object, "labels"), name, value)
    {
        if (strcmp(name, "host") != 0 && json_is_string(value)) {
            gw_json_name(&labels, ",", name);
            gw_json_name(&labels, ":", json_string_value(value));
        }
    }
    gw_origin_init(&origin, parsed->source, NULL);
    struct gw_notice *notice = gw_notice_new(&origin, &parsed->alert, gw_text_string(&labels));
    gw_origin_fini(&origin);
    free(labels.at);
    return notice;
}

struct gw_notice *gw_notice_parse(const char *json)
{
    struct gw_parsed_alert parsed;
    struct gw_notice *notice = gw_parsed_alert_init(&parsed, json) && parsed.alert.host ? notice_of(&parsed) : NULL;
    gw_parsed_alert_fini(&parsed);
    if (notice) {
        notice->told_ns = notice->raised_ns;
        free(notice->json);
        notice->json = gw_strdup(json);
    }
    return notice;
}

struct gw_notice *gw_notice_as_firing(const struct gw_notice *notice)
{
    struct gw_notice *twin = GW_NEW(struct gw_notice);
    *twin = *notice;
    twin->references = 1;
    twin->serial = 0;
    twin->is_resolved = false;
    char **const texts[] = { &twin->source, &twin->subject, &twin->message, &twin->advice,
                             &twin->host,   &twin->labels,  &twin->json };
    for (size_t i = 0; i < GW_COUNT(texts); i++)
        *texts[i] = copy(*texts[i]);
    return twin;
}

struct gw_notice *gw_notice_keep(struct gw_notice *notice)
{
    notice->references++;
    return notice;
}

void gw_notice_release(struct gw_notice *notice)
{
    if (--notice->references)
        return;
    free(notice->source);
    free(notice->subject);
    free(notice->message);
    free(notice->advice);
    free(notice->host);
    free(notice->labels);
    free(notice->json);
    free(notice);
}

static const char *status_of(const struct gw_notice *notice)
{
    return notice->is_resolved ? "resolved" : "firing";
}

static int priority_of(const struct gw_notice *notice)
{
    static const int priorities[GW_SEVERITY_COUNT] = { LOG_INFO, LOG_WARNING, LOG_CRIT };
    return notice->is_resolved ? GW_MAX(LOG_NOTICE, priorities[notice->severity]) : priorities[notice->severity];
}

void gw_notice_line(struct gw_text *out, const struct gw_notice *notice)
{
    gw_text_printf(out, "%s %s %s ", status_of(notice), gw_severity_name(notice->severity), gw_rule_name(notice->rule));
    gw_text_printable(out, notice->source, SIZE_MAX);
    gw_text_put(out, ": ");
    gw_text_printable(out, notice->message, SIZE_MAX);
    if (notice->advice && !notice->is_resolved) {
        gw_text_put(out, ". ");
        gw_text_printable(out, notice->advice, strcspn(notice->advice, "\n"));
    }
}

void gw_notice_syslog(struct gw_text *out, const struct gw_notice *notice)
{
    gw_text_printf(out, "<%d>gapwatch[%d]: ", LOG_DAEMON | priority_of(notice), (int)getpid());
    gw_notice_line(out, notice);
}

/* The form with a length, in which a value can hold anything. */
static void put_journal_field(struct gw_text *out, const char *name, const char *value)
{
    if (!value)
        return;
    const uint64_t len = strlen(value);
    gw_text_printf(out, "%s\n", name);
    for (int shift = 0; shift < 64; shift += 8)
        gw_text_add(out, &(char){ (char)(len >> shift) }, 1);
    gw_text_printf(out, "%s\n", value);
}

void gw_notice_journal(struct gw_text *out, const struct gw_notice *notice)
{
    gw_text_put(out, "MESSAGE=");
    gw_notice_line(out, notice);
    gw_text_printf(out,
                   "\nPRIORITY=%d\nSYSLOG_IDENTIFIER=gapwatch\nGAPWATCH_ID=%016" PRIx64
                   "\nGAPWATCH_RULE=%s\nGAPWATCH_STATUS=%s\nGAPWATCH_SEVERITY=%s\n",
                   priority_of(notice), notice->id, gw_rule_name(notice->rule), status_of(notice),
                   gw_severity_name(notice->severity));
    put_journal_field(out, "GAPWATCH_HOST", notice->host);
    put_journal_field(out, "GAPWATCH_SOURCE", notice->source);
    put_journal_field(out, "GAPWATCH_ADVICE", notice->advice);
    gw_text_printf(out, "GAPWATCH_JSON=%s", notice->json);
}

void gw_notice_alertmanager(struct gw_text *out, const struct gw_notice *notice, int64_t lapses_ns)
{
    gw_json_name(out, "{\"labels\":{\"alertname\":", gw_rule_name(notice->rule));
    gw_json_name(out, GW_KEY("service"), "gapwatch");
    gw_json_name(out, GW_KEY("severity"), gw_severity_name(notice->severity));
    gw_json_name(out, GW_KEY("host"), notice->host);
    gw_json_name(out, GW_KEY("source"), notice->source);
    if (notice->subject)
        gw_json_name(out, GW_KEY("subject"), notice->subject);
    /* Or the end of the backlog's digest would also end the alert on the loss that goes on. */
    if (notice->is_replayed)
        gw_json_name(out, GW_KEY("replayed"), "true");
    gw_text_put(out, notice->labels);

    gw_json_name(out, "}" GW_KEY("annotations") "{\"summary\":", notice->message);
    gw_json_id(out, GW_KEY("id"), notice->id);
    if (notice->advice)
        gw_json_name(out, GW_KEY("description"), notice->advice);
    if (gw_rule_counts_findings(notice->rule))
        gw_text_printf(out, GW_KEY("events_lost") "\"%" PRIu64 "\"" GW_KEY("packets_lost") "\"%" PRIu64 "\"",
                       notice->events_lost, notice->packets_lost);

    /* A host's clock may be ahead of the collector's, and Alertmanager refuses an end before the start. */
    const int64_t starts_ns = GW_MIN(notice->raised_ns, notice->made_ns);
    const int64_t ended_ns =
        notice->resolved_ns ? GW_CLAMP(notice->resolved_ns, starts_ns, notice->made_ns) : notice->made_ns;
    gw_json_name(out, "}" GW_KEY("startsAt"), gw_words_rfc3339(starts_ns).text);
    gw_json_name(out, GW_KEY("endsAt"), gw_words_rfc3339(notice->is_resolved ? ended_ns : lapses_ns).text);
    gw_text_put(out, "}");
}
