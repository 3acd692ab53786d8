#include "monitor/analysis/resized.h"

#include "transport/handover/handover.h"

struct gw_trace *gw_source_find_elder(const struct gw_source *source, const struct gw_trace_info *info)
{
    const struct gw_succession heir = gw_succession_of(info);
    for (size_t i = 0; i < source->followers.len; i++) {
        struct gw_trace *trace = source->followers.at[i]->trace;
        const struct gw_decoder *decoder = gw_trace_decoder(trace);
        const struct gw_succession elder = gw_succession_of(&decoder->metadata.schema.info);
        if (decoder->channels.len && !gw_trace_has_given_way(trace) && gw_may_succeed(&elder, &heir))
            return trace;
    }
    return NULL;
}

bool gw_source_is_handing_over(const struct gw_source *source)
{
    for (size_t i = 0; i < source->followers.len; i++)
        if (gw_trace_is_handing_over(source->followers.at[i]->trace))
            return true;
    return false;
}
