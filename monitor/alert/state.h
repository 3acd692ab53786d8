/* The inside of the alert service, shared by the files of this folder. */
#pragma once

#include "monitor/alert/alerts.h"
#include "monitor/alert/conditions.h"
#include "monitor/alert/outputs.h"
#include "monitor/alert/series.h"
#include "monitor/analysis/source.h"

struct gw_metrics_writer {
    void (*write)(void *ctx, struct gw_text *out);
    void *ctx;
};

struct gw_disk {
    struct gw_alert_service *service;
    const char *path;
    uv_fs_t request;
    bool is_asking, is_known;
    uint64_t due_ms, size_bytes, free_bytes;
};

struct gw_inherited {
    const char *source;
    struct gw_alert alert;
};

/* The incidents that the last run left open, until their sources come. */
struct gw_left_open {
    GW_VECTOR(struct gw_inherited) incidents;
    struct gw_map ids;
    uint64_t until_ms;
};

struct gw_alert_service {
    struct gw_alert_opts opts;
    struct gw_store_service *store; /* NULL unless alerts outlive the run. */
    struct gw_arena texts;
    struct gw_left_open left_open;
    bool is_stopped;
    int64_t started_ns; /* On the wall clock. 0 unless it watches live. */
    struct gw_rules rules;
    struct gw_adviser adviser;
    struct gw_conditions conditions;
    struct gw_limit_watch *limits; /* NULL without any. */
    /* Of each open source, by its address, and of each collected one with an incident, by the hash of its name. */
    GW_VECTOR(struct gw_alerts *) sources;
    struct gw_map index_of_key;
    struct gw_series series;
    struct gw_outputs outputs;
    GW_VECTOR(struct gw_metrics_writer) writers;
    GW_VECTOR(struct gw_disk) disks;
    struct gw_rules collector_rules; /* Only those that the configuration names are on. */
};

void gw_alerts_observe(struct gw_alert_service *service);

struct gw_alerts *gw_alerts_find(const struct gw_alert_service *service, uint64_t key); /* Or NULL. */
void gw_alerts_add(struct gw_alert_service *service, struct gw_alerts *alerts, uint64_t key);
void gw_alerts_remove(struct gw_alert_service *service, struct gw_alerts *alerts); /* The caller frees them. */

static inline uint64_t gw_alert_service_now_ms(const struct gw_alert_service *service)
{
    return service->opts.loop ? uv_now(service->opts.loop) : 0;
}

/* probes.c: the conditions that are found by looking. */
void gw_probes_tick(struct gw_alert_service *service, uint64_t now_ms);
void gw_probes_source_opened(struct gw_alert_service *service, struct gw_source *source);
void gw_probes_source_closing(struct gw_alert_service *service, struct gw_source *source);

/* inherit.c: alerts that outlive a run. */
void gw_inherit_offer(struct gw_alert_service *service,
                      struct gw_alerts *alerts); /* To a source that has just opened. */
void gw_inherit_save(struct gw_alert_service *service, struct gw_alerts *alerts);
void gw_inherit_tick(struct gw_alert_service *service, uint64_t now_ms);

/* collected.c: the collector's own rules. */
void gw_collected_configure(struct gw_alert_service *service);
struct gw_alerts *gw_collected_alerts(struct gw_alert_service *service, const char *name); /* NULL past the limit. */
void gw_collected_record(struct gw_alert_service *service, enum gw_record_type type, const struct gw_origin *origin,
                         const void *record);
void gw_collected_tick(struct gw_alert_service *service, uint64_t now_ms);
void gw_collected_stop(struct gw_alert_service *service);
void gw_collected_fini(struct gw_alert_service *service);

/* Whether a source closes only because gapwatch stops, so that its alerts are not over. */
bool gw_source_is_cut_off(const struct gw_source *source);
