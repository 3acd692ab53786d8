#include "monitor/web/api/rows.h"

#include "core/map.h"
#include "monitor/format/models.h"
#include "monitor/format/words.h"
#include "monitor/store/sketch.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define RANKS 64 /* One for each bit of a time. */

static bool is_listed(const char *list, const char *name)
{
    const size_t len = strlen(name);
    for (const char *at = list; (at = strstr(at, name)); at++)
        if ((at == list || at[-1] == ',') && (!at[len] || at[len] == ','))
            return true;
    return false;
}

struct gw_row_id gw_row_of(const struct gw_origin *origin, const struct gw_subject *subject)
{
    struct gw_row_id id = { GW_ROW_KEYED, 0, gw_hash_text(gw_hash_origin(origin), subject->model), subject->model };
    if (subject->key.kind != GW_FIELD_OTHER)
        id.hash = gw_value_hash(id.hash, subject->key.kind, &subject->key.value);
    if (gw_model_is_per_cpu(gw_model_number(subject->model))) {
        id.kind = GW_ROW_CPU;
        id.number = (uint32_t)subject->key.value.u;
    } else if (subject->tid >= 0) {
        id.kind = GW_ROW_THREAD;
        id.number = (uint32_t)subject->tid;
        id.hash = gw_hash(id.hash, id.number);
    }
    return id;
}

static struct gw_subject cpu_subject(uint32_t cpu)
{
    return (struct gw_subject){ "cpu", GW_NO_TID, NULL, gw_datum_int("key", cpu), cpu };
}

struct gw_row_id gw_row_of_cpu(const struct gw_origin *origin, uint32_t cpu)
{
    const struct gw_subject subject = cpu_subject(cpu);
    return gw_row_of(origin, &subject);
}

const struct gw_subject *gw_stored_subject(const struct gw_stored *stored)
{
    if (stored->type == GW_OUT_INTERVAL)
        return &((const struct gw_interval *)stored->record)->subject;
    if (stored->type == GW_OUT_INCOHERENCE)
        return &((const struct gw_incoherence *)stored->record)->subject;
    return stored->type == GW_OUT_INFERRED ? &((const struct gw_inferred *)stored->record)->subject : NULL;
}

size_t gw_rows_of_record(const struct gw_stored *stored, uint64_t hashes[GW_ROWS_PER_RECORD_MAX])
{
    if (!stored->record)
        return 0;
    const struct gw_subject *subject = gw_stored_subject(stored);
    size_t count = 0;
    if (subject)
        hashes[count++] = gw_row_of(stored->origin, subject).hash;
    if (stored->type == GW_OUT_GAP)
        hashes[count++] = gw_row_of_cpu(stored->origin, ((const struct gw_gap *)stored->record)->cpu).hash;
    if (stored->type == GW_OUT_INCOHERENCE)
        hashes[count++] = gw_row_of_cpu(stored->origin, ((const struct gw_incoherence *)stored->record)->cpu).hash;
    if (stored->type == GW_OUT_INFERRED) {
        const struct gw_inferred *inferred = stored->record;
        struct gw_subject previous = inferred->subject;
        previous.tid = inferred->tid;
        hashes[count++] = gw_row_of_cpu(stored->origin, inferred->guess.cpu).hash;
        if (inferred->tid != inferred->subject.tid && strcmp(inferred->name, "sched_switch") == 0)
            hashes[count++] = gw_row_of(stored->origin, &previous).hash;
    }
    return count;
}

bool gw_row_shows(const struct gw_row_id *row, const struct gw_stored *stored)
{
    uint64_t hashes[GW_ROWS_PER_RECORD_MAX];
    for (size_t i = gw_rows_of_record(stored, hashes); i-- > 0;)
        if (hashes[i] == row->hash)
            return true;
    return false;
}

