/* LTTng can neither resize nor rename a session. So a resize hands over twice: to a stand-in, and from that to a new
 * session of the old name. All three are one source. */
#pragma once

#include "core/event.h"

#include <string.h>

#define GW_STAND_IN_SUFFIX ".resizing"

/* The length of a session's or a source's name without that suffix. */
static inline size_t gw_lasting_name_len(const char *name)
{
    const size_t len = strlen(name), suffix_len = strlen(GW_STAND_IN_SUFFIX);
    return len > suffix_len && strcmp(name + len - suffix_len, GW_STAND_IN_SUFFIX) == 0 ? len - suffix_len : len;
}

static inline bool gw_is_stand_in(const char *name)
{
    return name && name[gw_lasting_name_len(name)];
}

static inline bool gw_share_lasting_name(const char *a, const char *b)
{
    const size_t len = gw_lasting_name_len(a);
    return len == gw_lasting_name_len(b) && memcmp(a, b, len) == 0;
}

/* What tells whether one trace can go on from another of its source. */
struct gw_succession {
    uint64_t buffers;  /* A hash of whose they are: the kernel's, a user's or a process's, and on which boot. */
    int64_t created_s; /* Of its session. 0 if the trace does not say. */
    bool is_stand_in;
};

struct gw_succession gw_succession_of(const struct gw_trace_info *info);
int gw_succession_compare(const struct gw_succession *a, const struct gw_succession *b); /* The older is less. */

/* Whether the second is of a session that a resize may have made from the first's. */
bool gw_may_succeed(const struct gw_succession *elder, const struct gw_succession *heir);
