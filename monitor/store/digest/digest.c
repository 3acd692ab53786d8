#include "monitor/store/digest/digest.h"

#include <stdlib.h>

#define STATE_NUMBERS (sizeof(struct gw_lane_state) / sizeof(int64_t))
#define STATE_TIMES 8   /* Its first members. */
#define ROOM_BUCKETS 16 /* A stretch only bounds what it hides, so its length is kept to one part in eight. */

struct gw_digest_subject {
    int64_t tid;
    uint32_t cpu, cell_count;
    uint32_t last_cell, recent_cell; /* The one that was added last, which starts a list, and the one used last. */
    char *key, comm[GW_COMM_BYTES + 1];
};

struct gw_digest_cell {
    uint32_t name, earlier;
    struct gw_extremes extremes;
    int64_t longest_ns, suspect_ns;
    GW_VECTOR(uint16_t) codes;
};

GW_APART void add_subject(struct gw_digest *digest, struct gw_stay_lane *lane)
{
    lane->mark = (uint32_t)digest->subjects.len;
    *GW_PUSH(digest->subjects) = (struct gw_digest_subject){ lane->tid, lane->cpu,
                                                             0,         GW_NONE,
                                                             GW_NONE,   lane->key ? gw_strdup(lane->key) : NULL };
}

GW_INLINE struct gw_digest_subject *subject_of(struct gw_digest *digest, struct gw_stay_lane *lane)
{
    if (GW_UNLIKELY(lane->mark == GW_NONE))
        add_subject(digest, lane);
    struct gw_digest_subject *subject = &digest->subjects.at[lane->mark];
    memcpy(subject->comm, lane->comm, sizeof subject->comm);
    return subject;
}

GW_APART uint32_t find_cell(struct gw_digest *digest, uint32_t mark, uint32_t name)
{
    struct gw_digest_subject *subject = &digest->subjects.at[mark];
    const uint64_t key = (uint64_t)mark << 32 | (uint32_t)(name * 0x9e3779b1U);
    const uint32_t found = gw_map_get(&digest->cell_of_name, key);
    if (found != GW_NONE)
        return found;
    gw_map_put(&digest->cell_of_name, key, (uint32_t)digest->cells.len);
    *GW_PUSH(digest->cells) = (struct gw_digest_cell){ name, subject->last_cell };
    subject->cell_count++;
    return subject->last_cell = (uint32_t)digest->cells.len - 1;
}

GW_INLINE struct gw_digest_cell *cell_of(struct gw_digest *digest, const struct gw_stay *stay)
{
    struct gw_digest_subject *subject = subject_of(digest, stay->lane);
    if (subject->recent_cell == GW_NONE || digest->cells.at[subject->recent_cell].name != stay->name)
        subject->recent_cell = find_cell(digest, stay->lane->mark, stay->name);
    return &digest->cells.at[subject->recent_cell];
}

GW_INLINE void add_code(const struct gw_digest *digest, struct gw_digest_cell *cell, enum gw_share share, int64_t ns)
{
    unsigned bucket = gw_bucket_of(ns);
    if (GW_UNLIKELY(ns < digest->pivot_ns))
        bucket -= bucket == gw_bucket_of(digest->pivot_ns);
    else if (share == GW_SHARE_ROOM && !digest->pivot_ns)
        bucket |= ROOM_BUCKETS - 1;
    if (GW_UNLIKELY(cell->codes.len == cell->codes.cap))
        GW_RESERVE(cell->codes, GW_MAX(cell->codes.len + 1, 12));
    cell->codes.at[cell->codes.len++] = (uint16_t)gw_code_of(share, bucket);
}