void gw_row_narrow(const struct gw_row_id *row, struct gw_filter *filter, int64_t *tid)
{
    if (row->kind == GW_ROW_THREAD) {
        *tid = row->number;
        filter->tids = tid;
        filter->tid_count = 1;
    } else if (row->kind == GW_ROW_CPU && row->number != GW_NONE) {
        filter->cpus = &row->number;
        filter->cpu_count = 1;
    }
}

struct gw_subject gw_waker_subject(const struct gw_waker *waker)
{
    if (waker->kind == GW_WAKER_THREAD && waker->tid > 0)
        return (struct gw_subject){ "thread", waker->tid, NULL, gw_datum_none("key"), GW_NONE };
    return cpu_subject(waker->cpu);
}

void gw_row_put_id(struct gw_text *out, const char *key, const struct gw_row_id *id)
{
    char *text = gw_format("%c%" PRIu32 ".%016" PRIx64 ".%s", id->kind, id->number, id->hash, id->model);
    gw_json_name(out, key, text);
    free(text);
}

int gw_row_id_parse(struct gw_call *call, const char *text, struct gw_row_id *id)
{
    char *end = NULL;
    if (text[0] == GW_ROW_CPU || text[0] == GW_ROW_THREAD || text[0] == GW_ROW_KEYED) {
        *id = (struct gw_row_id){ (enum gw_row_kind)text[0], (uint32_t)strtoul(text + 1, &end, 10) };
        id->hash = *end == '.' ? strtoull(end + 1, &end, 16) : 0;
    }
    if (!end || *end != '.' || !end[1])
        return GW_REFUSE(call, "\"%s\" is not the id of a row; /api/rows lists them", text);
    id->model = end + 1;
    return 0;
}

void gw_row_open(struct gw_text *out, const char *key, const struct gw_origin *origin, const struct gw_subject *subject)
{
    const struct gw_row_id id = gw_row_of(origin, subject);
    gw_text_put(out, key);
    gw_row_put_id(out, "{\"id\":", &id);
    gw_json_name(out, GW_KEY("trace"), origin->trace);
    gw_json_name(out, GW_KEY("model"), subject->model);
    gw_json_unless_negative(out, GW_KEY("tid"), subject->tid);
    gw_json_string(out, GW_KEY("comm"), subject->comm, GW_COMM_BYTES);
    const bool has_key = subject->key.kind != GW_FIELD_OTHER && (id.kind != GW_ROW_CPU || id.number != GW_NONE);
    gw_json_name(out, GW_KEY("key"), has_key ? gw_words_datum(&subject->key).text : NULL);
}

struct row {
    const struct gw_origin *origin;
    struct gw_subject subject;
    struct gw_row_id id;
    int rank;
    bool is_main;
};

struct listing {
    const char *models, *filter, *sort;
    struct gw_arena *arena;
    GW_VECTOR(struct row) rows;
    GW_VECTOR(const char *) known_models;
    GW_VECTOR(const char *) known_states;
    struct gw_map index_of_hash;
};

/* A key of several fields has slashes between them. */
static bool has_field(const char *key, const char *field)
{
    const size_t len = strlen(field);
    for (const char *at = key; (at = strstr(at, field)); at++)
        if ((at == key || at[-1] == '/') && (!at[len] || at[len] == '/'))
            return true;
    return false;
}

static bool matches(const char *word, const struct gw_subject *subject, const char *name, const char *key)
{
    char *end;
    const long long number = strtoll(word, &end, 10);
    if (!*end)
        return number == subject->tid || has_field(key, word);
    /* A row as it is printed. */
    const bool is_thread = subject->tid >= 0 && (!key[0] || (strtoll(key, &end, 10) == subject->tid && !*end));
    const char *unnamed = gw_model_number(subject->model) == GW_MODEL_SYSCALL ? "thread" : subject->model;
    char *printed = is_thread ? gw_format("%s (%" PRId64 ")", name[0] ? name : unnamed, subject->tid)
                              : gw_format("%s %s", subject->model, key);
    const bool is_printed = strcasestr(printed, word) && (!is_thread || strchr(word, '('));
    free(printed);
    return is_printed || strcasestr(name, word) || strcasestr(key, word) || strcasecmp(word, subject->model) == 0;
}

