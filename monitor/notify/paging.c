#include "monitor/notify/paging.h"

#include "core/invariant.h"
#include "monitor/format/words.h"

#include <inttypes.h>
#include <stdlib.h>

#define NAME_BYTES 200 /* Of a host, a source or a subject, so that a long one leaves room for the message. */
#define CUT "…"
#define BREAK "\xe2\x80\x8b" /* A zero-width space. */

/* A body is JSON with ' for each quote. $name stands for a field, inside a string. The title is gapwatch's own words,
 * and all else goes where the service parses no markup: in plain text, or a block of code. */
static const struct service {
    const char *body;
    size_t field_bytes; /* So that the service's limit on characters holds. */
    bool has_entities;  /* &, < and > are control characters. */
} services[GW_TO_COUNT] = {
    /* Slack shows the blocks, and puts `text` in its notifications. Mattermost shows `text`, as Markdown. */
    [GW_TO_SLACK] = { "{'text':'$title\\n```\\n$details\\n```','unfurl_links':false,'unfurl_media':false,'blocks':["
                      "{'type':'header','text':{'type':'plain_text','text':'$title','emoji':false}},"
                      "{'type':'section','text':{'type':'plain_text','text':'$details','emoji':false}}]}",
                      2900, true },
    /* A TextBlock is Markdown, and a TextRun is not. */
    [GW_TO_TEAMS] = { "{'type':'message','attachments':[{'contentType':'application/vnd.microsoft.card.adaptive',"
                      "'contentUrl':null,'content':{'type':'AdaptiveCard','version':'1.2','body':["
                      "{'type':'RichTextBlock','inlines':[{'type':'TextRun','text':'$title','weight':'bolder',"
                      "'color':'$colour'}]},"
                      "{'type':'RichTextBlock','inlines':[{'type':'TextRun','text':'$where'}]},"
                      "{'type':'RichTextBlock','inlines':[{'type':'TextRun','text':'$what'}]},"
                      "{'type':'RichTextBlock','inlines':[{'type':'TextRun','text':'$when','isSubtle':true}]}]}}]}",
                      4000 },
    /* The flag suppresses previews. */
    [GW_TO_DISCORD] = { "{'content':'**$title**\\n```\\n$details\\n```','allowed_mentions':{'parse':[]},'flags':4}",
                        1900 },
    [GW_TO_PAGERDUTY] = { "{'routing_key':'$key','event_action':'$action','dedup_key':'$dedup','client':'gapwatch',"
                          "'payload':{'summary':'$summary','source':'$host','severity':'$severity','timestamp':'$time',"
                          "'component':'$source','class':'$rule','custom_details':{'details':'$details'}}}",
                          1024 },
};

/* What stands for the character at `at` if it would start a mention, a link or a template, or end a block of code. */
static const char *disarm(const struct service *service, const char *at)
{
    if (*at == '`')
        return "'";
    if (*at == '@')
        return "@" BREAK;
    if (strncmp(at, "://", 3) == 0)
        return ":" BREAK;
    if (strncmp(at, "{{", 2) == 0)
        return "{" BREAK;
    return !service->has_entities ? NULL : *at == '&' ? "&amp;" : *at == '<' ? "&lt;" : *at == '>' ? "&gt;" : NULL;
}

/* Adds text that may come from a trace, on one line, and cuts it so that `out` stays within the limit. */
static void add_foreign(struct gw_text *out, const struct service *service, const char *text, size_t limit)
{
    struct gw_text printable = { 0 };
    gw_text_printable(&printable, text, SIZE_MAX);
    for (const char *at = gw_text_string(&printable); *at;) {
        const size_t bytes = gw_utf8_len(at, (size_t)(printable.at + printable.len - at));
        const char *safe = disarm(service, at);
        GW_ASSERT(bytes);
        if (out->len + (safe ? strlen(safe) : bytes) + strlen(CUT) > limit) {
            gw_text_put(out, out->len + strlen(CUT) > limit ? "" : CUT);
            break;
        }
        gw_text_add(out, safe ? safe : at, safe ? strlen(safe) : bytes);
        at += bytes;
    }
    free(printable.at);
}

static void add_name(struct gw_text *out, const struct service *service, const char *label, const char *name)
{
    gw_text_put(out, name ? label : "");
    add_foreign(out, service, name ? name : "", out->len + NAME_BYTES);
}

static void add_where(struct gw_text *out, const struct service *service, const struct gw_notice *notice)
{
    add_name(out, service, "", notice->source);
    add_name(out, service, ", ", notice->subject);
    add_name(out, service, ", watched on ", notice->host);
}

