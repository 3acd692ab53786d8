/* Finds the field that holds a sequence's length or a variant's tag. */
#pragma once

#include "transport/ctf/compile.h"

/* A field among a run of scopes. Nodes number the fields in order, with every alias written out. */
struct gw_spot {
    const struct gw_type *type;
    uint32_t node;
};

/* A field that holds others, and which of them the referring field is in. */
struct gw_frame {
    struct gw_spot spot;
    size_t member;
};

struct gw_locator {
    const struct gw_scope *scopes;
    size_t scope; /* The one that the frames are in. */
    struct gw_frame frames[GW_TYPE_DEPTH_MAX + 1];
    size_t depth;
    uint64_t *work;                  /* Is raised by one for each field looked at. */
    GW_VECTOR(struct gw_spot) found; /* Several, if the field is in each option of a variant. */
};

struct gw_spot gw_scope_spot(const struct gw_scope *scopes, size_t scope);

/* Fills `found`. Returns false unless it holds integers, and only integers, that come before the referring field. */
bool gw_locate(struct gw_locator *locator, struct gw_spot from);
