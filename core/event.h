/* What passes from a trace reader to the models: event classes once, then batches of events and the edges of holes. */
#pragma once

#include "core/base.h"

#define GW_SLOTS_MAX 48  /* Fields that one event class can bind. */
#define GW_MODELS_MAX 32 /* Models per trace: a set of them is a uint32_t. */
#define GW_CPUS_MAX 8192

struct gw_trace_info {
    char id[9]; /* Short, and the same for every reader of the trace. */
    /* Each of these is NULL when the metadata does not say. */
    const char *uuid, *hostname, *session, *domain, *kernel_release, *tracer_name;
    const char *created;      /* When the session was, as in 20260301T031200+0000. */
    const char *repaired_by;  /* Set in a copy that holds inferred events, so nothing in it is certain. */
    const char *boot_id;      /* LTTng gives it as the UUID of its clock. */
    int buffer_id, word_bits; /* Whose user-space buffers these are: a user's or a process's id. -1 when absent. */
    int tracer_major, tracer_minor, tracer_patch; /* -1 when absent. */
    bool has_cpu;
    bool lacks_counter; /* The packets of some channel have no counter of discarded events. */
    bool is_snapshot;
    bool is_read_midway; /* Its start is left unread. */
};

bool gw_trace_may_be_kernel(const struct gw_trace_info *info); /* It says so, or names no domain. */
bool gw_trace_is_lttng(const struct gw_trace_info *info);
bool gw_trace_is_perf(const struct gw_trace_info *info); /* Made by `perf data convert --to-ctf`. */

/* perf's converter writes a counter that is always 0. */
static inline bool gw_trace_counts_loss(const struct gw_trace_info *info)
{
    return !info->lacks_counter && !gw_trace_is_perf(info);
}

enum gw_field_kind {
    GW_FIELD_UNSIGNED,
    GW_FIELD_SIGNED,
    GW_FIELD_REAL,
    GW_FIELD_TEXT,
    GW_FIELD_ARRAY, /* Only its length can be read. */
    GW_FIELD_OTHER, /* Cannot be bound. */
};

struct gw_label {
    const char *name;
    uint64_t low, high; /* Inclusive, with the signedness of the field. */
};

struct gw_field {
    const char *name; /* Without CTF's leading underscore. Members of a nested structure are `outer.inner`. */
    enum gw_field_kind kind;
    bool is_context;
    const struct gw_label *labels; /* Of an enumeration. */
    size_t label_count;
};

struct gw_event_class {
    const char *name; /* Lives as long as the trace. */
    uint32_t channel;
    const struct gw_field *fields; /* Borrowed for the call to bind only. */
    size_t field_count;
};

/* A consumer's answer to an event class. Left zeroed, events of the class are counted and skipped. */
struct gw_binding {
    bool wanted;
    bool is_scheduler;       /* Gap windows are sized for these events, in a channel that has them. */
    uint32_t handler;        /* Comes back with each event. Not GW_NONE. */
    uint32_t models;         /* Those whose state the loss of such an event can corrupt. */
    uint32_t text_bytes_max; /* The longest a field of variable size can be. 0 means the default. */
    uint32_t slot_count;
    uint32_t field_of_slot[GW_SLOTS_MAX]; /* Indexes into the class's fields, or GW_NONE to leave a slot unread. */
};

struct gw_value {
    union {
        uint64_t u;
        int64_t i;
        double real;
        const char *text; /* Not terminated; it may also end early, at a NUL. */
    };
    uint64_t len; /* Bytes of a text, or items of an array. */
};

struct gw_event {
    int64_t time_ns;
    uint32_t handler;
    uint32_t cpu;
    const struct gw_value *slots; /* Borrowed for the call only. */
};

/* A stretch of one stream in which events may be missing. It holds the events stamped in [begin_ns, end_ns). */
struct gw_hole {
    int64_t begin_ns, end_ns; /* GW_TIME_MAX while the end is not known. */
    uint64_t gap;             /* 0 when nothing is known to be lost: the stream was merely not observed. */
    uint64_t events_lost;     /* The most that can be missing here. 0 when that is not known. */
    uint32_t cpu;
    uint32_t models;
    bool shares_count; /* Some or all of events_lost may belong to another hole. */
};

/* Events come in time order, in batches. Holes come as soon as they are known: mostly ahead of their time, at worst
 * after it. */
struct gw_sink {
    void *ctx;
    void (*bind)(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding);
    void (*on_events)(void *ctx, const struct gw_event *events, size_t count);
    /* The rest may be NULL. */
    void (*on_hole_begin)(void *ctx, const struct gw_hole *hole);
    void (*on_hole_end)(void *ctx, const struct gw_hole *hole); /* Follows its begin, with end_ns filled in. */
    void (*on_progress)(void *ctx, int64_t time_ns);            /* No earlier event will come. */
    /* In place of a hole, ahead of its time: a flight recorder has all the events of these models there. */
    void (*on_recovered)(void *ctx, const struct gw_hole *hole);
};

/* The index of a payload or context field, or GW_NONE. */
uint32_t gw_event_class_find(const struct gw_event_class *cls, const char *name, bool is_context);

/* The length of a text value up to its first NUL. */
size_t gw_value_text_len(const struct gw_value *value);

/* Folds a text or a number into hash. */
static inline uint64_t gw_value_hash(uint64_t hash, enum gw_field_kind kind, const struct gw_value *value)
{
    return gw_hash(hash, kind == GW_FIELD_TEXT ? gw_hash_bytes(value->text, gw_value_text_len(value)) : value->u);
}
