/* A meter's tables of lanes and of names. */
#include "core/text.h"
#include "monitor/stays/meter.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define NAMES_MAX 65536 /* Further stays go by their state alone. */

static uint32_t intern(struct gw_meter *meter, const char *state, const char *name, size_t name_len, int64_t number)
{
    /* A measure of one state need not tell states apart. */
    const uint64_t seed = meter->measure.state ? (uint64_t)number : gw_hash_text((uint64_t)number, state);
    const uint64_t hash = name ? gw_hash(seed, gw_hash_bytes(name, name_len)) : seed;
    const uint32_t found = gw_map_get(&meter->name_of_hash, hash);
    if (GW_LIKELY(found != GW_NONE))
        return found;
    if (meter->names.len >= NAMES_MAX && (name || number >= 0))
        return intern(meter, state, NULL, 0, -1);
    gw_map_put(&meter->name_of_hash, hash, (uint32_t)meter->names.len);
    *GW_PUSH(meter->names) =
        (struct gw_stay_name){ state ? gw_arena_strdup(&meter->texts, state) : NULL,
                               name ? gw_arena_strndup(&meter->texts, name, name_len) : NULL, number };
    return (uint32_t)meter->names.len - 1;
}

uint32_t gw_meter_name(struct gw_meter *meter, const struct gw_stay_name *name)
{
    return intern(meter, name->state, name->name, name->name ? strlen(name->name) : 0, name->number);
}

uint32_t gw_meter_name_of(struct gw_meter *meter, const struct gw_interval *interval)
{
    const struct gw_datum *detail = &interval->detail;
    const bool has_detail = meter->measure.state && detail->name;
    if (has_detail && detail->kind == GW_FIELD_TEXT)
        return intern(meter, interval->state, detail->value.text, gw_value_text_len(&detail->value), -1);
    return intern(meter, interval->state, interval->name, interval->name ? strlen(interval->name) : 0,
                  has_detail && detail->kind <= GW_FIELD_SIGNED ? detail->value.i : -1);
}

static int compare_later_first(const void *left, const void *right)
{
    return GW_ORDER(*(const int64_t *)right, *(const int64_t *)left);
}

/* The lanes at rest whose intervals end by this time must go, to leave half the limit. */
static int64_t forgotten_until_ns(const struct gw_meter *meter)
{
    GW_VECTOR(int64_t) ends = { 0 };
    for (size_t i = 0; i < meter->lanes.len; i++)
        if (gw_lane_is_at_rest(&meter->lanes.at[i]))
            *GW_PUSH(ends) = meter->lanes.at[i].state.until_ns;
    const size_t busy = meter->lanes.len - ends.len;
    int64_t until_ns = GW_TIME_MAX;
    if (busy < GW_LANES_MAX / 2 && ends.len > GW_LANES_MAX / 2 - busy) {
        qsort(ends.at, ends.len, sizeof *ends.at, compare_later_first);
        until_ns = ends.at[GW_LANES_MAX / 2 - busy];
    }
    free(ends.at);
    return until_ns;
}

static void make_room(struct gw_meter *meter)
{
    const int64_t until_ns = forgotten_until_ns(meter);
    for (size_t i = meter->lanes.len; i--;) {
        struct gw_stay_lane *lane = &meter->lanes.at[i];
        if (!gw_lane_is_at_rest(lane) || lane->state.until_ns > until_ns)
            continue;
        gw_map_remove(&meter->lane_of_id, lane->id);
        free(lane->key);
        *lane = meter->lanes.at[--meter->lanes.len];
        if (i < meter->lanes.len)
            gw_map_put(&meter->lane_of_id, lane->id, (uint32_t)i);
    }
    meter->crowded_at = 2 * meter->lanes.len;
}

static struct gw_stay_lane *add_lane(struct gw_meter *meter, uint64_t id, const struct gw_subject *subject,
                                     const char *key, size_t key_len)
{
    if (meter->lanes.len >= GW_MAX(meter->crowded_at, GW_LANES_MAX))
        make_room(meter);
    gw_map_put(&meter->lane_of_id, id, (uint32_t)meter->lanes.len);
    struct gw_stay_lane *lane = GW_PUSH(meter->lanes);
    *lane = (struct gw_stay_lane){ .id = id,
                                   .tid = subject->tid,
                                   .cpu = key ? subject->cpu : GW_NONE,
                                   .key = key ? gw_strndup(key, key_len) : NULL,
                                   .mark = GW_NONE,
                                   .state = { GW_TIME_MIN, GW_TIME_MIN, GW_TIME_MAX, GW_TIME_MIN, GW_TIME_MIN,
                                              GW_TIME_MIN, GW_TIME_MIN, .head_name = GW_NONE, .shown_name = GW_NONE,
                                              .prior_name = GW_NONE } };
    return lane;
}

struct gw_stay_lane *gw_meter_lane(struct gw_meter *meter, const struct gw_subject *subject)
{
    const struct gw_datum *datum = &subject->key;
    char digits[32];
    const char *key = datum->kind == GW_FIELD_TEXT ? datum->value.text : datum->kind <= GW_FIELD_REAL ? digits : NULL;
    const size_t key_len =
        datum->kind == GW_FIELD_TEXT       ? gw_value_text_len(&datum->value)
        : datum->kind == GW_FIELD_UNSIGNED ? (size_t)snprintf(digits, sizeof digits, "%" PRIu64, datum->value.u)
        : datum->kind == GW_FIELD_SIGNED   ? (size_t)snprintf(digits, sizeof digits, "%" PRId64, datum->value.i)
        : datum->kind == GW_FIELD_REAL     ? (size_t)snprintf(digits, sizeof digits, "%.17g", datum->value.real)
                                           : 0;
    const uint64_t id = key ? gw_hash_bytes(key, key_len) : (uint64_t)subject->tid;
    const uint32_t at = gw_map_get(&meter->lane_of_id, id);
    struct gw_stay_lane *lane = at == GW_NONE ? add_lane(meter, id, subject, key, key_len) : &meter->lanes.at[at];
    if (subject->comm && subject->comm[0])
        strncpy(lane->comm, subject->comm, GW_COMM_BYTES);
    return lane;
}

void gw_meter_fini(struct gw_meter *meter)
{
    for (size_t i = 0; i < meter->lanes.len; i++)
        free(meter->lanes.at[i].key);
    free(meter->lanes.at);
    free(meter->names.at);
    gw_map_fini(&meter->lane_of_id);
    gw_map_fini(&meter->name_of_hash);
    gw_arena_fini(&meter->texts);
}
