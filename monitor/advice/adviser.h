/* Gathers, for one source, what advice is made from. It works on whole packets and on gaps, never on single events. */
#pragma once

#include "monitor/advice/census.h"
#include "monitor/advice/flow.h"
#include "monitor/analysis/source.h"
#include "transport/control/consumers.h"
#include "transport/control/survey.h"
#include "transport/succession.h"

#define GW_ADVISER_CHANNELS_MAX 64

enum gw_advice_span { GW_SPAN_INCIDENT, GW_SPAN_WHOLE, GW_SPAN_COUNT };

struct gw_lossy_channel {
    char name[GW_ADVICE_NAME_BYTES];
    bool is_kernel;
    uint32_t buffers;
    struct gw_overflow overflow[GW_SPAN_COUNT];
    struct gw_census census[GW_SPAN_COUNT];
    enum gw_loss_pattern told; /* Of the incident. */
};

/* A zeroed one has seen nothing. */
struct gw_source_adviser {
    GW_VECTOR(struct gw_lossy_channel) channels;
    uint64_t live_timer_us; /* These four are for its owner to set. */
    bool was_just_silent, is_live, is_over;
    bool is_count_short; /* A buffer was still overflowing when its stream ended. */
    int64_t last_loss_ns, now_ns;
    struct gw_succession resized;       /* The first session with the present buffers. Zeroed if it is the original. */
    bool has_old_loss, has_present_gap; /* Before that session, and since. */
    /* The local consumer daemons: as they were last seen, and what they have done across each loss. */
    struct gw_consumers consumers, in_loss[GW_SPAN_COUNT];
    bool has_lost_since; /* They were last seen. */
    uint64_t bytes_seen, bytes_sampled;
    struct gw_census usual; /* Of a recent packet or two, with or without loss. */
    int64_t usual_ns;
    char enable[GW_ADVICE_ENABLE_BYTES]; /* For the traces that have closed. */
};

struct gw_advised_stream {
    struct gw_flow flow;
    struct gw_packet *latest, *before; /* The last two that held events. */
    const char *channel;
};

/* A zeroed one has seen nothing. */
struct gw_trace_adviser {
    GW_VECTOR(struct gw_advised_stream) streams;
    uint32_t current; /* The stream whose packet came last. */
    struct gw_sampler sampler;
};

void gw_adviser_packet(struct gw_source_adviser *adviser, struct gw_trace_adviser *trace,
                       const struct gw_stream_status *stream, struct gw_packet *packet);

/* Lets go of the older packet, so that a stream at rest holds none but the one that loss accounting holds too. */
void gw_adviser_packet_done(struct gw_trace_adviser *trace, const struct gw_stream_status *stream);

/* Now and then, renews the sample of what the source usually holds. */
void gw_adviser_sample(struct gw_source_adviser *adviser, struct gw_trace_adviser *trace,
                       const struct gw_follower *follower, const struct gw_packet *packet);

/* Learns whether the trace's count of lost events is fit to size a buffer by. */
void gw_adviser_note_doubts(struct gw_source_adviser *adviser, const struct gw_follower *follower);

void gw_adviser_note_time(struct gw_source_adviser *adviser, const struct gw_trace *trace);
/* A trace goes on in this one. What older buffers lost says nothing about the new ones, and is forgotten. */
void gw_adviser_note_handover(struct gw_source_adviser *adviser, const struct gw_trace_info *heir);
void gw_adviser_consumers(struct gw_source_adviser *adviser, const struct gw_consumers *consumers);

/* A rise of one of the daemon's counters, where no packet is read. */
void gw_adviser_counted(struct gw_source_adviser *adviser, const struct gw_local_channel *known,
                        const struct gw_gap *gap);

/* In both, local is NULL unless the session is the local daemon's. */
void gw_adviser_gaps(struct gw_source_adviser *adviser, struct gw_trace_adviser *trace,
                     const struct gw_follower *follower, const struct gw_gap *gaps, size_t count,
                     const struct gw_local_session *local);
void gw_adviser_advise(struct gw_source_adviser *adviser, enum gw_advice_span span,
                       const struct gw_local_session *local, struct gw_advice *advice);

/* Adds the commands that would enable what the trace's models lack, unless they are there already. */
void gw_advice_add_missing(char enable[GW_ADVICE_ENABLE_BYTES], const struct gw_follower *follower,
                           const char *session);

/* Says of each event that is offered for disabling which model needs it. */
void gw_advice_add_needs(struct gw_advice *advice, const struct gw_tracker_opts *tracker);

void gw_trace_adviser_fini(struct gw_trace_adviser *trace);
void gw_source_adviser_fini(struct gw_source_adviser *adviser);

static inline bool gw_is_kernel_trace(const struct gw_trace_info *info)
{
    return info->domain && strcmp(info->domain, "kernel") == 0;
}