/* The rest of the advice is commands, which would not run once they were disarmed. */
static void add_what(struct gw_text *out, const struct service *service, const struct gw_notice *notice, size_t limit)
{
    const bool has_advice = notice->advice && !notice->is_resolved;
    char *what = gw_format("%s%s%.*s", notice->message, has_advice ? ". " : "",
                           has_advice ? (int)strcspn(notice->advice, "\n") : 0, has_advice ? notice->advice : "");
    add_foreign(out, service, what, limit);
    free(what);
}

static void add_when(struct gw_text *out, const struct gw_notice *notice)
{
    gw_text_printf(out, "raised %.19sZ", gw_words_rfc3339(notice->raised_ns).text);
    if (notice->resolved_ns)
        gw_text_printf(out, ", resolved %.19sZ", gw_words_rfc3339(notice->resolved_ns).text);
    gw_text_printf(out, ", id %016" PRIx64 "-%u", notice->id, notice->update);
}

enum field {
    TITLE,
    WHERE,
    WHAT,
    WHEN,
    DETAILS,
    SUMMARY,
    HOST,
    SOURCE,
    RULE,
    SEVERITY,
    COLOUR,
    ACTION,
    TIME,
    DEDUP,
    KEY,
    FIELD_COUNT
};

static const char *const names[FIELD_COUNT] = { "title",   "where",  "what",   "when",  "details",
                                                "summary", "host",   "source", "rule",  "severity",
                                                "colour",  "action", "time",   "dedup", "key" };

static void fill(struct gw_text fields[FIELD_COUNT], const struct service *service, const struct gw_notice *notice)
{
    const char *rule = gw_rule_name(notice->rule), *severity = gw_severity_name(notice->severity);
    gw_text_printf(&fields[TITLE], "%s: %s (%s)",
                   notice->is_resolved ? "Resolved"
                   : notice->update    ? "Still firing"
                                       : "Firing",
                   rule, severity);
    add_where(&fields[WHERE], service, notice);
    add_what(&fields[WHAT], service, notice, service->field_bytes);
    add_when(&fields[WHEN], notice);

    gw_text_printf(&fields[DETAILS], "%s\n", gw_text_string(&fields[WHERE]));
    add_what(&fields[DETAILS], service, notice, service->field_bytes - fields[WHEN].len - 1);
    gw_text_printf(&fields[DETAILS], "\n%s", gw_text_string(&fields[WHEN]));
    gw_text_printf(&fields[SUMMARY], "%s: %s: ", rule, gw_text_string(&fields[WHERE]));
    add_what(&fields[SUMMARY], service, notice, service->field_bytes);

    add_name(&fields[HOST], service, "", notice->host);
    add_name(&fields[SOURCE], service, "", notice->source);
    gw_text_put(&fields[RULE], rule);
    gw_text_put(&fields[SEVERITY], severity);
    gw_text_put(&fields[COLOUR], notice->is_resolved                        ? "good"
                                 : notice->severity == GW_SEVERITY_CRITICAL ? "attention"
                                                                            : "warning");
    gw_text_put(&fields[ACTION], notice->is_resolved ? "resolve" : "trigger");
    gw_text_put(&fields[TIME], gw_words_rfc3339(notice->raised_ns).text);
    /* Two hosts that watch one trace give their alerts the same id. */
    gw_text_printf(&fields[DEDUP], "gapwatch-%016" PRIx64 "-%016" PRIx64, notice->id,
                   gw_hash_bytes(notice->host, strlen(notice->host)));
}

/* Returns the length of the field's name. */
static size_t put_field(struct gw_text *out, struct gw_text fields[FIELD_COUNT], const char *name)
{
    enum field field = 0;
    while (field < FIELD_COUNT && strncmp(name, names[field], strlen(names[field])) != 0)
        field++;
    GW_ASSERT(field < FIELD_COUNT);
    struct gw_text quoted = { 0 };
    gw_text_json_string(&quoted, gw_text_string(&fields[field]), SIZE_MAX);
    gw_text_add(out, quoted.at + 1, quoted.len - 2);
    free(quoted.at);
    return strlen(names[field]);
}

void gw_paging_body(struct gw_text *out, enum gw_destination_type type, const struct gw_notice *notice, const char *key)
{
    const struct service *service = &services[type];
    struct gw_text fields[FIELD_COUNT] = { 0 };
    GW_ASSERT(service->body);
    fill(fields, service, notice);
    gw_text_put(&fields[KEY], key ? key : "");
    for (const char *at = service->body; *at; at++) {
        if (*at == '$')
            at += put_field(out, fields, at + 1);
        else
            gw_text_add(out, *at == '\'' ? "\"" : at, 1);
    }
    for (size_t i = 0; i < FIELD_COUNT; i++)
        free(fields[i].at);
}