bool gw_row_passes(const char *filter, const struct gw_subject *subject)
{
    const struct gw_words key =
        subject->key.kind == GW_FIELD_OTHER ? (struct gw_words){ "" } : gw_words_datum(&subject->key);
    char name[GW_COMM_BYTES + 1] = "", word[sizeof key.text];
    if (subject->comm)
        strncpy(name, subject->comm, GW_COMM_BYTES);
    for (const char *at = filter; *(at += strspn(at, ", "));) {
        const size_t len = strcspn(at, ",");
        size_t kept = GW_MIN(len, sizeof word - 1);
        while (at[kept - 1] == ' ')
            kept--;
        *(char *)mempcpy(word, at, kept) = '\0';
        at += len;
        if (matches(word, subject, name, key.text))
            return true;
    }
    return false;
}

static bool is_resting(const char *state)
{
    static const char *const resting[] = { "blocked", "runnable", "idle", "none" };
    for (size_t i = 0; i < GW_COUNT(resting); i++)
        if (strcmp(state, resting[i]) == 0)
            return true;
    return false;
}

/* Only the order of magnitude counts, so that rows seldom trade places in a live view. */
static int rank_of(const struct gw_lane *lane)
{
    double busy_ns = 0;
    for (size_t i = 0; i < lane->state_count; i++)
        if (lane->states[i] && !is_resting(lane->states[i]))
            busy_ns += lane->columns[0].state_ns[i];
    return ilogb(1 + ceil(busy_ns));
}

static bool is_shown(const struct listing *listing, const char *model)
{
    return listing->models ? is_listed(listing->models, model) : !gw_model_is_activity(gw_model_number(model));
}

static bool is_hidden(void *listing, const char *model)
{
    return !is_shown(listing, model);
}

/* Ranks the rows by a part of the range. Those that it does not have come after all that it has. */
static int rank_by_part(struct gw_call *call, struct listing *listing, struct gw_filter part)
{
    if (gw_call_time(call, "busy_from", &part.from_ns) < 0 || gw_call_time(call, "busy_to", &part.to_ns) < 0)
        return -1;
    if (part.from_ns >= part.to_ns)
        return GW_REFUSE(call, "busy_from is not before busy_to");
    struct gw_sketch sketch = { 0 };
    const int rc = gw_store_list_lanes(call->reader, &part, is_hidden, listing, &sketch, &call->err);
    for (size_t i = 0; rc == 0 && i < sketch.lanes.len; i++) {
        const struct gw_lane *lane = &sketch.lanes.at[i];
        const uint32_t index = gw_map_get(&listing->index_of_hash, gw_row_of(lane->origin, &lane->subject).hash);
        if (index < listing->rows.len)
            listing->rows.at[index].rank += RANKS * (1 + rank_of(lane));
    }
    gw_sketch_fini(&sketch);
    return rc;
}

/* The same for that CPU in every trace of a source. */
static uint64_t hash_cpu(const struct gw_origin *origin, uint32_t cpu)
{
    return gw_hash(gw_hash_text(0, origin->source), cpu);
}

static void add_row(struct listing *listing, struct row row)
{
    size_t known = 0;
    while (known < listing->known_models.len && strcmp(listing->known_models.at[known], row.subject.model) != 0)
        known++;
    if (known == listing->known_models.len)
        *GW_PUSH(listing->known_models) = row.subject.model;
    row.id = gw_row_of(row.origin, &row.subject);
    if (!is_shown(listing, row.id.model) || gw_map_get(&listing->index_of_hash, row.id.hash) != GW_NONE ||
        (listing->filter && row.id.kind != GW_ROW_CPU && !gw_row_passes(listing->filter, &row.subject)))
        return;
    gw_map_put(&listing->index_of_hash, row.id.hash, (uint32_t)listing->rows.len);
    const enum gw_kernel_model model = gw_model_number(row.id.model);
    if (model == GW_MODEL_CPU)
        gw_map_put(&listing->index_of_hash, hash_cpu(row.origin, row.id.number), 0);
    row.is_main = model == GW_MODEL_CPU || model == GW_MODEL_THREAD;
    *GW_PUSH(listing->rows) = row;
}

