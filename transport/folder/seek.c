#include "transport/folder/seek.h"

#include "transport/loss.h"

#include <stdlib.h>

/* A margin is read after the window, to close and repair its states, and twice that before it, to learn them. */
#define MARGIN_BYTES_MIN (UINT64_C(1) << 20)
#define MARGINS_PER_TRACE 1000
#define WHOLE_BYTES_MAX (UINT64_C(16) << 20) /* So small a trace is read in full. */
#define HOPS_PER_STRIDE 8                    /* Smaller packets are not gone through one by one. */
#define LANDMARKS_BEFORE (GW_LOSS_LOOKBACK + 2)

/* Returns false if the packets are out of order. */
static bool survey_file(struct gw_landmarks *stream, const struct gw_data_file *file, const struct gw_decoder *decoder,
                        uint64_t stride_bytes)
{
    struct gw_packet_info info = file->first;
    for (uint64_t offset = file->first_offset;;) {
        const struct gw_landmark *last = stream->list.len ? &stream->list.at[stream->list.len - 1] : NULL;
        if (info.channel != file->first.channel || !gw_channel_has(info.channel, GW_PACKET_END) ||
            (last && info.begin_ns < last->end_ns))
            return false;
        *GW_PUSH(stream->list) = (struct gw_landmark){ file,          offset,      stream->bytes + offset,
                                                       info.begin_ns, info.end_ns, info.discarded != 0 };
        const uint64_t bytes = info.packet_bits / 8;
        offset += bytes >= stride_bytes / HOPS_PER_STRIDE ? bytes : stride_bytes / bytes * bytes;
        if (offset >= file->size)
            return true;
        if (!gw_data_file_header(file, decoder, offset, &info) && !gw_data_file_seek(file, decoder, &offset, &info))
            return true;
    }
}

/* About how many of the trace's bytes come before a time. */
static double bytes_before(const struct gw_seek *seek, int64_t time_ns)
{
    double bytes = 0;
    for (const struct gw_landmarks *stream = seek->streams.at; stream < seek->streams.at + seek->streams.len;
         stream++) {
        size_t after = 0;
        while (after < stream->list.len && stream->list.at[after].begin_ns <= time_ns)
            after++;
        if (!after)
            continue;
        const struct gw_landmark *mark = &stream->list.at[after - 1],
                                 *next = after < stream->list.len ? mark + 1 : NULL;
        const double span_ns = (double)((next ? next->begin_ns : mark->end_ns) - mark->begin_ns);
        const double share = GW_MIN((double)(time_ns - mark->begin_ns) / GW_MAX(span_ns, 1), 1);
        bytes += (double)mark->bytes_before +
                 share * (double)((next ? next->bytes_before : stream->bytes) - mark->bytes_before);
    }
    return bytes;
}

/* The earliest time that so many bytes come before. */
static int64_t time_after(const struct gw_seek *seek, double bytes)
{
    int64_t low_ns = GW_TIME_MIN;
    for (int64_t high_ns = GW_TIME_MAX; low_ns < high_ns;) {
        const int64_t middle_ns = low_ns + (high_ns - low_ns) / 2;
        if (bytes_before(seek, middle_ns) < bytes)
            low_ns = middle_ns + 1;
        else
            high_ns = middle_ns;
    }
    return low_ns;
}

void gw_seek_init(struct gw_seek *seek, const struct gw_data_files *files, const struct gw_decoder *decoder,
                  int64_t from_ns, int64_t to_ns)
{
    *seek = (struct gw_seek){ .from_ns = GW_TIME_MIN, .until_ns = GW_TIME_MAX };
    const uint64_t margin_bytes = GW_MAX(files->bytes / MARGINS_PER_TRACE, MARGIN_BYTES_MIN);
    bool is_in_order = files->bytes > WHOLE_BYTES_MAX && (from_ns != GW_TIME_MIN || to_ns != GW_TIME_MAX);
    for (size_t i = 0; is_in_order && i < files->list.len; i++) {
        const struct gw_data_file *file = &files->list.at[i];
        if (file->starts_stream)
            *GW_PUSH(seek->streams) = (struct gw_landmarks){ 0 };
        if (!file->first.channel)
            continue;
        struct gw_landmarks *stream = &seek->streams.at[seek->streams.len - 1];
        is_in_order = survey_file(stream, file, decoder, margin_bytes);
        stream->bytes += file->size;
    }
    if (!is_in_order)
        return;
    const double before = bytes_before(seek, from_ns) - 2 * (double)margin_bytes;
    const double after = bytes_before(seek, to_ns) + (double)margin_bytes;
    seek->from_ns = before > 0 ? time_after(seek, before) : GW_TIME_MIN;
    seek->until_ns = after < (double)files->bytes ? time_after(seek, after) : GW_TIME_MAX;
}

void gw_seek_fini(struct gw_seek *seek)
{
    for (size_t i = 0; i < seek->streams.len; i++)
        free(seek->streams.at[i].list.at);
    free(seek->streams.at);
}

const struct gw_landmark *gw_seek_start(const struct gw_seek *seek, size_t stream)
{
    if (seek->from_ns == GW_TIME_MIN)
        return NULL;
    const struct gw_landmarks *marks = &seek->streams.at[stream];
    size_t at = 0;
    bool has_counted = false;
    while (at < marks->list.len && marks->list.at[at].end_ns < seek->from_ns)
        at++;
    at -= GW_MIN(at, LANDMARKS_BEFORE);
    for (size_t i = 0; i < at; i++)
        has_counted |= marks->list.at[i].has_counted;
    /* The first counter is a baseline, and must not be a false zero. */
    while (has_counted && !marks->list.at[at].has_counted)
        at--;
    return at ? &marks->list.at[at] : NULL;
}
