/* The packets that a flight recorder's snapshots hold, each once, and the stretches that they span without a break. */
#pragma once

#include "transport/folder/find.h"
#include "transport/trace.h"

struct gw_snapshot {
    char *folder;
    struct gw_arena files;
    size_t users; /* Packets that are to be read from it. */
};

struct gw_snapshot_file {
    struct gw_snapshot *snapshot;
    const char *path;
    uint64_t size; /* Less the packets at its end that a later snapshot has too. */
};

/* A file or a folder, and how much of it is still needed. */
struct gw_spent {
    char *path;
    uint64_t keep_bytes;
};

struct gw_ring_packet {
    struct gw_packet_info info;
    struct gw_snapshot_file *file;
    uint64_t offset;
    int64_t first_ns; /* Of its first event, or GW_TIME_MAX. */
    /* The recorder has every event after the one time and up to the other. They are equal if it lost some here. */
    int64_t run_begin_ns, run_end_ns;
    bool is_first_run; /* It has all that the recorder has recorded on this stream. */
};

/* The packets of one of the recorder's streams, in order. */
struct gw_ring {
    const struct gw_channel *channel;
    uint32_t cpu;
    GW_VECTOR(struct gw_ring_packet) packets;
    uint64_t oldest_sequence; /* Of the last snapshot. No earlier packet can come any more. */
};

/* One of the recorder's traces: the kernel's, a user's or a process's. */
struct gw_recorded_trace {
    char *uuid, *folder;
    struct gw_trace *trace; /* Only for its metadata. */
    GW_VECTOR(struct gw_ring *) rings;
    int64_t begin_ns, taken_ns, taken_before_ns; /* Its oldest packet, and its last two snapshots. */
    size_t users;
};

/* A zeroed one is empty. It must outlive the traces that use it. Times in it are by the recorder's own clock offset. */
struct gw_snapshots {
    GW_VECTOR(struct gw_recorded_trace *) traces;
    GW_VECTOR(struct gw_snapshot *) taken;
    bool are_coming;                  /* The owner's to set: a gap may wait for another snapshot. */
    bool are_wanted;                  /* One does. The owner's to clear. */
    GW_VECTOR(struct gw_spent) spent; /* The owner's to take, and to cut or delete. Nothing here changes a file. */
    uint64_t added, bytes;
    struct gw_error fault;
};

void gw_snapshots_fini(struct gw_snapshots *snapshots);

/* Adds all that is under a folder. After a failure, what could be read has been added. */
int gw_snapshots_add(struct gw_snapshots *snapshots, const char *folder, struct gw_error *err);

/* The same for finished traces. Fails unless the recorder ran beside at least one of them. Its own are taken off the
 * list, in case they lie under the same folder. So are those of gapwatch's own recorders, which are added without being
 * named: folder may be NULL. */
int gw_snapshots_open(struct gw_snapshots *snapshots, const char *folder, struct gw_finder *traces,
                      struct gw_error *err);

/* Forgets the packets that end before a time, but for about the newest keep_bytes. */
void gw_snapshots_forget(struct gw_snapshots *snapshots, int64_t before_ns, uint64_t keep_bytes);

/* Whether it records the same tracer on the same boot as a trace does. */
bool gw_recorded_trace_is_twin(const struct gw_recorded_trace *recorded, const struct gw_decoder *decoder);
const struct gw_ring *gw_recorded_trace_ring(const struct gw_recorded_trace *recorded, const struct gw_channel *channel,
                                             uint32_t cpu); /* NULL if there is none. */

size_t gw_ring_find(const struct gw_ring *ring, int64_t time_ns); /* The first packet that ends then or later. */

/* Nothing says how long before its first event a recorder was started. With is_counted, it is taken to have been in
 * time, since a count will tell. */
bool gw_ring_spans(const struct gw_ring *ring, int64_t begin_ns, int64_t end_ns, bool is_counted);

/* Whether a later snapshot could add to what the ring has of a stretch. */
bool gw_ring_may_gain(const struct gw_ring *ring, const struct gw_recorded_trace *recorded, int64_t begin_ns,
                      int64_t end_ns);

struct gw_packet *gw_ring_packet_load(const struct gw_ring_packet *packet); /* NULL if it cannot be read. */