static void on_stay(void *ctx, const struct gw_stay *stay)
{
    struct gw_digest *digest = ctx;
    struct gw_digest_cell *cell = cell_of(digest, stay);
    struct gw_extremes *extremes = &cell->extremes;
    const int64_t most_ns = stay->end_ns - stay->begin_ns;
    const bool is_sure = stay->kind == GW_STAY_BOUNDED;
    digest->begin_ns = GW_MIN(digest->begin_ns, is_sure ? stay->begin_ns + stay->least_ns : stay->end_ns);
    switch (stay->kind) {
    case GW_STAY_EXACT:
        add_code(digest, cell, GW_SHARE_EXACT, most_ns);
        extremes->sure_ns = GW_MAX(extremes->sure_ns, most_ns);
        cell->longest_ns = GW_MAX(cell->longest_ns, most_ns);
        break;
    case GW_STAY_UNPROVED:
        add_code(digest, cell, GW_SHARE_UNPROVED, most_ns);
        extremes->seen_ns = GW_MAX(extremes->seen_ns, stay->least_ns);
        extremes->guessed_ns = GW_MAX(extremes->guessed_ns, most_ns);
        extremes->most_ns = GW_MAX(extremes->most_ns, most_ns);
        cell->longest_ns = GW_MAX(cell->longest_ns, stay->least_ns);
        cell->suspect_ns = GW_MAX(cell->suspect_ns, stay->least_ns ? 0 : most_ns);
        break;
    case GW_STAY_BOUNDED:
    case GW_STAY_POSSIBLE:
        add_code(digest, cell, is_sure ? GW_SHARE_SURE_LEAST : GW_SHARE_MAYBE_LEAST, stay->least_ns);
        add_code(digest, cell, is_sure ? GW_SHARE_SURE_MOST : GW_SHARE_MAYBE_MOST, most_ns);
        extremes->sure_ns = GW_MAX(extremes->sure_ns, is_sure ? stay->least_ns : 0);
        extremes->strays += stay->is_stray;
        extremes->most_ns = GW_MAX(extremes->most_ns, most_ns);
        cell->suspect_ns = GW_MAX(cell->suspect_ns, most_ns);
        break;
    case GW_STAY_HIDDEN:
        add_code(digest, cell, GW_SHARE_ROOM, most_ns);
        extremes->room_ns = GW_MAX(extremes->room_ns, most_ns);
        extremes->hidden = gw_add_saturated(extremes->hidden, stay->count);
        cell->suspect_ns = GW_MAX(cell->suspect_ns, stay->guess_ns ? most_ns : 0);
        break;
    case GW_STAY_GUESSED:
        add_code(digest, cell, GW_SHARE_GUESSED, most_ns);
        extremes->guessed_ns = GW_MAX(extremes->guessed_ns, most_ns);
        break;
    case GW_STAY_OPEN:
        extremes->open_ns = GW_MAX(extremes->open_ns, most_ns);
        break;
    }
}

void gw_digest_init(struct gw_digest *digest, const struct gw_measure *measure, struct gw_losses *losses,
                    int64_t from_ns, int64_t to_ns)
{
    *digest = (struct gw_digest){ { *measure, losses, from_ns, to_ns, digest, on_stay }, .begin_ns = GW_TIME_MAX };
}

static void forget_stays(struct gw_digest *digest)
{
    for (size_t i = 0; i < digest->subjects.len; i++)
        free(digest->subjects.at[i].key);
    for (size_t i = 0; i < digest->cells.len; i++)
        free(digest->cells.at[i].codes.at);
    for (size_t i = 0; i < digest->meter.lanes.len; i++)
        digest->meter.lanes.at[i].mark = GW_NONE;
    gw_map_fini(&digest->cell_of_name);
    digest->cell_of_name = (struct gw_map){ 0 };
    digest->subjects.len = digest->cells.len = 0;
}

void gw_digest_fini(struct gw_digest *digest)
{
    forget_stays(digest);
    gw_meter_fini(&digest->meter);
    free(digest->subjects.at);
    free(digest->cells.at);
}

static void put_text(struct gw_text *out, const char *text)
{
    gw_put_unsigned(out, text != NULL);
    if (text)
        gw_put_bytes(out, text, strlen(text));
}

static const char *get_text(struct gw_scan *in)
{
    size_t len;
    return gw_get_unsigned(in) ? gw_get_bytes(in, &len) : NULL;
}

static void put_names(const struct gw_meter *meter, struct gw_text *out)
{
    gw_put_unsigned(out, meter->names.len);
    for (size_t i = 0; i < meter->names.len; i++) {
        put_text(out, meter->names.at[i].state);
        put_text(out, meter->names.at[i].name);
        gw_put_signed(out, meter->names.at[i].number);
    }
}

static struct gw_stay_name get_name(struct gw_scan *in)
{
    const char *state = get_text(in), *name = get_text(in);
    return (struct gw_stay_name){ state, name, gw_get_signed(in) };
}

static void put_subject(struct gw_text *out, int64_t tid, uint32_t cpu, const char *key, const char *comm)
{
    gw_put_signed(out, tid);
    gw_put_unsigned(out, (uint32_t)(cpu + 1));
    put_text(out, key);
    put_text(out, comm[0] ? comm : NULL);
}

