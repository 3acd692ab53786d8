/* The rules of a running command. Every call is made on the thread that makes records. */
#pragma once

#include "monitor/records/record.h"

#include <uv.h>

struct gw_alert_service;
struct gw_analysis;
struct gw_source;
struct gw_store_service;

/* All of it outlives the service. */
struct gw_alert_opts {
    uv_loop_t *loop; /* May be NULL. */
    struct gw_analysis *analysis;
    const char *host;
    bool is_service, is_collector; /* The first runs until it is stopped. */
    bool has_series;               /* Someone may ask for the metrics. */
    void *ctx;
    bool (*is_firing)(void *ctx, enum gw_rule rule, const char *source); /* As far as the destinations know. */
};

struct gw_alert_service *gw_alert_service_new(const struct gw_alert_opts *opts, const struct gw_rules *rules);
void gw_alert_service_configure(struct gw_alert_service *service, const struct gw_rules *rules);
void gw_alert_service_tick(struct gw_alert_service *service, uint64_t now_ms);
void gw_alert_service_stop(struct gw_alert_service *service);
void gw_alert_service_free(struct gw_alert_service *service); /* Once the loop has run out. */

void gw_alerts_watch_disk(struct gw_alert_service *service, const char *path); /* Before the first tick. */
struct gw_alerts *gw_alerts_of(const struct gw_alert_service *service,
                               const struct gw_source *source); /* An open one's. */

/* A condition is known by its rule, its source and its subject, which become its labels: keep ids and times out of
 * them. source is `hostname/session`, or else the host, relay or store. subject, such as a channel, may be NULL.
 *
 * Raising says that it holds. It fires once it has held for the rule's hold time, and resolves once it has been clear
 * for the rule's resolve time. Raising again only renews the message, and clearing what does not hold does nothing;
 * both take constant time. A source's stream_stalled, monitor_behind and buffers_filling end with the source.
 *
 * One that the last run left firing stays so until it is cleared, so clear it whenever it is seen not to hold. */
void gw_alerts_raise(struct gw_alert_service *service, enum gw_rule rule, const char *source, const char *subject,
                     const char *format, ...) GW_PRINTF(5, 6);
void gw_alerts_clear(struct gw_alert_service *service, enum gw_rule rule, const char *source, const char *subject);

/* Raises and clears, for a rule that is momentary. */
#define GW_ALERTS_PULSE(service, rule, source, subject, ...) \
    (gw_alerts_raise(service, rule, source, subject, __VA_ARGS__), gw_alerts_clear(service, rule, source, subject))

/* For a store that outlives the run, before any source is opened. Takes up the alerts that the last run left there. */
void gw_alerts_resume(struct gw_alert_service *service, struct gw_store_service *store);
void gw_alerts_save(struct gw_alert_service *service); /* Before each commit. */

/* The settings in force. Valid until the next reload. */
const struct gw_rule_settings *gw_alerts_rule(struct gw_alert_service *service, enum gw_rule rule);

/* Is asked just before each record of events_lost and loss_sustained leaves, so it must be quick. It may fill `advice`
 * with texts that last until it is next asked. */
struct gw_adviser {
    void *ctx;
    void (*advise)(void *ctx, struct gw_source *source, const struct gw_alert *alert, struct gw_advice_text *advice);
};

void gw_alerts_set_adviser(struct gw_alert_service *service, const struct gw_adviser *adviser);

/* In `collect` nothing needs to be called: the records that it emits reach the rules, the destinations and the
 * metrics. A host's alert is passed on as it is, unless the collector's configuration names its rule. */

/* The body of /healthz. Returns false if gapwatch cannot do its job. */
bool gw_health_write(struct gw_alert_service *service, struct gw_text *out);

/* The body of /metrics. */
#define GW_METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"
void gw_metrics_write(struct gw_alert_service *service, struct gw_text *out);

/* Lets a part add families of its own, with the calls of exposition.h. */
void gw_metrics_add_writer(struct gw_alert_service *service, void (*write)(void *ctx, struct gw_text *out), void *ctx);