static void add_states(struct listing *listing, const struct gw_lane *lane)
{
    for (size_t i = 0; i < lane->state_count; i++) {
        size_t known = 0;
        while (lane->states[i] && known < listing->known_states.len &&
               strcmp(listing->known_states.at[known], lane->states[i]) != 0)
            known++;
        if (lane->states[i] && known == listing->known_states.len)
            *GW_PUSH(listing->known_states) = lane->states[i];
    }
}

static bool add_row_of_gap(void *ctx, const struct gw_stored *stored)
{
    struct listing *listing = ctx;
    const uint32_t cpu = ((const struct gw_gap *)stored->record)->cpu;
    if (gw_map_get(&listing->index_of_hash, gw_row_of_cpu(stored->origin, cpu).hash) != GW_NONE)
        return true;
    struct gw_origin *origin = gw_arena_alloc(listing->arena, 1, sizeof *origin);
    origin->source = gw_arena_strdup(listing->arena, stored->origin->source);
    origin->trace = stored->origin->trace ? gw_arena_strdup(listing->arena, stored->origin->trace) : NULL;
    add_row(listing, (struct row){ origin, cpu_subject(cpu) });
    return is_shown(listing, "cpu");
}

/* The rows of one thread stay together, at the place of its main one. */
static void share_ranks(struct listing *listing)
{
    struct gw_map rank_of_tid = { 0 };
    for (int pass = 0; pass < 2; pass++) {
        for (struct row *row = listing->rows.at; row && row < listing->rows.at + listing->rows.len; row++) {
            const uint32_t rank = gw_map_get(&rank_of_tid, row->id.number);
            if (row->id.kind == GW_ROW_THREAD && pass == 0 && row->is_main)
                gw_map_put(&rank_of_tid, row->id.number, (uint32_t)row->rank);
            else if (row->id.kind == GW_ROW_THREAD && pass == 1 && rank != GW_NONE)
                row->rank = (int)rank;
        }
    }
    gw_map_fini(&rank_of_tid);
}

static int by_number(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    const bool is_cpu = a->id.kind == GW_ROW_CPU;
    if (is_cpu != (b->id.kind == GW_ROW_CPU))
        return is_cpu ? -1 : 1;
    if (a->id.number != b->id.number)
        return GW_ORDER(a->id.number, b->id.number);
    const int order = a->is_main != b->is_main ? GW_ORDER(b->is_main, a->is_main) : strcmp(a->id.model, b->id.model);
    return order ? order : GW_ORDER(a->id.hash, b->id.hash);
}

static int by_rank(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    const bool has_cpu = a->id.kind == GW_ROW_CPU || b->id.kind == GW_ROW_CPU;
    return has_cpu || a->rank == b->rank ? by_number(a, b) : GW_ORDER(b->rank, a->rank);
}

static int by_name(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    const bool has_cpu = a->id.kind == GW_ROW_CPU || b->id.kind == GW_ROW_CPU;
    const int order =
        strncasecmp(a->subject.comm ? a->subject.comm : "", b->subject.comm ? b->subject.comm : "", GW_COMM_BYTES);
    return has_cpu || !order ? by_number(a, b) : order;
}

