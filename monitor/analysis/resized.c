#include "monitor/analysis/resized.h"

#include "transport/folder/folder.h"
#include "transport/handover/handover.h"

#include <stdlib.h>

#define EVENTS_PER_TURN 65536

struct link {
    const struct gw_found_trace *found;
    struct gw_trace *trace;
    struct gw_folder *folder;
};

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

static int compare_links(const void *left, const void *right)
{
    return gw_succession_compare(&((const struct link *)left)->found->succession,
                                 &((const struct link *)right)->found->succession);
}

static void feed_alone(void *ctx, struct gw_trace *trace, const struct gw_first_pass *pass)
{
    struct link *link = ctx;
    link->folder = gw_folder_open(link->found, trace);
    while (!gw_first_pass_is_over(pass) && gw_trace_run(trace, EVENTS_PER_TURN) == GW_TRACE_BUSY)
        continue;
}

static void open_link(struct gw_source *source, struct link *link, bool has_heir, uint32_t withdrawn)
{
    link->trace = gw_source_open_trace(source);
    struct gw_follower *follower = source->followers.at[source->followers.len - 1];
    follower->is_finished = true;
    follower->withdrawn = withdrawn;
    if (has_heir)
        gw_trace_expect_heir(link->trace);
    link->folder = gw_folder_open(link->found, link->trace);
}

static void read_links(struct gw_source *source, struct link *links, size_t count)
{
    uint32_t withdrawn = 0;
    for (size_t i = 0; i < count; i++) {
        withdrawn |= gw_source_first_pass(source, feed_alone, &links[i]);
        gw_folder_free(links[i].folder);
    }
    for (size_t i = 0; i < count; i++)
        open_link(source, &links[i], i + 1 < count, withdrawn);
    for (size_t i = 0; i < count; i++) {
        while (gw_trace_run(links[i].trace, EVENTS_PER_TURN) == GW_TRACE_BUSY)
            continue;
        gw_trace_abandon(links[i].trace);
        gw_source_close_trace(source, links[i].trace);
    }
    for (size_t i = 0; i < count; i++)
        gw_folder_free(links[i].folder);
}

bool gw_source_read_resized(struct gw_source *source, const struct gw_finder *finder, size_t index, bool *is_read)
{
    const struct gw_found_trace *traces = finder->traces.at, *chosen = &traces[index];
    GW_VECTOR(struct link) links = { 0 };
    for (size_t i = 0; finder->has_stand_in && i < finder->traces.len; i++)
        if (traces[i].succession.buffers == chosen->succession.buffers && strcmp(traces[i].source, chosen->source) == 0)
            *GW_PUSH(links) = (struct link){ &traces[i] };
    if (!links.len)
        return false;
    qsort(links.at, links.len, sizeof *links.at, compare_links);
    struct link *first = links.at;
    while (first->found != chosen)
        first++;
    struct link *end = first + 1;
    while (first > links.at && gw_may_succeed(&first[-1].found->succession, &first->found->succession))
        first--;
    while (end < links.at + links.len && gw_may_succeed(&end[-1].found->succession, &end->found->succession))
        end++;
    const bool is_joined = end - first > 1;
    for (const struct link *link = first; is_joined && link < end; link++)
        is_read[link->found - traces] = true;
    if (is_joined)
        read_links(source, first, (size_t)(end - first));
    free(links.at);
    return is_joined;
}
