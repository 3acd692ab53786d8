#include "monitor/format/words.h"

#include "monitor/format/models.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

struct gw_words gw_words_format(const char *format, ...)
{
    struct gw_words result;
    va_list args;
    va_start(args, format);
    vsnprintf(result.text, sizeof result.text, format, args);
    va_end(args);
    return result;
}

struct gw_words gw_words_count(uint64_t count)
{
    return count < 1000 ? gw_words_format("%" PRIu64, count)
                        : gw_words_format("%s,%03u", gw_words_count(count / 1000).text, (unsigned)(count % 1000));
}

struct gw_words gw_words_counted(uint64_t count, const char *noun)
{
    return gw_words_format("%s %s%s", gw_words_count(count).text, noun, count == 1 ? "" : "s");
}

struct gw_words gw_words_duration(int64_t ns)
{
    if (ns < 1000)
        return gw_words_format("%" PRId64 " ns", ns);
    static const char *const units[] = { "us", "ms", "s" };
    size_t unit = 0;
    double value = (double)ns / 1000;
    for (; unit + 1 < GW_COUNT(units) && value >= 999.5; unit++)
        value /= 1000;
    return gw_words_format("%.*f %s", value < 100 ? 2 : 0, value, units[unit]);
}

struct gw_words gw_words_range(int64_t min_ns, int64_t max_ns)
{
    const struct gw_words least = gw_words_duration(min_ns), most = gw_words_duration(max_ns);
    return strcmp(least.text, most.text) == 0 ? least : gw_words_format("%s to %s", least.text, most.text);
}

struct gw_words gw_words_estimate(int64_t min_ns, int64_t estimate_ns, int64_t max_ns)
{
    const struct gw_words range = gw_words_range(min_ns, max_ns), estimate = gw_words_duration(estimate_ns);
    return strcmp(range.text, estimate.text) == 0 ? range : gw_words_format("about %s (%s)", estimate.text, range.text);
}

struct gw_words gw_words_span(uint64_t ms)
{
    const uint64_t seconds = ms / 1000, minutes = seconds / 60;
    if (seconds < 10)
        return ms < 1000 ? gw_words_format("%" PRIu64 " ms", ms) : gw_words_format("%.1f s", (double)ms / 1000);
    if (minutes < 2)
        return gw_words_format("%" PRIu64 " s", seconds);
    return minutes < 60 ? gw_words_format("%" PRIu64 " min %" PRIu64 " s", minutes, seconds % 60)
                        : gw_words_format("%" PRIu64 " h %" PRIu64 " min", minutes / 60, minutes % 60);
}

struct gw_words gw_words_percent(double share)
{
    if (share <= 0 || share >= 1)
        return gw_words_format(share <= 0 ? "0%%" : "100%%");
    if (share < 0.0001 || share > 0.9999)
        return gw_words_format(share < 0.5 ? "under 0.01%%" : "over 99.99%%");
    return gw_words_format("%.*f%%", share < 0.01 || share > 0.99 ? 2 : 1, 100 * share);
}

static struct gw_words stamp(int64_t time_ns, bool is_utc, bool has_date)
{
    const int64_t fraction_ns = (time_ns % GW_NS_PER_S + GW_NS_PER_S) % GW_NS_PER_S;
    const time_t seconds = (time_t)((time_ns - fraction_ns) / GW_NS_PER_S);
    struct tm at = { 0 };
    (is_utc ? gmtime_r : localtime_r)(&seconds, &at);
    const struct gw_words date =
        gw_words_format("%04d-%02d-%02d%c", at.tm_year + 1900, at.tm_mon + 1, at.tm_mday, is_utc ? 'T' : ' ');
    return gw_words_format("%s%02d:%02d:%02d.%0*d%s", has_date ? date.text : "", at.tm_hour, at.tm_min, at.tm_sec,
                           is_utc ? 3 : 6, (int)(fraction_ns / (is_utc ? GW_NS_PER_MS : 1000)), is_utc ? "Z" : "");
}

struct gw_words gw_words_clock(int64_t time_ns)
{
    return stamp(time_ns, false, false);
}

struct gw_words gw_words_date(int64_t time_ns)
{
    return stamp(time_ns, false, true);
}

struct gw_words gw_words_moment(int64_t time_ns, int64_t now_ns)
{
    const struct gw_words date = gw_words_date(time_ns);
    return strncmp(date.text, gw_words_date(now_ns).text, strcspn(date.text, " ")) == 0 ? gw_words_clock(time_ns)
                                                                                        : date;
}

struct gw_words gw_words_rfc3339(int64_t time_ns)
{
    return stamp(time_ns, true, true);
}

struct gw_words gw_words_datum(const struct gw_datum *datum)
{
    switch (datum->kind) {
    case GW_FIELD_UNSIGNED:
        return gw_words_format("%" PRIu64, datum->value.u);
    case GW_FIELD_SIGNED:
        return gw_words_format("%" PRId64, datum->value.i);
    case GW_FIELD_REAL:
        return gw_words_format("%g", datum->value.real);
    case GW_FIELD_TEXT:
        return gw_words_format("%.*s", (int)GW_MIN(datum->value.len, 128), datum->value.text);
    default:
        return gw_words_format("%s", "");
    }
}