static int put_listing(struct gw_call *call, struct listing *listing)
{
    size_t first, end;
    const char *find = gw_call_text(call, "find");
    struct gw_row_id sought = { 0 };
    if (gw_call_page(call, 1000, listing->rows.len, &first, &end) < 0 ||
        (find && gw_row_id_parse(call, find, &sought) < 0))
        return -1;
    share_ranks(listing);
    if (listing->rows.len)
        qsort(listing->rows.at, listing->rows.len, sizeof(struct row),
              strcmp(listing->sort, "busy") == 0   ? by_rank
              : strcmp(listing->sort, "name") == 0 ? by_name
                                                   : by_number);
    size_t found = 0;
    while (found < listing->rows.len && listing->rows.at[found].id.hash != sought.hash)
        found++;
    gw_json_count(&call->out, "{\"total\":", listing->rows.len, true);
    gw_json_count(&call->out, GW_KEY("found"), found, find && found < listing->rows.len);
    gw_text_put(&call->out, GW_KEY("models") "[");
    for (size_t i = 0; i < listing->known_models.len; i++)
        gw_json_name(&call->out, i ? "," : "", listing->known_models.at[i]);
    gw_text_put(&call->out, "]" GW_KEY("states") "[");
    for (size_t i = 0; i < listing->known_states.len; i++)
        gw_json_name(&call->out, i ? "," : "", listing->known_states.at[i]);
    gw_text_put(&call->out, "]" GW_KEY("rows") "[");
    for (size_t i = first; i < end && i < listing->rows.len; i++) {
        gw_row_open(&call->out, i > first ? "," : "", listing->rows.at[i].origin, &listing->rows.at[i].subject);
        gw_text_put(&call->out, "}");
    }
    gw_text_put(&call->out, "]}");
    return 0;
}

int gw_api_rows(struct gw_call *call)
{
    struct listing listing = { gw_call_text(call, "models"), gw_call_text(call, "filter"), gw_call_text(call, "sort"),
                               &call->arena };
    struct gw_filter filter = { 0 };
    listing.sort = listing.sort ? listing.sort : "busy";
    if (!is_listed("busy,name,tid", listing.sort) || strchr(listing.sort, ','))
        return GW_REFUSE(call, "sort: \"%s\" is none of busy, name and tid", listing.sort);
    if (gw_call_range(call, &filter) < 0)
        return -1;
    struct gw_sketch lanes = { 0 }, streams = { 0 };
    bool lacks_rows = false;
    int rc = gw_store_list_lanes(call->reader, &filter, is_hidden, &listing, &lanes, &call->err);
    struct gw_filter of_streams = filter;
    of_streams.model = GW_SKETCH_EVENTS;
    if (rc == 0)
        rc = gw_store_sketch(call->reader, &of_streams, 1, &streams, &call->err);
    if (rc == 0) {
        for (const struct gw_lane *lane = lanes.lanes.at; lane && lane < lanes.lanes.at + lanes.lanes.len; lane++) {
            add_row(&listing, (struct row){ lane->origin, lane->subject, .rank = rank_of(lane) });
            add_states(&listing, lane);
        }
        /* A CPU has a row even if no trace says what it ran. It has another only for another trace's gaps. */
        for (const struct gw_lane *lane = streams.lanes.at; lane && lane < streams.lanes.at + streams.lanes.len; lane++)
            if (gw_map_get(&listing.index_of_hash, hash_cpu(lane->origin, lane->subject.cpu)) == GW_NONE)
                add_row(&listing, (struct row){ lane->origin, cpu_subject(lane->subject.cpu) });
            else
                lacks_rows |=
                    gw_map_get(&listing.index_of_hash, gw_row_of_cpu(lane->origin, lane->subject.cpu).hash) == GW_NONE;
        if (gw_call_text(call, "busy_from") || gw_call_text(call, "busy_to"))
            rc = rank_by_part(call, &listing, filter);
    }
    /* Of most hosts, a collector has only the gaps. */
    filter.records = 1U << GW_OUT_GAP;
    if (rc == 0 && (!streams.lanes.len || lacks_rows))
        rc = gw_store_read(call->reader, &filter, add_row_of_gap, &listing, &call->err);
    if (rc == 0)
        rc = put_listing(call, &listing);
    gw_sketch_fini(&lanes);
    gw_sketch_fini(&streams);
    free(listing.rows.at);
    free(listing.known_models.at);
    free(listing.known_states.at);
    gw_map_fini(&listing.index_of_hash);
    return rc;
}
