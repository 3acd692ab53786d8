/* The inside of a viewer, shared by its dealings with the session (viewer.c) and with each stream (pull.c). */
#pragma once

#include "core/map.h"
#include "transport/live/pace.h"
#include "transport/live/viewer.h"

#define GW_CLOSED_TRACES_MAX 256

/* What the relay has said of a stream. A lost connection takes it back to UNLISTED, unless it has ended. */
enum gw_pull_state {
    GW_PULL_UNLISTED, /* To LISTED when the new connection lists it, or to ENDED when that does not. */
    GW_PULL_LISTED,   /* To OPEN with an answer that shows that the relay still has its files. */
    GW_PULL_OPEN,     /* To ENDED when the relay hangs up, or to CLOSING if that may have been early. */
    GW_PULL_CLOSING,  /* The relay is being asked whether it had given everything. To ENDED, or back to OPEN. */
    GW_PULL_ENDED,
};

/* The next index is asked for while the last one's packet is on its way, so each request has a state of its own. */
enum gw_index_request {
    GW_INDEX_REQUEST_NONE,
    GW_INDEX_REQUEST_PAUSED, /* Until the stream's queue has room. */
    GW_INDEX_REQUEST_SENT,
    GW_INDEX_REQUEST_HELD, /* Its reply waits in `next` until that packet has come. */
};

enum gw_packet_request {
    GW_PACKET_REQUEST_NONE,
    GW_PACKET_REQUEST_DUE, /* It waits for metadata, or to be tried again. */
    GW_PACKET_REQUEST_SENT,
};

/* Reads one stream. Only pull.c changes its states. */
struct gw_pull {
    struct gw_live_trace *owner;
    struct gw_stream *stream;
    struct gw_listed_stream listed;
    enum gw_pull_state state;
    enum gw_index_request index_request;
    enum gw_packet_request packet_request;
    bool in_backlog, starts_midway;
    bool is_level;               /* The relay has said that it has no more for now. */
    uint64_t asked_ms, level_ms; /* When it last asked, and when it asked what the relay had no more for. */
    struct gw_request fetch;     /* For the packet of the last index. */
    uint64_t channel_id;
    struct gw_reply next;
    size_t charged_bytes;
    int64_t listed_wall_ns; /* When the relay last did not have it. */
};

struct gw_live_trace {
    struct gw_viewer *viewer;
    uint64_t id, key, metadata_id;
    bool has_metadata, is_fetching_metadata, is_metadata_fresh, has_failed, is_per_process, is_cut_off, is_missed;
    /* The relay has said that there is more metadata, and has given none since. It may not have it yet itself. */
    bool is_owed, has_waited_in_vain;
    uint64_t owed_ms;
    bool is_read_elsewhere;      /* Its streams are only followed so that the relay lets go of them. */
    bool is_exiting, was_active; /* One of a process's streams has hung up; the process had had events just before. */
    uint64_t identity;           /* 0 until its metadata has told. */
    bool is_level;               /* It was waiting for the tracer, at these times. */
    uint64_t level_ms;
    int64_t level_ns;
    uint64_t noted_ms, noted_lag_ms; /* The lag, a while ago. */
    struct gw_trace *trace;
    GW_VECTOR(struct gw_pull *) pulls;
    struct gw_map pull_of_id;
};

struct gw_viewer {
    struct gw_viewer_opts opts;
    struct gw_wire wire;
    struct gw_pace pace;
    enum gw_viewer_state state;
    uint32_t refusal;
    struct gw_viewer_status status;
    bool has_attached, is_listing;
    bool is_settled;              /* It has had its first whole list of streams. */
    bool is_closed;               /* The session will have no more. */
    bool needs_finding, is_found; /* In the relay's list, before it attaches again. */
    bool is_rejoining;            /* Until the new connection has listed the streams. */
    bool starts_over;             /* That connection gives packets from the earliest on. */
    bool has_processes;           /* It has had per-process buffers. */
    unsigned quiet_lists;
    size_t backlog_streams;
    uint64_t now_ms, heard_ms, misses;
    int64_t wall_ns, attached_wall_ns, listed_wall_ns;
    int64_t first_heard_ns;    /* GW_TIME_MIN until a packet or beacon has come. */
    struct gw_packet *payload; /* Being received. */
    GW_VECTOR(struct gw_live_trace *) traces;
    uint64_t closed[GW_CLOSED_TRACES_MAX], closed_count;
};

void gw_viewer_ask_for_streams(struct gw_viewer *viewer);
void gw_viewer_ask_for_metadata(struct gw_live_trace *trace);
void gw_viewer_cut_off(struct gw_pull *pull); /* Ends a stream whose rest the relay no longer has. */
void gw_viewer_report(struct gw_live_trace *trace, const struct gw_error *err); /* The trace's first only. */

struct gw_pull *gw_pull_new(struct gw_live_trace *trace, const struct gw_listed_stream *listed); /* NULL if too many. */
void gw_pull_free(struct gw_pull *pull);
void gw_pull_ask(struct gw_pull *pull); /* For whatever it needs next, unless that is on its way. */
void gw_pull_index(struct gw_pull *pull, const struct gw_reply *reply);
void gw_pull_packet(struct gw_pull *pull, const struct gw_reply *reply, struct gw_packet *packet); /* May be NULL. */
void gw_pull_disconnect(struct gw_pull *pull);
void gw_pull_relist(struct gw_pull *pull);
void gw_pull_end(struct gw_pull *pull);
