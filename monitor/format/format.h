/* The two ways to write a record: one line of JSON, or a few lines for a person. */
#pragma once

#include "monitor/records/record.h"

/* The types that are too many to show unless they are asked for. */
#define GW_BULK_RECORDS (1U << GW_OUT_INTERVAL | 1U << GW_OUT_INFERRED | 1U << GW_OUT_THREAD)

static inline const char *gw_record_type_name(enum gw_record_type type)
{
    static const char *const names[] = {
#define X(id, name) name,
        GW_RECORD_TYPES(X)
#undef X
    };
    return names[type];
}

/* `record` is the struct that goes with the type. */
void gw_format_json(struct gw_text *out, enum gw_record_type type, const struct gw_origin *origin, const void *record);

enum gw_detail {
    GW_DETAIL_FULL,
    GW_DETAIL_BRIEF, /* An incident or a verdict with one fix, in lines that fit a terminal. */
    GW_DETAIL_LEAST, /* The first line of each. */
};

struct gw_style {
    enum gw_detail detail;
    bool has_colour;
    bool has_tables; /* CPU time and latency per thread, after the verdict. */
    /* The threads in those tables. With neither, the top ones. */
    const char *const *comms;
    const int64_t *tids;
    size_t comm_count, tid_count;
};

void gw_format_human(struct gw_text *out, const struct gw_style *style, enum gw_record_type type,
                     const struct gw_origin *origin, const void *record);

/* What the alerts about a source have already said, which its verdict then leaves out. */
struct gw_told {
    uint64_t incidents, incoherences; /* Of those that are over. */
    size_t lines;                     /* That they, and the notices about its traces, have taken. */
    bool has_advice;
    uint64_t gist;
};

static inline bool gw_told_advice(const struct gw_told *told, const struct gw_advice_text *advice)
{
    return told->has_advice && told->gist == advice->gist;
}

void gw_format_verdict(struct gw_text *out, const struct gw_style *style, const struct gw_origin *origin,
                       const struct gw_summary *summary, const struct gw_told *told);

/* Adds an alert's first line, around the sentence in `line`, which it changes. */
void gw_format_alert_line(struct gw_text *out, const struct gw_style *style, const struct gw_origin *origin,
                          const struct gw_alert *alert, struct gw_text *line);

#define GW_PLAIN ""
#define GW_BOLD "1"
#define GW_RED "1;31"
#define GW_GREEN "32"
#define GW_YELLOW "33"

/* Adds a line whose label is in colour, if there is colour. Both parts are made printable. */
void gw_format_line(struct gw_text *out, const struct gw_style *style, const char *colour, const char *label,
                    const char *format, ...) GW_PRINTF(5, 6);

#define GW_BRIEF_LINES 12 /* For all that is said of one source. */
#define GW_ADVICE_LINES 2 /* Advice always gets so many of them. */

/* Adds its lines, indented. In brief, only the first, cut down to lines_max, and any commands that go with it. */
void gw_format_advice(struct gw_text *out, const struct gw_style *style, const struct gw_advice_text *advice,
                      size_t lines_max);

size_t gw_format_lines_since(const struct gw_text *out, size_t start);

/* trace_id may be NULL. The origin borrows both texts. */
void gw_origin_init(struct gw_origin *origin, const char *source, const char *trace_id);
void gw_origin_fini(struct gw_origin *origin);