struct gw_words gw_words_state(const char *state, const struct gw_datum *detail)
{
    const struct gw_words value = gw_words_datum(detail);
    return gw_words_format("%s%s%s", state ? state : "unknown", value.text[0] ? " " : "", value.text);
}

struct gw_words gw_words_subject(const char *model, int64_t tid, const char *comm, const char *key)
{
    const enum gw_kernel_model number = key[0] ? gw_model_number(model) : GW_MODEL_THREAD;
    if (number == GW_MODEL_CPU)
        return gw_words_format("CPU %s", key);
    if (key[0])
        return gw_words_format(gw_model_is_per_cpu(number) ? "%s on CPU %s" : "%s %s", model, key);
    return comm && comm[0] ? gw_words_format("%.*s (%" PRId64 ")", GW_COMM_BYTES, comm, tid)
                           : gw_words_format("thread %" PRId64, tid);
}

static void add_cpus(struct gw_text *text, const struct gw_alert *alert)
{
    const size_t shown = GW_MIN(alert->cpu_count, 4);
    for (size_t i = 0; i < shown; i++)
        gw_text_printf(text, "%s%" PRIu32, i ? ", " : shown > 1 ? " on CPUs " : " on CPU ", alert->cpus[i]);
    gw_text_put(text, alert->cpu_count > shown ? " and more" : "");
}

void gw_words_loss(struct gw_text *text, const struct gw_alert *alert)
{
    if (alert->events_lost)
        gw_text_printf(text, "%s%s%s", alert->is_count_short ? "at least " : "",
                       gw_words_counted(alert->events_lost, "event").text, alert->packets_lost ? " and " : "");
    if (alert->packets_lost)
        gw_text_put(text, gw_words_counted(alert->packets_lost, "packet").text);
    gw_text_put(text, alert->events_lost || alert->packets_lost ? "" : "events");
    gw_text_put(text, alert->rule == GW_RULE_EVENTS_UNREAD      ? " not read by gapwatch"
                      : alert->rule == GW_RULE_LOSS_UNRECOVERED ? " lost for good"
                                                                : " lost");
    add_cpus(text, alert);
    gw_text_printf(text, " in %s", gw_words_counted(alert->gap_count, "gap").text);
}

void gw_words_recovered(struct gw_text *text, const struct gw_alert *alert)
{
    if (alert->rule == GW_RULE_LOSS_UNRECOVERED)
        gw_text_printf(text, "; %s", gw_words_recovery(alert->why_unrecovered));
    else if (gw_alert_is_wholly_recovered(alert))
        gw_text_put(text, "; all recovered");
    else if (alert->events_recovered)
        gw_text_printf(text, "; %s recovered", gw_words_count(alert->events_recovered).text);
}

void gw_words_alert(struct gw_text *text, const struct gw_alert *alert)
{
    if (alert->message) {
        gw_text_put(text, alert->message);
        return;
    }
    gw_text_put(text, alert->is_stopped ? GW_STILL_FIRING : "");
    if (alert->rule == GW_RULE_INCOHERENCE || alert->rule == GW_RULE_STATE_CORRUPTED) {
        gw_text_printf(text, "%s %s, from %s", gw_words_counted(alert->incoherences, "incoherence").text,
                       alert->rule == GW_RULE_INCOHERENCE ? "that no counted loss explains" : "caused by loss",
                       gw_words_moment(alert->begin_ns, alert->raised_ns).text);
        return;
    }
    if (alert->rule == GW_RULE_LOSS_SUSTAINED)
        gw_text_printf(text, "loss %s on for %s: ", alert->is_resolved ? "went" : "has gone",
                       gw_words_span((uint64_t)((alert->end_ns - alert->begin_ns) / GW_NS_PER_MS)).text);
    gw_words_loss(text, alert);
    gw_text_printf(text, ", %s to %s", gw_words_moment(alert->begin_ns, alert->raised_ns).text,
                   gw_words_moment(alert->end_ns, alert->begin_ns).text);
    gw_text_put(text, alert->is_replayed ? ", before gapwatch began to watch" : "");
    gw_words_recovered(text, alert);
    if (alert->incoherences)
        gw_text_printf(text, "; %s, %s inferred", gw_words_counted(alert->incoherences, "incoherence").text,
                       gw_words_counted(alert->inferred, "event").text);
}

void gw_words_message(struct gw_text *text, const struct gw_alert *alert)
{
    gw_words_alert(text, alert);
    if (alert->case_count && !alert->message) {
        gw_text_put(text, "; ");
        gw_words_case(text, alert->cases);
    }
}

const char *gw_words_recovery(enum gw_recovery_result result)
{
    static const char *const words[] = {
        [GW_RECOVERY_WHOLE] = "all of it was recovered",
        [GW_RECOVERY_PARTIAL] = "only the recorder's kinds of events came back",
        [GW_RECOVERY_NOT_SPANNED] = "the recorder does not reach there",
        [GW_RECOVERY_MISMATCHED] = "the recorder's events do not agree with the trace",
        [GW_RECOVERY_NOT_RECORDED] = "the recorder does not record those events",
        [GW_RECOVERY_LATE] = "the snapshot came too late",
        [GW_RECOVERY_STOPPED] = "gapwatch was stopped first",
    };
    return words[result];
}
