#include "monitor/settings/values.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define HOUR_NS (3600 * GW_NS_PER_S)

/* Takes digits with an optional fraction, times a unit. Exact, which a double would not be. */
static bool take_scaled(const char **at, int64_t unit, int64_t *value)
{
    const char *start = *at;
    for (*value = 0; isdigit((uint8_t) * *at); ++*at)
        if (__builtin_mul_overflow(*value, 10, value) || __builtin_add_overflow(*value, **at - '0', value))
            return false;
    if (__builtin_mul_overflow(*value, unit, value) || *value >= GW_TIME_MAX - unit)
        return false;
    if (**at == '.')
        for (++*at; isdigit((uint8_t) * *at); ++*at)
            *value += (unit /= 10) * (**at - '0');
    return *at > start + (*start == '.');
}

int gw_parse_duration(const char *text, int64_t *ns, struct gw_error *err)
{
    static const struct {
        const char *name;
        int64_t ns;
    } units[] = { { "ns", 1 },           { "us", 1000 },          { "\u00b5s", 1000 },
                  { "\u03bcs", 1000 },   { "ms", GW_NS_PER_MS },  { "s", GW_NS_PER_S },
                  { "m", HOUR_NS / 60 }, { "min", HOUR_NS / 60 }, { "h", HOUR_NS },
                  { "d", 24 * HOUR_NS } };
    const char *number_end = text + strspn(text, "0123456789."), *at = text;
    /* The page puts a no-break space there. */
    const char *unit = number_end + (strncmp(number_end, "\u00a0", 2) == 0 ? 2 : *number_end == ' ');
    for (size_t i = 0; i < GW_COUNT(units); i++)
        if (strcasecmp(unit, units[i].name) == 0 && take_scaled(&at, units[i].ns, ns) && at == number_end)
            return 0;
    return GW_FAIL(err, "\"%s\" is not a duration; give a number and a unit, as in 250ms, 2s or 5m", text);
}

/* Takes a fixed number of digits, and then one of the separators if any are given. */
static bool take_field(const char **at, int digits, int max, const char *separators, int *value)
{
    for (*value = 0; digits-- && *value <= max; ++*at) {
        if (!isdigit((uint8_t) * *at))
            return false;
        *value = 10 * *value + **at - '0';
    }
    if (separators && (!**at || !strchr(separators, *(*at)++)))
        return false;
    return *value <= max;
}

static bool take_time_of_day(const char **at, int64_t *ns)
{
    int hour, minute;
    *ns = 0;
    if (!take_field(at, (*at)[0] && (*at)[1] == ':' ? 1 : 2, 23, ":", &hour) || !take_field(at, 2, 59, NULL, &minute))
        return false;
    if (**at == ':') {
        ++*at;
        if (!take_scaled(at, GW_NS_PER_S, ns) || *ns >= 61 * GW_NS_PER_S)
            return false;
    }
    *ns += (hour * 60 + minute) * (HOUR_NS / 60);
    return true;
}

static int64_t local_ns(struct tm day, int64_t time_of_day_ns)
{
    const int seconds = (int)(time_of_day_ns / GW_NS_PER_S);
    day.tm_hour = seconds / 3600;
    day.tm_min = seconds / 60 % 60;
    day.tm_sec = seconds % 60;
    day.tm_isdst = -1;
    return mktime(&day) * GW_NS_PER_S + time_of_day_ns % GW_NS_PER_S;
}

static bool take_date(const char *at, int64_t *ns)
{
    int year, month, day, hours = 0, minutes = 0;
    int64_t time_of_day_ns = 0;
    if (!take_field(&at, 4, 2100, "-", &year) || !take_field(&at, 2, 12, "-", &month) ||
        !take_field(&at, 2, 31, NULL, &day))
        return false;
    if (*at && (!strchr("Tt ", *at++) || !take_time_of_day(&at, &time_of_day_ns)))
        return false;
    struct tm date = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
    const int64_t midnight_utc = timegm(&date);
    if (year < 1900 || date.tm_mday != day || date.tm_mon != month - 1)
        return false;
    const char zone = *at;
    at += zone != '\0';
    if ((zone == '+' || zone == '-') && take_field(&at, 2, 23, NULL, &hours)) {
        at += *at == ':';
        if (*at && !take_field(&at, 2, 59, NULL, &minutes))
            return false;
    } else if (zone && zone != 'Z' && zone != 'z') {
        return false;
    }
    const int64_t offset_ns = (zone == '-' ? -1 : 1) * (int64_t)(hours * 60 + minutes) * (HOUR_NS / 60);
    *ns = zone ? midnight_utc * GW_NS_PER_S + time_of_day_ns - offset_ns : local_ns(date, time_of_day_ns);
    return !*at;
}

