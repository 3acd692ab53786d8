#include "monitor/top/report.h"

#include "core/alloc.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *path, *list;
    int limit;
} questions[GW_API_COUNT] = {
    { "sources", "sources", 10000 }, { "rates", "streams" },    { "threads", "threads", 200 },
    { "alerts", "alerts", 50 },      { "advice", "advice", 1 },
};

const char *gw_member_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

uint64_t gw_member_count(const json_t *object, const char *name)
{
    const double count = json_number_value(json_object_get(object, name));
    return count >= 0x1p64 ? UINT64_MAX : (uint64_t)fmax(count, 0);
}

int64_t gw_member_ns(const json_t *object, const char *name)
{
    return gw_whole_ns(json_number_value(json_object_get(object, name)));
}

bool gw_member_is(const json_t *object, const char *name, const char *text)
{
    return strcmp(gw_member_text(object, name), text) == 0;
}

const json_t *gw_report_list(const struct gw_report *report, enum gw_resource question)
{
    const json_t *list = json_object_get(report->answers[question], questions[question].list);
    return json_is_array(list) ? list : NULL;
}

static int urgency(const json_t *source)
{
    return 2 * (gw_member_count(source, "alerts_firing") > 0) + gw_member_is(source, "state", "live");
}

void gw_report_choose(struct gw_report *report, const char *name, bool is_pinned)
{
    const json_t *sources = gw_report_list(report, GW_API_SOURCES), *worst = json_array_get(sources, 0);
    size_t place = 0;
    while (name && place < json_array_size(sources) && !gw_member_is(json_array_get(sources, place), "source", name))
        place++;
    const json_t *found = json_array_get(sources, place);
    report->place = is_pinned || (found && urgency(found) >= urgency(worst)) ? place : 0;
    report->source = json_array_get(sources, report->place);
}

void gw_report_ask(const struct gw_report *report, struct gw_client *client, enum gw_resource question, int64_t last_ns,
                   int buckets)
{
    const int limit = questions[question].limit;
    char *query = gw_format("%s?last=%" PRId64 "ms&%s=%d", questions[question].path, last_ns / GW_NS_PER_MS,
                            limit ? "limit" : "buckets", limit ? limit : buckets);
    gw_client_ask(client, query, report->source ? gw_member_text(report->source, "source") : NULL);
    free(query);
}

void gw_report_fini(struct gw_report *report)
{
    for (size_t i = 0; i < GW_API_COUNT; i++)
        json_decref(report->answers[i]);
    *report = (struct gw_report){ 0 };
}
