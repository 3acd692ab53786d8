/* What the files of this part share. All of it is used on the thread that makes records. */
#pragma once

#include "monitor/advice/adviser.h"
#include "monitor/alert/alerts.h"
#include "monitor/session/settings.h"
#include "transport/control/worker.h"

#define GW_NEWS_BYTES (UINT64_C(512) << 10) /* Enough to call for a survey. */

#define GW_OWN_SESSIONS_ONLY "a session daemon shows a session only to the user who made it, and to root"

/* A channel's discard counters, as the streams and the session daemon have them. */
struct gw_counter_pair {
    char channel[GW_LTTNG_NAME_BYTES];
    bool is_kernel, has_told;
    uint64_t in_streams, in_daemon;
    uint64_t reported;                  /* By `watch --counters`: events, or packets if it overwrites. */
    uint64_t awaited, awaited_since_ms; /* A count of the daemon's that the streams have yet to reach. */
};

/* Losses with no long rest between them. */
struct gw_repeated_loss {
    uint64_t count, first_ms, last_ms;
};

struct gw_controlled {
    struct gw_source *source;
    struct gw_source_adviser adviser;
    char session[GW_LTTNG_NAME_BYTES]; /* Empty if no trace has said. */
    int64_t created_s;                 /* 0 unless it may be a session of this host's daemon. */
    bool is_local, is_partial[2];      /* The latter for user space and for the kernel. */
    uint64_t opened_ms, traced_ms;     /* When it opened, and when its latest trace did. */
    uint64_t sought_ms;                /* When the daemon was first asked for it. 0 once the answer is known. */
    uint64_t described_ms;             /* When its settings were last asked for. */
    uint64_t news_bytes;               /* How much it has traced since. */
    uint64_t flowing_ms;               /* When they were last asked for because of that. */
    bool has_lost_daemon;              /* The daemon ended while it had this session. */
    bool has_told_missing, has_told_without_rules;
    bool is_in_question; /* An alert of its was already waiting when the latest visit to the daemon set out. */
    GW_VECTOR(struct gw_counter_pair) counters;
    uint64_t loss_ms, statedump_ms, silent_ms; /* The last of each. */

    /* For --auto-resize. */
    struct gw_repeated_loss losses; /* Since the last resize. */
    uint64_t resizable_ms;          /* After a failure. */
    unsigned failed_resizes;
    bool has_told_limit;
};

struct gw_counted_stream {
    uint64_t discarded;
    uint32_t pair; /* In its source's counters, or GW_NONE. */
};

struct gw_controlled_trace {
    struct gw_controlled *owner;
    struct gw_trace_adviser adviser;
    GW_VECTOR(struct gw_counted_stream) streams;
};

/* All of it outlives the service. */
struct gw_control_opts {
    const struct gw_control_settings *settings;
    enum gw_command_bit command;
    uv_loop_t *loop; /* NULL for `analyze`. */
    struct gw_analysis *analysis;
    struct gw_alert_service *alerts;
    bool samples_always; /* Advice may be asked for at any time, and not only with an alert. */
};

struct gw_control_service {
    struct gw_control_opts opts;
    GW_VECTOR(struct gw_controlled *) sources;
    GW_VECTOR(struct gw_controlled_trace *) traces; /* NULL in a free place. */
    struct gw_map trace_of_follower;
    struct gw_controlled *closing; /* Its last alert and its summary are still to leave. */
    struct gw_advice advice;
    struct gw_text words[GW_SPAN_COUNT], json[GW_SPAN_COUNT];

    struct gw_worker *worker; /* NULL if the session daemon is not to be asked. */
    struct gw_daemon_link *link;
    struct gw_recover *recover;    /* NULL if there is no worker. */
    struct gw_local_survey survey; /* The latest. */
    void (*on_survey)(void *ctx);
    void *ctx;
    uint64_t statedumps;
    struct gw_enlargement *enlargement; /* The resize that is under way, or NULL. */
    bool is_ending;                     /* No other is begun. */
};

/* service.c: follows sources for their advice. */
void gw_control_observe(struct gw_control_service *service);
void gw_control_tick(struct gw_control_service *service, uint64_t now_ms);
void gw_control_forget(struct gw_control_service *service);

/* The advice for an open source, over all of its losses. It is valid until the next call, and NULL if there is none. */
const struct gw_advice *gw_advice_for(struct gw_control_service *service, const struct gw_source *source);

const struct gw_advice *gw_incident_advice(struct gw_control_service *service, struct gw_controlled *controlled);

/* enlarge.c: --auto-resize. */
void gw_enlarge_note_loss(struct gw_controlled *controlled, const struct gw_gap *gap, uint64_t now_ms);
void gw_enlarge_note_closing(struct gw_control_service *service, const struct gw_controlled *controlled);
void gw_enlarge_tick(struct gw_control_service *service, uint64_t now_ms);
void gw_enlarge_stop(struct gw_control_service *service); /* The helper settles a resize that is under way. */

/* link.c: keeps the survey fresh. */
/* Whether the session daemon is being asked why a session has ended. An alert may follow. */
bool gw_control_is_checking(const struct gw_control_service *service);
void gw_link_to_daemon(struct gw_control_service *service);
void gw_daemon_hurry(struct gw_control_service *service); /* Asks for a survey now. */
/* A trace does not say whether its session was destroyed or went with its daemon, so the daemon is asked. */
void gw_daemon_note_closing(struct gw_control_service *service, const struct gw_controlled *controlled);
void gw_daemon_tick(struct gw_control_service *service, uint64_t now_ms);
uint64_t gw_daemon_awaited_ms(const struct gw_control_service *service); /* 0 unless an answer is awaited. */
void gw_daemon_unlink(struct gw_control_service *service); /* The link is freed once the worker has got to it. */

/* local.c: what the survey means for a watched source. */
const struct gw_local_session *gw_local_session_of(const struct gw_control_service *service,
                                                   const struct gw_controlled *controlled);
const char *gw_local_name_of(const struct gw_source *source); /* Of its session. NULL if it is another host's. */
bool gw_local_is_listed(const struct gw_control_service *service, const struct gw_controlled *controlled);
void gw_local_adopt(struct gw_control_service *service, struct gw_controlled *controlled, const char *session,
                    int64_t created_s); /* For a source whose session is known before any trace says. */
/* A resize has put this session in the source's place. One that is no newer is ignored. */
void gw_local_succeed(struct gw_control_service *service, struct gw_controlled *controlled, const char *session,
                      int64_t created_s);
void gw_local_identify(struct gw_control_service *service, struct gw_controlled *controlled,
                       const struct gw_trace_info *info);
void gw_local_review(struct gw_control_service *service, struct gw_controlled *controlled);
void gw_local_tell_hidden(const struct gw_control_service *service, struct gw_controlled *controlled, uint64_t now_ms);
void gw_local_count(struct gw_controlled_trace *trace, const struct gw_follower *follower,
                    const struct gw_stream_status *stream, const struct gw_packet_info *packet);
void gw_local_gaps(struct gw_control_service *service, struct gw_controlled *controlled,
                   const struct gw_follower *follower, struct gw_gap *gaps, size_t count);
void gw_local_write_metrics(void *ctx, struct gw_text *out); /* ctx is the service. */
struct gw_counter_pair *gw_counter_pair(struct gw_controlled *controlled, bool is_kernel, const char *channel);
struct gw_controlled *gw_controlled_of(const struct gw_control_service *service, const struct gw_source *source);
