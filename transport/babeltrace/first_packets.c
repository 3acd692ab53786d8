#include "transport/babeltrace/first_packets.h"

#include "transport/folder/folder.h"

static void want_nothing(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    (void)ctx, (void)cls, (void)binding;
}

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    (void)ctx, (void)info;
    *sink = (struct gw_sink){ .bind = want_nothing };
}

static void on_packet_in(void *ctx, const struct gw_stream_status *stream, struct gw_packet *packet)
{
    (void)stream;
    const struct gw_packet_info *info = &packet->info;
    if (info->discarded)
        *GW_PUSH(((struct gw_first_packets *)ctx)->list) =
            (struct gw_first_packet){ info->channel->decl.id, info->sequence, info->discarded, info->begin_ns,
                                      info->cpu };
}

const struct gw_first_packet *gw_first_packets_find(struct gw_first_packets *packets,
                                                    const struct gw_found_trace *found, uint64_t channel_id,
                                                    uint32_t cpu, int64_t begin_ns)
{
    if (!packets->is_read) {
        struct gw_trace *trace =
            gw_trace_new(&(struct gw_trace_opts){ .ctx = packets, .on_open = on_open, .on_packet_in = on_packet_in });
        struct gw_folder *folder = gw_folder_open(found, trace);
        gw_trace_run(trace, 1);
        gw_trace_free(trace);
        gw_folder_free(folder);
        packets->is_read = true;
    }
    for (size_t i = 0; i < packets->list.len; i++) {
        const struct gw_first_packet *packet = &packets->list.at[i];
        if (packet->channel_id == channel_id && packet->cpu == cpu && packet->begin_ns == begin_ns)
            return packet;
    }
    return NULL;
}
