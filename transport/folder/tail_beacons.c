/* Stands in for a live session's beacons, where every channel is known to have a switch timer. */
#include "transport/folder/tail_state.h"

#define SILENCE_MS_MIN 500 /* Far longer than the consumer takes to get from one stream to the next. */

static int64_t written_ns(const struct gw_tail_stream *stream)
{
    return stream->pump.has_last ? stream->pump.last.end_ns : GW_TIME_MIN;
}

/* Whether its files have grown by no byte since the mark. */
static bool was_silent(const struct gw_tail_stream *stream)
{
    const struct gw_file_pump *pump = &stream->pump;
    return stream->is_drained && !pump->held && written_ns(stream) == stream->marked_ns &&
           (!stream->files.len || (stream->files.len == 1 && pump->file && pump->offset >= pump->file->size));
}

/* The consumer serves its streams in turn. So if it has gone on writing others since the mark, a silent one had no
 * packet ready then, and no event from a timer period before. If it has written nothing at all, it may be stuck; but in
 * user space one tick flushes all of a channel's streams, so those had nothing at the tick that closed the last packet.
 */
static int64_t idle_until_ns(const struct gw_tail *tail, const struct gw_packet_info *latest)
{
    if (latest->end_ns > tail->mark.written_ns)
        return tail->mark.written_ns - tail->opts.flush_ns;
    const struct gw_decoder *decoder = gw_trace_decoder(tail->opts.trace);
    const char *domain = decoder->metadata.schema.info.domain;
    const bool is_full = gw_packet_may_be_full(latest);
    bool is_idle = domain && strcmp(domain, "ust") == 0 && decoder->channels.len == 1 && !is_full;
    for (size_t i = 0; i < tail->streams.len; i++)
        is_idle &= was_silent(tail->streams.at[i]);
    return is_idle ? latest->end_ns : GW_TIME_MIN;
}

bool gw_tail_infer_beacons(struct gw_tail *tail)
{
    /* A stream's next packet may be in a new file, which takes these passes to find. */
    if (!tail->opts.flush_ns || tail->pass <= tail->mark.pass + GW_TAIL_PASSES_TO_SETTLE ||
        tail->now_ms - tail->mark.now_ms < SILENCE_MS_MIN)
        return false;
    const struct gw_tail_stream *latest = NULL;
    for (size_t i = 0; i < tail->streams.len; i++)
        if (written_ns(tail->streams.at[i]) > (latest ? written_ns(latest) : GW_TIME_MIN))
            latest = tail->streams.at[i];
    if (!latest)
        return false;
    const int64_t until_ns = tail->mark.now_ms ? idle_until_ns(tail, &latest->pump.last) : GW_TIME_MIN;
    bool has_sent = false;
    for (size_t i = 0; i < tail->streams.len; i++) {
        struct gw_tail_stream *stream = tail->streams.at[i];
        if (was_silent(stream) && until_ns > written_ns(stream)) {
            gw_stream_beacon(stream->pump.stream, until_ns);
            has_sent = true;
        }
        stream->marked_ns = written_ns(stream);
    }
    tail->mark = (struct gw_tail_mark){ written_ns(latest), tail->now_ms, tail->pass };
    return has_sent;
}
