/* Numbers, times and findings in words. Each result is a value, so it can be used straight in a call to printf. */
#pragma once

#include "monitor/records/record.h"

struct gw_words {
    char text[160];
};

struct gw_words gw_words_format(const char *format, ...) GW_PRINTF(1, 2); /* Cut to fit. */

struct gw_words gw_words_count(uint64_t count);                     /* 1,234,567 */
struct gw_words gw_words_counted(uint64_t count, const char *noun); /* 1 gap, 2 gaps */
struct gw_words gw_words_duration(int64_t ns);                      /* 4.75 ms */
struct gw_words gw_words_span(uint64_t ms);                         /* 13 s, 2 h 5 min */
struct gw_words gw_words_percent(double share);                     /* Reads 0% or 100% only if it is exactly that. */
struct gw_words gw_words_clock(int64_t time_ns);                    /* Local time of day, to the microsecond. */
struct gw_words gw_words_date(int64_t time_ns);                     /* The same, after the date. */
struct gw_words gw_words_rfc3339(int64_t time_ns);                  /* UTC, to the millisecond. */
struct gw_words gw_words_moment(int64_t time_ns, int64_t now_ns);   /* The clock; on another day, after the date. */
struct gw_words gw_words_datum(const struct gw_datum *datum);

/* Both give one figure when the bounds meet. */
struct gw_words gw_words_range(int64_t min_ns, int64_t max_ns);                         /* 1.20 ms to 3.85 ms */
struct gw_words gw_words_estimate(int64_t min_ns, int64_t estimate_ns, int64_t max_ns); /* about 2.00 ms (that range) */

/* A state by the names of the records, as in "softirq 3", and for a person, as in "in NET_RX". */
struct gw_words gw_words_state(const char *state, const struct gw_datum *detail);
struct gw_words gw_words_doing(const char *model_name, const char *state, const struct gw_datum *detail);
struct gw_words gw_words_softirq(uint64_t vector); /* NET_RX */
struct gw_words gw_words_waker(const struct gw_waker *waker,
                               const char *comm); /* a timer on CPU 0. comm may be NULL. */
struct gw_words gw_words_subject(const char *model, int64_t tid, const char *comm, const char *key);

void gw_words_incoherence(struct gw_text *text, const struct gw_incoherence *found); /* its wake-up was lost */
void gw_words_case(struct gw_text *text, const struct gw_case *found);               /* The same, after a name. */

void gw_words_loss(struct gw_text *text, const struct gw_alert *alert); /* 7 events lost on CPU 3 in 1 gap */
void gw_words_alert(struct gw_text *text,
                    const struct gw_alert *alert); /* The one sentence that says what it is about. */
void gw_words_message(struct gw_text *text, const struct gw_alert *alert); /* That sentence, and the first case. */

/* What may hide something. Without a gap it is a pause, or the time before or after a stream. */
static inline const char *gw_words_hole(bool is_gap)
{
    return is_gap ? "a gap" : "untraced time";
}

const char *gw_words_recovery(enum gw_recovery_result result);
void gw_words_recovered(struct gw_text *text, const struct gw_alert *alert); /* After a semicolon, if anything. */
