/* The repair that a row has at one time: an incoherence, the inferred events that are linked to it, and its gap. */
#include "monitor/web/api/rows.h"

#include <stdlib.h>

#define CANDIDATES_MAX 4 /* An inferred event repairs one of its row's next incoherences, or none. */
#define NEAR_NS GW_NS_PER_S

/* A copy that outlives the store's call. */
struct candidate {
    struct gw_origin origin;
    struct gw_incoherence incoherence;
    const char *json;
};

struct repair {
    struct gw_call *call;
    struct gw_row_id row;
    int64_t at_ns, tid;
    bool takes_any; /* An incoherence that the row only shows, as a CPU's shows those of its threads. */
    struct candidate candidates[CANDIDATES_MAX];
    size_t count;
    struct gw_text inferred, gap; /* Members of an array, and an object. */
    bool has_event_at;            /* One of `inferred` is at at_ns. */
    uint64_t gap_id;
    struct gw_row_id own_row; /* Of the first of `inferred`. */
};

static const char *keep(struct gw_arena *arena, const char *text)
{
    return text ? gw_arena_strdup(arena, text) : NULL;
}

static void keep_datum(struct gw_arena *arena, struct gw_datum *datum)
{
    datum->name = keep(arena, datum->name);
    if (datum->kind == GW_FIELD_TEXT)
        datum->value.text = gw_arena_strndup(arena, datum->value.text, gw_value_text_len(&datum->value));
}

static bool add_candidate(void *ctx, const struct gw_stored *stored)
{
    struct repair *repair = ctx;
    struct gw_arena *arena = &repair->call->arena;
    if (repair->takes_any ? !gw_row_shows(&repair->row, stored)
                          : gw_row_of(stored->origin, gw_stored_subject(stored)).hash != repair->row.hash)
        return true;
    struct gw_text json = { 0 };
    gw_api_put_record(&json, stored);
    struct candidate *candidate = &repair->candidates[repair->count++];
    *candidate = (struct candidate){ { keep(arena, stored->origin->source), keep(arena, stored->origin->trace) },
                                     *(const struct gw_incoherence *)stored->record,
                                     keep(arena, gw_text_string(&json)) };
    free(json.at);
    struct gw_incoherence *it = &candidate->incoherence;
    it->subject.model = keep(arena, it->subject.model);
    it->subject.comm = NULL;
    it->state = keep(arena, it->state);
    it->event = keep(arena, it->event);
    keep_datum(arena, &it->subject.key);
    keep_datum(arena, &it->detail);
    return it->time_ns > repair->at_ns && repair->count < CANDIDATES_MAX;
}

static bool add_inferred(void *ctx, const struct gw_stored *stored)
{
    struct repair *repair = ctx;
    const struct gw_inferred *inferred = stored->record;
    if (!repair->inferred.len) {
        repair->gap_id = inferred->guess.gap;
        repair->own_row = gw_row_of(stored->origin, &inferred->subject);
        repair->own_row.model = keep(&repair->call->arena, inferred->subject.model);
    }
    gw_text_put(&repair->inferred, repair->inferred.len ? "," : "");
    gw_api_put_record(&repair->inferred, stored);
    repair->has_event_at |= inferred->guess.time_ns == repair->at_ns;
    return true;
}

static bool add_if_here(void *ctx, const struct gw_stored *stored)
{
    const struct repair *repair = ctx;
    const struct gw_inferred *inferred = stored->record;
    if (inferred->guess.time_ns != repair->at_ns || !gw_row_shows(&repair->row, stored))
        return true;
    add_inferred(ctx, stored);
    return false;
}

static int read_row(struct repair *repair, enum gw_record_type type, int64_t to_ns, gw_stored_fn *on_record)
{
    struct gw_filter filter = { .records = 1U << type, .from_ns = repair->at_ns, .to_ns = to_ns };
    gw_call_source(repair->call, &filter);
    gw_row_narrow(&repair->row, &filter, &repair->tid);
    return gw_store_read(repair->call->reader, &filter, on_record, repair, &repair->call->err);
}

/* Sets *found to the row's incoherence at that time, or to the one that an event inferred then repairs, or to NULL. */
static int find_incoherence(struct repair *repair, const struct candidate **found)
{
    struct gw_call *call = repair->call;
    *found = NULL;
    repair->count = 0;
    if (read_row(repair, GW_OUT_INCOHERENCE, repair->takes_any ? repair->at_ns + 1 : GW_TIME_MAX, add_candidate) < 0)
        return -1;
    for (const struct candidate *it = repair->candidates; it < repair->candidates + repair->count && !*found; it++) {
        repair->inferred.len = 0;
        repair->has_event_at = false;
        if (gw_store_repair(call->reader, &it->origin, &it->incoherence, add_inferred, repair, &call->err) < 0)
            return -1;
        *found = repair->has_event_at || it->incoherence.time_ns == repair->at_ns ? it : NULL;
    }
    if (*found) {
        repair->gap_id = (*found)->incoherence.gap;
        return 0;
    }
    repair->inferred.len = 0;
    repair->gap_id = 0;
    return read_row(repair, GW_OUT_INFERRED, repair->at_ns + 1, add_if_here);
}

/* A CPU's row also has the markers of what ran on it. */
static int find_through_cpu(struct repair *repair, const struct candidate **found)
{
    repair->takes_any = !repair->inferred.len;
    repair->row = repair->inferred.len ? repair->own_row : repair->row;
    return find_incoherence(repair, found);
}

static bool take_gap(void *ctx, const struct gw_stored *stored)
{
    gw_api_put_record(ctx, stored);
    return false;
}

/* A thread that sleeps through a gap shows its incoherence only when it next runs, which can be much later. */
static int find_gap(struct repair *repair)
{
    struct gw_call *call = repair->call;
    struct gw_filter filter = { .records = 1U << GW_OUT_GAP, .gap = repair->gap_id };
    gw_call_source(call, &filter);
    filter.to_ns = GW_MIN(repair->at_ns, GW_TIME_MAX - NEAR_NS) + NEAR_NS;
    filter.from_ns = GW_MAX(repair->at_ns, GW_TIME_MIN + NEAR_NS) - NEAR_NS;
    if (gw_store_read(call->reader, &filter, take_gap, &repair->gap, &call->err) < 0)
        return -1;
    filter.from_ns = filter.to_ns = 0;
    return repair->gap.len ? 0 : gw_store_read(call->reader, &filter, take_gap, &repair->gap, &call->err);
}

int gw_api_repair(struct gw_call *call)
{
    struct repair repair = { call };
    const struct candidate *found = NULL;
    const char *row = gw_call_text(call, "row");
    if (!row || !gw_call_text(call, "at"))
        return GW_REFUSE(call, "a repair needs row and at");
    if (gw_row_id_parse(call, row, &repair.row) < 0 || gw_call_time(call, "at", &repair.at_ns) < 0)
        return -1;
    int rc = find_incoherence(&repair, &found);
    if (rc == 0 && !found && repair.row.kind == GW_ROW_CPU)
        rc = find_through_cpu(&repair, &found);
    if (rc == 0 && repair.gap_id)
        rc = find_gap(&repair);
    gw_json_raw(&call->out, "{\"incoherence\":", found ? found->json : NULL);
    gw_json_raw(&call->out, GW_KEY("inferred") "[", gw_text_string(&repair.inferred));
    gw_json_raw(&call->out, "]" GW_KEY("gap"), repair.gap.len ? gw_text_string(&repair.gap) : NULL);
    gw_text_put(&call->out, "}");
    free(repair.inferred.at);
    free(repair.gap.at);
    return rc;
}
