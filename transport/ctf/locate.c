#include "transport/ctf/locate.h"

struct gw_spot gw_scope_spot(const struct gw_scope *scopes, size_t scope)
{
    struct gw_spot spot = { scopes[scope].type, 0 };
    for (size_t i = 0; i < scope; i++)
        spot.node += scopes[i].type ? scopes[i].type->nodes : 0;
    return spot;
}

/* The last member of that name among the first `count`. Its type is NULL if there is none. */
static struct gw_spot find_member(struct gw_locator *locator, struct gw_spot in, size_t count, const char *name,
                                  size_t len, bool is_plain)
{
    struct gw_spot found = { 0 };
    uint32_t node = in.node + 1;
    *locator->work += count;
    for (const struct gw_member *member = in.type->members; count--; node += member++->type->nodes) {
        const char *known = is_plain || strlen(member->name) == len + 1 ? gw_plain_name(member->name) : member->name;
        if (strncmp(known, name, len) == 0 && !known[len])
            found = (struct gw_spot){ member->type, node };
    }
    return found;
}

static bool follow_dots(struct gw_locator *locator, struct gw_spot in, size_t count, const char *path)
{
    const size_t len = strcspn(path, ".");
    const struct gw_spot member = find_member(locator, in, count, path, len, false);
    if (!member.type)
        return false;
    if (path[len])
        return member.type->kind == GW_TYPE_STRUCT &&
               follow_dots(locator, member, member.type->member_count, path + len + 1);
    *GW_PUSH(locator->found) = member;
    return true;
}

/* CTF 1.8 looks outwards from the referring field, and then in the scopes before it. */
static bool search(struct gw_locator *locator, const char *path)
{
    for (const struct gw_frame *frame = locator->frames + locator->depth; frame != locator->frames;) {
        frame--;
        if (frame->spot.type->kind == GW_TYPE_STRUCT && follow_dots(locator, frame->spot, frame->member, path))
            return true;
    }
    for (size_t i = locator->scope + 1; i--;) {
        const struct gw_spot root = gw_scope_spot(locator->scopes, i);
        const size_t len = strlen(locator->scopes[i].path);
        const bool is_absolute = strncmp(path, locator->scopes[i].path, len) == 0 && path[len] == '.';
        if (root.type && (is_absolute || i < locator->scope) &&
            follow_dots(locator, root, root.type->member_count, is_absolute ? path + len + 1 : path))
            return true;
    }
    return false;
}

static const struct gw_frame *frame_of(const struct gw_locator *locator, struct gw_spot spot)
{
    for (size_t i = 0; i < locator->depth; i++)
        if (locator->frames[i].spot.node == spot.node)
            return &locator->frames[i];
    return NULL;
}

/* A path of CTF 2 names only members. It passes through the current item of an array, and the chosen option of a
 * variant. */
static void follow_names(struct gw_locator *locator, struct gw_spot in, const char *const *names, size_t count)
{
    const struct gw_type *type = in.type;
    const struct gw_frame *frame = frame_of(locator, in);
    *locator->work += 1;
    if (type->kind == GW_TYPE_VARIANT) {
        uint32_t node = in.node + 1;
        *locator->work += type->member_count;
        for (size_t i = 0; i < type->member_count; node += type->members[i++].type->nodes)
            if (!frame || frame->member == i)
                follow_names(locator, (struct gw_spot){ type->members[i].type, node }, names, count);
    } else if (type->kind == GW_TYPE_ARRAY && frame) {
        follow_names(locator, (struct gw_spot){ type->element, in.node + 1 }, names, count);
    } else if (type->kind == GW_TYPE_STRUCT && count) {
        const struct gw_spot member = find_member(locator, in, type->member_count, *names, strlen(*names), true);
        if (member.type)
            follow_names(locator, member, names + 1, count - 1);
    } else if (type->kind != GW_TYPE_STRUCT && !count) {
        *GW_PUSH(locator->found) = in;
    }
}

static struct gw_spot find_start(const struct gw_locator *locator, const struct gw_location *location)
{
    size_t ups = location->ups;
    for (size_t i = 0; location->origin && !ups && i <= locator->scope; i++)
        if (strcmp(locator->scopes[i].path, location->origin) == 0)
            return gw_scope_spot(locator->scopes, i);
    for (size_t i = locator->depth; !location->origin && i--;)
        if (locator->frames[i].spot.type->kind == GW_TYPE_STRUCT && !ups--)
            return locator->frames[i].spot;
    return (struct gw_spot){ 0 };
}

bool gw_locate(struct gw_locator *locator, struct gw_spot from)
{
    const struct gw_location *location = from.type->location;
    locator->found.len = 0;
    if (location) {
        const struct gw_spot start = find_start(locator, location);
        if (start.type)
            follow_names(locator, start, location->names, location->name_count);
    } else if (from.type->reference) {
        search(locator, from.type->reference);
    }
    for (size_t i = 0; i < locator->found.len; i++)
        if (locator->found.at[i].type->kind != GW_TYPE_INTEGER || locator->found.at[i].node > from.node)
            return false;
    return locator->found.len > 0;
}
