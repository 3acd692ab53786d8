/* Finds the part of a trace that lies around a window of time, from a sample of its packets' headers. */
#pragma once

#include "transport/folder/files.h"

struct gw_landmark {
    const struct gw_data_file *file;
    uint64_t offset;
    uint64_t bytes_before; /* In its stream. */
    int64_t begin_ns, end_ns;
    bool has_counted; /* Its counter of discarded events is not 0. */
};

struct gw_landmarks {
    GW_VECTOR(struct gw_landmark) list; /* Of one stream, in order. */
    uint64_t bytes;
};

struct gw_seek {
    GW_VECTOR(struct gw_landmarks) streams;
    /* What is to be read. Each is GW_TIME_MIN or GW_TIME_MAX where that is the trace's own edge, and so both are for a
     * trace that is small, or whose times are out of order. */
    int64_t from_ns, until_ns;
};

void gw_seek_init(struct gw_seek *seek, const struct gw_data_files *files, const struct gw_decoder *decoder,
                  int64_t from_ns, int64_t to_ns);
void gw_seek_fini(struct gw_seek *seek);

/* Where a stream is to start, so that its loss is accounted for as in a full read. NULL for its first packet. */
const struct gw_landmark *gw_seek_start(const struct gw_seek *seek, size_t stream);
