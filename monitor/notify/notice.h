/* One record of an alert, kept for as long as a destination needs it, and the forms in which it leaves. */
#pragma once

#include "monitor/notify/settings.h"
#include "monitor/records/record.h"

struct gw_notice {
    unsigned references;
    uint64_t key; /* A hash of its labels. */
    uint64_t id;
    unsigned update;
    uint64_t serial;                   /* What the store knows it by. They rise, and 0 is for one that is not kept. */
    uint64_t commit, patient_until_ms; /* It should not leave before that commit is done, or else that time. */
    enum gw_rule rule;
    enum gw_severity severity;
    bool is_resolved, is_update, is_replayed, is_stopped, is_superseded;
    int64_t raised_ns, made_ns, resolved_ns;
    int64_t told_ns; /* When its alert's first notice was made. 0 if that is not known. */
    uint64_t events_lost, packets_lost;
    char *source, *subject, *message, *advice; /* subject and advice may be NULL. */
    char *host;
    char *labels;        /* The user's own, as JSON members that each start with a comma. */
    char *json;          /* The record, with those labels and a newline. */
    uint64_t expires_ms; /* When to stop taking it for firing. */
};

/* For these, an alert must have a host. */
uint64_t gw_notice_key(const struct gw_origin *origin, const struct gw_alert *alert);

/* The caller has the one reference. */
struct gw_notice *gw_notice_new(const struct gw_origin *origin, const struct gw_alert *alert, const char *labels);
struct gw_notice *gw_notice_parse(const char *json);                   /* From its `json`. NULL if that is none. */
struct gw_notice *gw_notice_as_firing(const struct gw_notice *notice); /* A copy, for Alertmanager only. */
struct gw_notice *gw_notice_keep(struct gw_notice *notice);
void gw_notice_release(struct gw_notice *notice);

/* `firing warning events_lost host/session: message`, printable and with no newline. */
void gw_notice_line(struct gw_text *out, const struct gw_notice *notice);
void gw_notice_syslog(struct gw_text *out, const struct gw_notice *notice);
void gw_notice_journal(struct gw_text *out, const struct gw_notice *notice);

/* An item of Alertmanager's list. One that is firing lapses at lapses_ns, unless it is sent again. */
void gw_notice_alertmanager(struct gw_text *out, const struct gw_notice *notice, int64_t lapses_ns);
