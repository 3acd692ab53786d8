/* One place that alerts go to, with a bounded backlog and retries of its own. Notices leave in order. */
#pragma once

#include "core/error.h"
#include "core/queue.h"
#include "monitor/notify/notice.h"

#include <uv.h>

#define GW_BATCH_MAX 64

typedef GW_VECTOR(struct gw_notice *) gw_notices;

struct gw_destination;

/* What all destinations share. */
struct gw_dispatch_state {
    gw_notices firing;              /* The last notice of each alert: what to send again. */
    struct gw_store_service *store; /* NULL unless it outlives the run. */
    uint64_t committed;             /* See gw_store_commit_soon. */
    /* If it is set, each notice gets one attempt, and this is told how that went. `answer` may be NULL. */
    void (*on_answer)(void *ctx, struct gw_destination *destination, bool is_taken, const char *answer);
    void *ctx;
};

struct gw_destination {
    uint64_t id;      /* In the store. */
    bool is_recalled; /* The last run had it too. */
    uv_loop_t *loop;
    struct gw_destination_settings settings;
    struct gw_arena texts; /* Of the settings. */
    const struct gw_dispatch_state *shared;
    const struct gw_carrier *carrier;
    void *line; /* The carrier's own. */

    struct gw_queue waiting;
    gw_notices early;                      /* Ends that wait for min_firing. */
    int64_t recovered_ns;                  /* On the wall clock: when it last worked again. */
    struct gw_notice *batch[GW_BATCH_MAX]; /* Being sent, or to be tried again. */
    size_t batch_len;
    bool is_sending, is_resending, is_ending;
    bool keeps_backlog;                /* It is ending with the run, and the next run is to send what is left. */
    unsigned failures, batch_failures; /* In a row. */
    struct gw_error fault;             /* The last of them. */
    size_t resend_left;
    uint64_t retry_ms, resend_ms, deadline_ms;
    uv_timer_t timer;

    uint64_t sent, dropped, failed_attempts;
};

enum gw_outcome { GW_DELIVERED, GW_TRY_AGAIN, GW_REFUSED };

/* How one type of destination is reached. */
struct gw_carrier {
    size_t batch_max;
    unsigned attempts_max; /* 0 means for ever. */
    /* Sends the batch, and calls gw_destination_done once, now or later. */
    void (*send)(struct gw_destination *destination);
    /* Gives up whatever is under way, with no call to gw_destination_done, and releases `line`. May be NULL. */
    void (*close)(struct gw_destination *destination);
};

extern const struct gw_carrier gw_terminal_carrier, gw_datagram_carrier, gw_webhook_carrier, gw_alertmanager_carrier,
    gw_paging_carrier, gw_command_carrier;

void gw_destination_done(struct gw_destination *destination, enum gw_outcome outcome, const char *cause);

/* Both copy the settings. The type cannot change. */
struct gw_destination *gw_destination_new(uv_loop_t *loop, const struct gw_destination_settings *settings,
                                          const struct gw_dispatch_state *shared);
void gw_destination_configure(struct gw_destination *destination, const struct gw_destination_settings *settings);

/* With `is_wanted`, an update is taken even by a destination that gets none. */
void gw_destination_offer(struct gw_destination *destination, struct gw_notice *notice, bool is_wanted);
void gw_destination_tell_firing(struct gw_destination *destination);

void gw_destination_tick(struct gw_destination *destination); /* Also after a commit. */

/* Tries for a few seconds to deliver what is left, and then frees the destination. */
void gw_destination_end(struct gw_destination *destination, bool is_removed);

static inline size_t gw_destination_backlog(struct gw_destination *destination)
{
    return gw_queue_status(&destination->waiting).len + (destination->is_resending ? 0 : destination->batch_len);
}

/* What can be known of an HTTP destination without reaching it. */
int gw_http_check_url(const char *url, struct gw_error *err);
char *gw_http_load_token(const char *path, struct gw_error *err); /* The caller frees it. NULL on failure. */
