/* Numbers, times and findings in words. Each result is a value, so it can be used straight in a call to printf. */
#pragma once

#include "monitor/records/record.h"

struct gw_words {
    char text[160];
};

struct gw_words gw_words_count(uint64_t count);                     /* 1,234,567 */
struct gw_words gw_words_counted(uint64_t count, const char *noun); /* 1 gap, 2 gaps */
struct gw_words gw_words_duration(int64_t ns);                      /* 4.75 ms */
struct gw_words gw_words_span(uint64_t ms);                         /* 13 s, 2 h 5 min */
struct gw_words gw_words_percent(double share);                     /* Reads 0% or 100% only if it is exactly that. */
struct gw_words gw_words_clock(int64_t time_ns);                    /* Local time of day, to the microsecond. */
struct gw_words gw_words_date(int64_t time_ns);                     /* The same, after the date. */
struct gw_words gw_words_rfc3339(int64_t time_ns);                  /* UTC, to the millisecond. */
struct gw_words gw_words_datum(const struct gw_datum *datum);
struct gw_words gw_words_state(const char *state, const struct gw_datum *detail);
struct gw_words gw_words_subject(const char *model, int64_t tid, const char *comm, const char *key);

/* The one sentence that says what an alert is about. */
void gw_words_alert(struct gw_text *text, const struct gw_alert *alert);
void gw_words_case(struct gw_text *text, const struct gw_case *found);
void gw_words_message(struct gw_text *text, const struct gw_alert *alert); /* That sentence, and the first case. */

const char *gw_words_recovery(enum gw_recovery_result result);
