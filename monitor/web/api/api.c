#include "monitor/web/api/api.h"

#include "monitor/settings/values.h"

#include <jansson.h>
#include <stdlib.h>

#define PAGE_MAX 100000

gw_endpoint_fn *gw_api_find(const char *path)
{
    static const struct {
        const char *path;
        gw_endpoint_fn *run;
    } endpoints[] = {
        { "/api/sources", gw_api_sources },   { "/api/alerts", gw_api_alerts },   { "/api/advice", gw_api_advice },
        { "/api/rates", gw_api_rates },       { "/api/threads", gw_api_threads }, { "/api/rows", gw_api_rows },
        { "/api/timeline", gw_api_timeline }, { "/api/records", gw_api_records }, { "/api/repair", gw_api_repair },
        { "/api/why", gw_api_why },           { "/api/stats", gw_api_stats },
    };
    for (size_t i = 0; i < GW_COUNT(endpoints); i++)
        if (strcmp(path, endpoints[i].path) == 0)
            return endpoints[i].run;
    return NULL;
}

int gw_api_run(gw_endpoint_fn *endpoint, struct gw_call *call)
{
    if (gw_store_hold(call->reader, &call->err) < 0)
        return -1;
    const int rc = endpoint(call);
    gw_store_release(call->reader);
    gw_arena_fini(&call->arena);
    gw_text_put(&call->out, "\n");
    return rc;
}

const char *gw_call_text(const struct gw_call *call, const char *name)
{
    const char *text = call->parameter(call->ctx, name);
    return text && text[0] ? text : NULL;
}

int gw_call_count(struct gw_call *call, const char *name, uint64_t min, uint64_t max, uint64_t *count)
{
    const char *text = gw_call_text(call, name);
    return !text || gw_parse_count(text, min, max, count, &call->err) == 0 ? 0 : GW_REFUSE(call, "%s", name);
}

int gw_call_page(struct gw_call *call, uint64_t limit, size_t total, size_t *first, size_t *end)
{
    uint64_t offset = 0;
    if (gw_call_count(call, "offset", 0, UINT32_MAX, &offset) < 0 ||
        gw_call_count(call, "limit", 1, PAGE_MAX, &limit) < 0)
        return -1;
    *first = (size_t)GW_MIN(offset, total);
    *end = (size_t)GW_MIN(offset + limit, total);
    return 0;
}

const char *gw_call_pattern(struct gw_call *call, const char *name)
{
    const char *text = gw_call_text(call, name);
    char *pattern = text ? gw_arena_alloc(&call->arena, strlen(text) + 1, 4) : NULL;
    for (char *end = pattern; text && *text; text++) {
        if (strchr("*?[\\", *text))
            end = mempcpy(end, (const char[]){ '[', *text, *text, ']' }, 4);
        else
            *end++ = *text;
    }
    return pattern;
}

void gw_call_source(struct gw_call *call, struct gw_filter *filter)
{
    filter->source = gw_call_pattern(call, "source");
}

int gw_call_time(struct gw_call *call, const char *name, int64_t *time_ns)
{
    const char *text = gw_call_text(call, name);
    if (!text)
        return 0;
    char *end;
    *time_ns = strtoll(text, &end, 10);
    if (*end || *time_ns <= GW_TIME_MIN || *time_ns >= GW_TIME_MAX)
        return GW_REFUSE(call, "%s: \"%s\" is not a time in nanoseconds", name, text);
    return 0;
}

static void widen(void *ctx, const struct gw_stored_trace *trace)
{
    struct gw_filter *all = ctx;
    if (trace->begin_ns > trace->end_ns)
        return;
    all->from_ns = GW_MIN(all->from_ns, trace->begin_ns);
    all->to_ns = GW_MAX(all->to_ns, GW_MIN(trace->end_ns + 1, GW_TIME_MAX));
}

int gw_call_range(struct gw_call *call, struct gw_filter *filter)
{
    const char *last = gw_call_text(call, "last");
    const bool has_from = gw_call_text(call, "from"), has_to = gw_call_text(call, "to");
    struct gw_filter all = { .from_ns = GW_TIME_MAX, .to_ns = GW_TIME_MIN };
    gw_call_source(call, filter);
    if (!(has_from && has_to) && gw_store_traces(call->reader, filter, widen, &all, &call->err) < 0)
        return -1;
    filter->from_ns = all.from_ns < all.to_ns ? all.from_ns : 0;
    filter->to_ns = all.from_ns < all.to_ns ? all.to_ns : 1;
    if (gw_call_time(call, "from", &filter->from_ns) < 0 || gw_call_time(call, "to", &filter->to_ns) < 0)
        return -1;
    int64_t last_ns = 0;
    if (last && gw_parse_duration(last, &last_ns, &call->err) < 0)
        return GW_REFUSE(call, "last");
    if (last && last_ns < filter->to_ns - filter->from_ns)
        filter->from_ns = filter->to_ns - last_ns;
    if (filter->from_ns < filter->to_ns)
        return 0;
    if (has_from && has_to)
        return GW_REFUSE(call, "from is not before to");
    if (has_from)
        filter->to_ns = filter->from_ns + 1;
    else
        filter->from_ns = filter->to_ns - 1;
    return 0;
}

struct gw_filter gw_call_unbounded(const struct gw_call *call, struct gw_filter filter)
{
    if (!gw_call_text(call, "from") && !gw_call_text(call, "last"))
        filter.from_ns = GW_TIME_MIN;
    if (!gw_call_text(call, "to"))
        filter.to_ns = GW_TIME_MAX;
    return filter;
}

void gw_call_put_range(struct gw_call *call, const struct gw_filter *filter)
{
    gw_json_int(&call->out, "{\"from_ns\":", filter->from_ns);
    gw_json_int(&call->out, GW_KEY("to_ns"), filter->to_ns);
}

const char *gw_api_member(struct gw_arena *arena, const char *record, const char *key)
{
    const char *member = strstr(record, key), *start = member ? member + strlen(key) : "";
    json_error_t end;
    /* jansson only finds the end. It has no integers past INT64_MAX, so the text is kept as it is. */
    json_t *value = json_loads(start, JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, &end);
    const char *text = value ? gw_arena_strndup(arena, start, (size_t)end.position) : NULL;
    json_decref(value);
    return text;
}

double gw_column_of(const struct gw_filter *filter, size_t columns, int64_t time_ns)
{
    const int64_t inside_ns = GW_CLAMP(time_ns, filter->from_ns, filter->to_ns) - filter->from_ns;
    return (double)inside_ns / (double)(filter->to_ns - filter->from_ns) * (double)columns;
}
