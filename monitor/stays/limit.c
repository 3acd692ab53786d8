#include "monitor/stays/limit.h"

#include "monitor/records/patterns.h"
#include "monitor/settings/values.h"

#include <stdlib.h>

#define TEXT_BYTES_MAX 200
#define EXAMPLES "as in 'wakeup:cyclictest<1ms' or 'syscall:fsync:p99<20ms'"

static const struct {
    const char *name;
    uint32_t millionths;
} figures[GW_FIGURE_COUNT] = { { "p50", 500000 }, { "p90", 900000 }, { "p99", 990000 }, { "max", 1000000 } };

const char *gw_figure_name(enum gw_figure figure)
{
    return figures[figure].name;
}

uint32_t gw_figure_millionths(enum gw_figure figure)
{
    return figures[figure].millionths;
}

static bool is_number(const char *pattern, int64_t number)
{
    char *end;
    return pattern[0] >= '0' && pattern[0] <= '9' && strtoll(pattern, &end, 10) == number && !*end;
}

struct gw_who gw_who_named(const char *measure, const char *name)
{
    return gw_measure_named(measure).wait == GW_WAIT_UNKNOWN ? (struct gw_who){ name } : (struct gw_who){ NULL, name };
}

bool gw_who_takes_name(const struct gw_who *who, const struct gw_measure *measure, const struct gw_stay_name *name)
{
    const char *text = measure->state ? name->name : name->state;
    return !who->name || gw_name_matches(who->name, text ? text : "") || is_number(who->name, name->number);
}

bool gw_who_takes_instance(const struct gw_who *who, int64_t tid, const char *comm, const char *key, const char *name)
{
    const char *pattern = who->instance;
    return !pattern || gw_comm_matches(pattern, comm ? comm : "") || is_number(pattern, tid) ||
           (key && gw_name_matches(pattern, key)) || (name && gw_name_matches(pattern, name));
}

/* Takes the figure off the end of WHO. Names have colons too, as kworker/0:1 has. */
static int take_figure(char *who, enum gw_figure *figure, struct gw_error *err)
{
    char *colon = strrchr(who, ':');
    *figure = GW_MAXIMUM;
    for (enum gw_figure i = 0; colon && i < GW_FIGURE_COUNT; i++) {
        if (strcmp(colon + 1, figures[i].name) == 0) {
            *figure = i;
            *colon = '\0';
            return 0;
        }
    }
    if (colon && colon[1] == 'p' && colon[2] && !colon[2 + strspn(colon + 2, "0123456789.")])
        return GW_FAIL(err, "the figure \"%s\" is not p50, p90, p99 or max", colon + 1);
    return 0;
}

static int parse(char *text, struct gw_limit *limit, struct gw_error *err)
{
    char *time = strrchr(text, '<'), *who = strchr(text, ':');
    if (!time || !who || who > time || who == text)
        return GW_FAIL(err, "it is not WHAT:WHO[:FIGURE]<TIME, in quotes, " EXAMPLES);
    for (char *end = time; end > who && (*end == '<' || *end == ' '); end--)
        *end = '\0';
    *who++ = '\0';
    time++;
    if (gw_parse_duration(time + strspn(time, " "), &limit->ns, err) < 0 || take_figure(who, &limit->figure, err) < 0)
        return -1;
    if (limit->ns <= 0)
        return GW_FAIL(err, "nothing lasts less than 0");
    limit->measure = gw_measure_named(text);
    char *slash = limit->measure.is_per_cpu ? NULL : strchr(who, '/');
    if (gw_measure_is_wait(&limit->measure)) {
        limit->who.instance = who;
    } else {
        limit->who = (struct gw_who){ who, slash ? slash + 1 : NULL };
        if (slash)
            *slash = '\0';
    }
    if (!who[0] || (limit->who.instance && !limit->who.instance[0]))
        return GW_FAIL(err, "a name is empty; * takes every one");
    return 0;
}

int gw_limits_add(struct gw_limits *limits, const char *text, struct gw_error *err)
{
    for (size_t i = 0; i < limits->all.len; i++)
        if (strcmp(limits->all.at[i].text, text) == 0)
            return 0;
    if (limits->all.len == GW_LIMITS_MAX)
        return GW_FAIL(err, "there can be at most %d limits", GW_LIMITS_MAX);
    if (strlen(text) > TEXT_BYTES_MAX)
        return GW_FAIL(err, "a limit can be at most %d bytes long; a * can stand for part of a name", TEXT_BYTES_MAX);
    struct gw_limit limit = { gw_arena_strdup(&limits->texts, text) };
    if (parse(gw_arena_strdup(&limits->texts, text), &limit, err) < 0)
        return GW_FAIL(err, "\"%s\"", text);
    *GW_PUSH(limits->all) = limit;
    return 0;
}

void gw_limits_fini(struct gw_limits *limits)
{
    free(limits->all.at);
    gw_arena_fini(&limits->texts);
    *limits = (struct gw_limits){ 0 };
}
