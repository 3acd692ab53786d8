/* The counts behind the metrics of sources. They go by a source's name, so they carry on when a session is made again.
 */
#pragma once

#include "core/map.h"
#include "monitor/records/record.h"

#define GW_SERIES_MAX 262144 /* Streams, over all sources. */
#define GW_SERIES_KEPT_MS 300000

enum gw_stream_count {
    GW_STREAM_EVENTS,
    GW_STREAM_BYTES,
    GW_STREAM_EVENTS_LOST,
    GW_STREAM_PACKETS_LOST,
    GW_STREAM_GAPS,
    GW_STREAM_GAPS_UNREAD,
    GW_STREAM_COUNTS
};

struct gw_stream_series {
    char *channel;
    uint32_t cpu;
    bool is_read; /* Its packets come here, so its events and bytes are known. */
    uint64_t counts[GW_STREAM_COUNTS];
    uint64_t last_packet_ms; /* 0 before the first. */
};

struct gw_findings {
    bool has_events; /* Or else only the loss is known. */
    uint64_t explained, unexplained, inferred;
    uint64_t events_recovered, recoveries[GW_RECOVERY_RESULT_COUNT];
    struct gw_counters counters;
    struct {
        char name[64];
        double certain_ns, total_ns;
    } models[GW_MODELS_MAX];
    size_t model_count;
};

struct gw_source_series {
    char *name;
    unsigned open;       /* Sources of this name that are being read here. */
    uint64_t expires_ms; /* Once none is. */
    GW_VECTOR(struct gw_stream_series) streams;
    struct gw_map stream_index;
    struct gw_findings *ended; /* Of its sources that have ended, or NULL. */
};

/* A zeroed one is empty. */
struct gw_series {
    GW_VECTOR(struct gw_source_series *) sources;
    struct gw_map index;
    size_t stream_count;
    uint64_t dropped; /* Counts that found no room. */
};

/* Both make what is missing. A stream is NULL past the limit, and otherwise valid until the next is made. */
struct gw_source_series *gw_series_source(struct gw_series *series, const char *name);
struct gw_stream_series *gw_series_read(struct gw_series *series, struct gw_source_series *source, const char *channel,
                                        uint32_t cpu);

uint32_t gw_series_find(const struct gw_series *series, const char *name); /* Its place in `sources`, or GW_NONE. */

void gw_series_gap(struct gw_series *series, struct gw_source_series *source, const struct gw_gap *gap);
void gw_series_expire(struct gw_series *series, uint64_t now_ms);
void gw_series_fini(struct gw_series *series);

void gw_findings_add_summary(struct gw_findings *findings, const struct gw_summary *summary);
void gw_findings_add_counters(struct gw_findings *findings, const struct gw_counters *counters);
void gw_findings_add_time(struct gw_findings *findings, const char *model, double certain_ns, double total_ns);