static void get_subject(struct gw_scan *in, struct gw_stay_cell *cell)
{
    cell->tid = gw_get_signed(in);
    cell->cpu = (uint32_t)gw_get_unsigned(in) - 1;
    cell->key = get_text(in);
    cell->comm = get_text(in);
}

static void put_cell(const struct gw_digest_cell *cell, struct gw_sorter *sorter, struct gw_text *codes,
                     struct gw_text *out)
{
    const struct gw_extremes *extremes = &cell->extremes;
    const int64_t lengths[] = { extremes->sure_ns, extremes->seen_ns, extremes->guessed_ns,
                                extremes->most_ns, extremes->room_ns, extremes->open_ns };
    gw_put_unsigned(out, (uint32_t)(cell->name + 1));
    for (size_t i = 0; i < GW_COUNT(lengths); i++)
        gw_put_unsigned(out, (uint64_t)lengths[i]);
    gw_put_unsigned(out, extremes->hidden);
    gw_put_unsigned(out, extremes->strays);
    gw_put_unsigned(out, (uint64_t)cell->longest_ns);
    gw_put_unsigned(out, (uint64_t)cell->suspect_ns);
    for (size_t i = 0; i < cell->codes.len; i++)
        gw_sorter_add(sorter, cell->codes.at[i], 1);
    gw_sorter_sort(sorter);
    codes->len = 0;
    uint32_t last = 0;
    for (const struct gw_code_count *item = sorter->sorted.at; item < sorter->sorted.at + sorter->sorted.len; item++) {
        gw_put_unsigned(codes, (item->code - last) << 1 | (item->count != 1));
        if (item->count != 1)
            gw_put_unsigned(codes, item->count);
        last = item->code;
    }
    gw_put_bytes(out, codes->at, codes->len);
}

void gw_digest_put_figures(struct gw_digest *digest, bool has_all_lanes, struct gw_text *out)
{
    struct gw_sorter *sorter = GW_NEW(struct gw_sorter);
    struct gw_text codes = { 0 };
    for (size_t i = 0; has_all_lanes && i < digest->meter.lanes.len; i++)
        subject_of(digest, &digest->meter.lanes.at[i]);
    put_names(&digest->meter, out);
    for (size_t i = 0; i < digest->subjects.len; i++) {
        const struct gw_digest_subject *subject = &digest->subjects.at[i];
        put_subject(out, subject->tid, subject->cpu, subject->key, subject->comm);
        gw_put_unsigned(out, subject->cell_count);
        for (uint32_t at = subject->last_cell; at != GW_NONE; at = digest->cells.at[at].earlier)
            put_cell(&digest->cells.at[at], sorter, &codes, out);
    }
    forget_stays(digest);
    gw_sorter_free(sorter);
    free(codes.at);
}

static int64_t get_length(struct gw_scan *in)
{
    return (int64_t)gw_get_below(in, INT64_MAX);
}

bool gw_digest_read_figures(const void *bytes, size_t len, uint32_t slice, struct gw_arena *arena,
                            void (*on_cell)(void *ctx, const struct gw_stay_cell *cell), void *ctx)
{
    struct gw_scan in = gw_scan_of(bytes, len);
    const size_t name_count = gw_get_count(&in);
    struct gw_stay_name *names = gw_arena_alloc(arena, name_count + 1, sizeof *names);
    for (size_t i = 0; i < name_count; i++)
        names[i] = get_name(&in);
    while (in.at != in.end) {
        struct gw_stay_cell cell = { .slice = slice };
        get_subject(&in, &cell);
        size_t left = gw_get_count(&in);
        if (!left && !in.is_bad)
            on_cell(ctx, &cell);
        for (; left && !in.is_bad; left--) {
            const uint64_t name = gw_get_below(&in, name_count + 1);
            cell.name = name ? &names[name - 1] : NULL;
            cell.extremes.sure_ns = get_length(&in);
            cell.extremes.seen_ns = get_length(&in);
            cell.extremes.guessed_ns = get_length(&in);
            cell.extremes.most_ns = get_length(&in);
            cell.extremes.room_ns = get_length(&in);
            cell.extremes.open_ns = get_length(&in);
            cell.extremes.hidden = gw_get_unsigned(&in);
            cell.extremes.strays = gw_get_unsigned(&in);
            cell.longest_ns = get_length(&in);
            cell.suspect_ns = get_length(&in);
            cell.codes = gw_get_bytes(&in, &cell.codes_len);
            if (!in.is_bad)
                on_cell(ctx, &cell);
        }
    }
    return !in.is_bad;
}

