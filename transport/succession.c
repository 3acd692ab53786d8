#include "transport/succession.h"

#include <time.h>

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return text ? gw_hash(hash, gw_hash_bytes(text, strlen(text))) : hash;
}

struct gw_succession gw_succession_of(const struct gw_trace_info *info)
{
    struct tm parts = { 0 };
    const char *end = info->created ? strptime(info->created, "%Y%m%dT%H%M%S%z", &parts) : NULL;
    const long offset_s = parts.tm_gmtoff;
    const uint64_t owner = gw_hash((uint64_t)info->buffer_id, (uint64_t)info->word_bits << 32);
    return (struct gw_succession){ hash_text(hash_text(owner, info->domain), info->boot_id),
                                   end && !*end ? timegm(&parts) - offset_s : 0, gw_is_stand_in(info->session) };
}

/* A stand-in can be made in the same second as its session, and the next session cannot. */
int gw_succession_compare(const struct gw_succession *a, const struct gw_succession *b)
{
    return a->created_s != b->created_s ? GW_ORDER(a->created_s, b->created_s)
                                        : GW_ORDER(a->is_stand_in, b->is_stand_in);
}

bool gw_may_succeed(const struct gw_succession *elder, const struct gw_succession *heir)
{
    return elder->buffers == heir->buffers && (elder->is_stand_in || heir->is_stand_in) && elder->created_s &&
           gw_succession_compare(elder, heir) < 0;
}