int gw_parse_moment(const char *text, int64_t now_ns, struct gw_moment *moment, struct gw_error *err)
{
    *moment = (struct gw_moment){ .kind = *text == '+' ? GW_MOMENT_FROM_START : GW_MOMENT_ABSOLUTE };
    if (*text == '+' || *text == '-') {
        if (gw_parse_duration(text + 1, &moment->ns, err) < 0)
            return -1;
        moment->ns = *text == '+' ? moment->ns : now_ns - moment->ns;
        return 0;
    }
    const char *number = text, *clock = text;
    if ((take_scaled(&number, strchr(text, '.') ? GW_NS_PER_S : 1, &moment->ns) && !*number) ||
        take_date(text, &moment->ns))
        return 0;
    moment->kind = GW_MOMENT_TIME_OF_DAY;
    if (take_time_of_day(&clock, &moment->ns) && !*clock)
        return 0;
    return GW_FAIL(err,
                   "\"%s\" is not a time; give nanoseconds, 2026-03-01T03:12:00Z, a local 03:12:00.5, +2s from the "
                   "trace's start, or -5m from now",
                   text);
}

int64_t gw_moment_resolve(const struct gw_moment *moment, int64_t start_ns)
{
    if (moment->kind != GW_MOMENT_TIME_OF_DAY)
        return GW_MIN(moment->ns + (moment->kind == GW_MOMENT_FROM_START ? start_ns : 0), GW_TIME_MAX);
    const time_t seconds = (time_t)((start_ns - HOUR_NS) / GW_NS_PER_S);
    struct tm day = { 0 };
    localtime_r(&seconds, &day);
    day.tm_mday += local_ns(day, moment->ns) < start_ns - HOUR_NS;
    return GW_MIN(local_ns(day, moment->ns), GW_TIME_MAX);
}

int gw_parse_size(const char *text, uint64_t *bytes, struct gw_error *err)
{
    static const char units[] = "kmgt";
    const char *number_end = text + strspn(text, "0123456789."), *suffix = number_end + (*number_end == ' ');
    const char *unit = *suffix ? strchr(units, tolower((uint8_t)*suffix)) : NULL, *at = text;
    const unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;
    suffix += unit != NULL;
    int64_t thousandths;
    if ((!*suffix || strcasecmp(suffix, "b") == 0 || (unit && strcasecmp(suffix, "ib") == 0)) &&
        take_scaled(&at, 1000, &thousandths) && at == number_end && (unit || !strchr(text, '.')) &&
        thousandths / 1000 < GW_TIME_MAX >> shift) {
        *bytes = ((uint64_t)(thousandths / 1000) << shift) + ((uint64_t)(thousandths % 1000) << shift) / 1000;
        return 0;
    }
    return GW_FAIL(err, "\"%s\" is not a size; give bytes, or a number and a unit, as in 64k, 500M or 2G", text);
}

int gw_parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count, struct gw_error *err)
{
    const char *at = text;
    int64_t value;
    if (strchr(text, '.') || !take_scaled(&at, 1, &value) || *at || (uint64_t)value < min || (uint64_t)value > max)
        return GW_FAIL(err, "\"%s\" is not a whole number from %" PRIu64 " to %" PRIu64, text, min, max);
    *count = (uint64_t)value;
    return 0;
}

int gw_parse_bool(const char *text, bool *value, struct gw_error *err)
{
    static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "n", "y", "0", "1" };
    for (size_t i = 0; i < GW_COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2;
            return 0;
        }
    }
    return GW_FAIL(err, "\"%s\" is neither true nor false", text);
}

int gw_parse_share(const char *text, double *share, struct gw_error *err)
{
    char *end;
    *share = strtod(text, &end);
    const bool is_percent = strcmp(end + (*end == ' '), "%") == 0;
    /* A bare 1 could be all events, or one in a hundred. */
    if (end == text || (*end && !is_percent) || !(*share >= 0) || (is_percent ? *share > 100 : *share >= 1))
        return GW_FAIL(err, "\"%s\" is not a share; give a percentage, as in 1%%, or a fraction below 1, as in 0.01",
                       text);
    *share /= is_percent ? 100 : 1;
    return 0;
}

#define DURATION_MS_MAX (UINT64_C(7) * 86400 * 1000)

int gw_parse_ms(const char *text, uint64_t min_ms, uint64_t *ms, struct gw_error *err)
{
    int64_t ns = 0;
    if (strcmp(text, "0") != 0 && gw_parse_duration(text, &ns, err) < 0)
        return -1;
    *ms = (uint64_t)(ns / GW_NS_PER_MS);
    if (*ms < min_ms)
        return GW_FAIL(err, "%s is less than the least, %gs", text, (double)min_ms / 1000);
    return *ms <= DURATION_MS_MAX ? 0 : GW_FAIL(err, "%s is more than the most, 7d", text);
}