void gw_stay_cell_count(const struct gw_stay_cell *cell, enum gw_share unproved_as, struct gw_sorter *sorter)
{
    struct gw_scan in = gw_scan_of(cell->codes, cell->codes_len);
    for (uint64_t code = 0; in.at != in.end;) {
        const uint64_t step = gw_get_wide(&in), count = step & 1 ? gw_get_unsigned(&in) : 1;
        code = (code + (step >> 1)) % GW_CODES;
        if (GW_LIKELY(code >> GW_BUCKET_BITS != GW_SHARE_UNPROVED))
            gw_sorter_add(sorter, (unsigned)code, count);
        else
            gw_sorter_add(sorter, gw_code_of(unproved_as, code % (1U << GW_BUCKET_BITS)), count);
    }
}

enum time_kind { TIME_MIN, TIME_MAX, TIME_SAME, TIME_OTHER };

static void put_time(struct gw_text *out, int64_t time_ns, int64_t near_ns)
{
    const enum time_kind kind = time_ns == GW_TIME_MIN   ? TIME_MIN
                                : time_ns == GW_TIME_MAX ? TIME_MAX
                                : time_ns == near_ns     ? TIME_SAME
                                                         : TIME_OTHER;
    gw_put_unsigned(out, kind);
    if (kind == TIME_OTHER)
        gw_put_signed(out, time_ns - near_ns);
}

static int64_t get_time(struct gw_scan *in, int64_t near_ns)
{
    const uint64_t kind = gw_get_unsigned(in);
    return kind == TIME_MIN    ? GW_TIME_MIN
           : kind == TIME_MAX  ? GW_TIME_MAX
           : kind == TIME_SAME ? near_ns
                               : gw_get_time(in, near_ns);
}

void gw_digest_put_lanes(const struct gw_meter *meter, struct gw_text *out)
{
    put_names(meter, out);
    gw_put_unsigned(out, meter->lanes.len);
    int64_t until_ns = 0;
    for (size_t i = 0; i < meter->lanes.len; i++) {
        const struct gw_stay_lane *lane = &meter->lanes.at[i];
        int64_t numbers[STATE_NUMBERS];
        memcpy(numbers, &lane->state, sizeof numbers);
        put_subject(out, lane->tid, lane->cpu, lane->key, lane->comm);
        for (size_t k = 0; k < STATE_TIMES; k++)
            put_time(out, numbers[k], k ? numbers[0] : until_ns);
        for (size_t k = STATE_TIMES; k < STATE_NUMBERS; k++)
            gw_put_signed(out, numbers[k] == GW_NONE ? -1 : numbers[k]);
        until_ns = numbers[0] == GW_TIME_MIN ? until_ns : numbers[0];
    }
}

bool gw_digest_read_lanes(struct gw_meter *meter, const void *bytes, size_t len)
{
    struct gw_scan in = gw_scan_of(bytes, len);
    for (size_t i = 0, count = len ? gw_get_count(&in) : 0; i < count && !in.is_bad; i++) {
        const struct gw_stay_name name = get_name(&in);
        if (gw_meter_name(meter, &name) != i)
            gw_scan_fail(&in);
    }
    const size_t count = len ? gw_get_count(&in) : 0;
    int64_t until_ns = 0;
    meter->crowded_at = count + 1;
    for (size_t i = 0; i < count && !in.is_bad; i++) {
        struct gw_stay_cell who;
        int64_t numbers[STATE_NUMBERS];
        get_subject(&in, &who);
        for (size_t k = 0; k < STATE_TIMES; k++)
            numbers[k] = get_time(&in, k ? numbers[0] : until_ns);
        for (size_t k = STATE_TIMES; k < STATE_NUMBERS; k++)
            if ((numbers[k] = gw_get_signed(&in)) == -1)
                numbers[k] = GW_NONE;
        until_ns = numbers[0] == GW_TIME_MIN ? until_ns : numbers[0];
        const struct gw_datum key = who.key ? gw_datum_text("key", who.key, strlen(who.key)) : gw_datum_none("key");
        struct gw_stay_lane *lane = gw_meter_lane(meter, &(struct gw_subject){ NULL, who.tid, who.comm, key, who.cpu });
        struct gw_lane_state state;
        memcpy(&state, numbers, sizeof state);
        if (gw_meter_accepts(meter, &state))
            lane->state = state;
        else
            gw_scan_fail(&in);
    }
    return !in.is_bad;
}
