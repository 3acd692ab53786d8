#include "transport/copy/track.h"

#include "transport/folder/append.h"

#include <stdlib.h>

#define PACKET_BYTES_MAX (16u << 20) /* A longer one is split. */

void gw_track_open(struct gw_track *track, uint64_t begin_cycles)
{
    track->head.begin_cycles = GW_MAX(begin_cycles, track->now_cycles);
    gw_put_packet_head(&track->packet, &track->head);
    gw_text_add(&track->packet, gw_text_string(&track->context), track->context.len);
}

void gw_track_add(struct gw_track *track, const struct gw_copied_event *event)
{
    if (track->packet.len >= PACKET_BYTES_MAX) {
        gw_track_close(track, 0, 0);
        gw_track_open(track, 0);
    }
    /* Other readers stop where time runs backwards. */
    track->moved += event->cycles < track->now_cycles;
    track->now_cycles = GW_MAX(track->now_cycles, event->cycles);
    track->head.begin_cycles = GW_MIN(track->head.begin_cycles, track->now_cycles);
    if (event->next_tid >= 0) {
        track->chain_breaks += track->running_tid >= 0 && track->running_tid != event->prev_tid;
        track->running_tid = event->next_tid;
    }
    gw_put_event_header(&track->packet, event->id, track->now_cycles);
    gw_text_add(&track->packet, event->body, event->len);
}

void gw_track_close(struct gw_track *track, uint64_t end_cycles, uint64_t events_lost)
{
    struct gw_packet_head *head = &track->head;
    struct gw_text *packet = &track->packet;
    head->end_cycles = track->now_cycles = GW_MAX(GW_MAX(track->now_cycles, head->begin_cycles), end_cycles);
    head->discarded += events_lost;
    head->content_bytes = packet->len;
    /* A size that is a power of two would pass for a full sub-buffer. */
    gw_put_number(packet, 0, !(packet->len & (packet->len - 1)));
    head->packet_bytes = packet->len;
    struct gw_text start = { 0 };
    gw_put_packet_head(&start, head);
    memcpy(packet->at, start.at, start.len);
    free(start.at);
    if (!track->err->text[0])
        gw_file_append(track->path, packet->at, packet->len, track->err);
    head->sequence++;
    free(packet->at);
    *packet = (struct gw_text){ 0 };
}

void gw_track_fini(struct gw_track *track)
{
    free(track->path);
    free(track->context.at);
    free(track->packet.at);
}
