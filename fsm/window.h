/* The bounded window in which findings can still be revised. Events wait here, reduced to what the models need, and
 * nothing is concluded from one until it leaves: by then the holes around it are known, and the events after it can be
 * read. */
#pragma once

#include "core/alloc.h"
#include "core/event.h"
#include "fsm/finding.h"

enum gw_record_kind {
    GW_REC_SWITCH, /* subject: the thread that leaves; other: the one that enters; detail: how the first leaves. */
    GW_REC_WAKING, /* other: the sleeper; detail: its target CPU. The same for the next two. */
    GW_REC_WAKEUP,
    GW_REC_WAKEUP_NEW,
    GW_REC_SYSCALL_ENTRY, /* detail: which. The same for the next five. */
    GW_REC_SYSCALL_EXIT,
    GW_REC_IRQ_ENTRY,
    GW_REC_IRQ_EXIT,
    GW_REC_SOFTIRQ_ENTRY,
    GW_REC_SOFTIRQ_EXIT,
    GW_REC_MIGRATE, /* other: the thread; detail: its new CPU. */
    GW_REC_FORK,    /* other: the child. */
    GW_REC_EXEC,    /* If its id changed: no subject; other: the thread under its new id; detail: the old id. */
    GW_REC_EXIT,
    GW_REC_FREE,   /* other: the thread, if it is known. */
    GW_REC_DUMP,   /* other: the thread; detail: its status. */
    GW_REC_OTHER,  /* An event that no model follows. It counts among those that can be lost. */
    GW_REC_RENAME, /* Not an event. subject takes `comm`. */
    GW_REC_USER,   /* subject: the instance. */
};

static inline bool gw_is_syscall(uint8_t kind)
{
    return kind == GW_REC_SYSCALL_ENTRY || kind == GW_REC_SYSCALL_EXIT;
}

struct gw_record {
    int64_t time_ns;
    uint32_t subject; /* For a kernel event, the thread on the CPU if the event tells, else GW_NONE. */
    uint16_t cpu;
    uint8_t kind;
    bool is_odd; /* A system call that is entered and will not return, or a switch whose prev_state is 0. */
    union {
        struct {
            uint32_t cls; /* The binding's index of the event class. */
            union {
                uint32_t model;     /* Of a user's record. */
                uint32_t is_paired; /* Of a system call: it is an exit, or an entry whose exit will be recorded. */
            };
            union {
                struct {
                    uint32_t other, detail;
                };
                uint64_t transitions;
            };
        };
        char comm[GW_COMM_BYTES];
    };
};

#define GW_RECORD_NO_CPU UINT16_MAX
#define GW_RECORDS_AHEAD 16 /* Are prefetched. The ring has so many spare ones at its end. */

struct gw_edge {
    int64_t time_ns;
    uint64_t order;
    bool is_end;
    struct gw_hole hole;
};

/* A zeroed one is empty. Records are numbered from 0 in the order they came. */
struct gw_window {
    struct gw_record *ring;
    int64_t *values; /* One more number for each record, if has_values. */
    bool has_values;
    uint64_t mask;
    uint64_t head, tail;             /* The next to leave, and the next to come. */
    GW_VECTOR(struct gw_edge) edges; /* A heap. */
    uint64_t edges_added;
};

void gw_window_fini(struct gw_window *window);

/* Makes room for `count` more records. */
void gw_window_reserve(struct gw_window *window, uint64_t count);

GW_INLINE struct gw_record *gw_window_at(const struct gw_window *window, uint64_t number)
{
    return &window->ring[number & window->mask];
}

GW_INLINE struct gw_record *gw_window_push(struct gw_window *window)
{
    struct gw_record *record = gw_window_at(window, window->tail++);
    __builtin_prefetch(record + GW_RECORDS_AHEAD, 1);
    return record;
}

void gw_window_add_edge(struct gw_window *window, const struct gw_hole *hole, bool is_end);
struct gw_edge gw_window_take_edge(struct gw_window *window);

static inline int64_t gw_window_next_edge_ns(const struct gw_window *window)
{
    return window->edges.len ? window->edges.at[0].time_ns : GW_TIME_MAX;
}
