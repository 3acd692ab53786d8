/* What the other parts ask of the alerts. Every call is made on the thread that makes records, at any time from the
 * first part's start until the parts finish. */
#pragma once

#include "monitor/records/record.h"

struct gw_app;
struct gw_source;

/* A condition is known by its rule, its source and its subject, which become its labels: keep ids and times out of
 * them. source is `hostname/session`, or else the host, relay or store. subject, such as a channel, may be NULL.
 *
 * Raising says that it holds. It fires once it has held for the rule's hold time, and resolves once it has been clear
 * for the rule's resolve time. Raising again only renews the message, and clearing what does not hold does nothing;
 * both take constant time. A source's stream_stalled, monitor_behind and buffers_filling end with the source.
 *
 * One that the last run left firing stays so until it is cleared, so clear it whenever it is seen not to hold. */
void gw_alerts_raise(struct gw_app *app, enum gw_rule rule, const char *source, const char *subject, const char *format,
                     ...) GW_PRINTF(5, 6);
void gw_alerts_clear(struct gw_app *app, enum gw_rule rule, const char *source, const char *subject);

/* Raises and clears, for a rule that is momentary. */
#define GW_ALERTS_PULSE(app, rule, source, subject, ...) \
    (gw_alerts_raise(app, rule, source, subject, __VA_ARGS__), gw_alerts_clear(app, rule, source, subject))

/* For a store that outlives the run, before any source is opened. Takes up the alerts and notifications that the last
 * run left there. `last_records` are those of the alerts that the store shows as firing. */
void gw_alerts_resume(struct gw_app *app, const char *const *last_records, size_t count);
void gw_alerts_save(struct gw_app *app);                       /* Before each commit. */
void gw_alerts_committed(struct gw_app *app, uint64_t commit); /* See gw_store_commit_soon. */

/* The settings in force. Valid until the next reload. */
const struct gw_rule_settings *gw_alerts_rule(struct gw_app *app, enum gw_rule rule);

/* Is asked just before each record of events_lost and loss_sustained leaves, so it must be quick. It may fill `advice`
 * with texts that last until it is next asked. */
struct gw_adviser {
    void *ctx;
    void (*advise)(void *ctx, struct gw_source *source, const struct gw_alert *alert, struct gw_advice_text *advice);
};

void gw_alerts_set_adviser(struct gw_app *app, const struct gw_adviser *adviser);

/* In `collect` nothing needs to be called: records given to gw_output_record reach the rules, the destinations and the
 * metrics. A host's alert is passed on as it is, unless the collector's configuration names its rule. */

/* The body of /healthz. Returns false if gapwatch cannot do its job. */
bool gw_health_write(struct gw_app *app, struct gw_text *out);

/* The body of /metrics. */
#define GW_METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"
void gw_metrics_write(struct gw_app *app, struct gw_text *out);

/* Lets a part add families of its own, with the calls of exposition.h. */
void gw_metrics_add_writer(struct gw_app *app, void (*write)(void *ctx, struct gw_text *out), void *ctx);
