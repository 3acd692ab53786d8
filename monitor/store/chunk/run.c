#include "monitor/store/chunk/run.h"

#include <stdlib.h>

#define NUMBERS_PER_WAKER 3

void gw_form_measure(struct gw_form *form)
{
    const uint32_t singles = GW_HAS_TARGET_CPU | GW_HAS_EVENT_CPU | GW_HAS_PRIORITY;
    form->numbers = (unsigned)((form->certainty == GW_INFERRED) + __builtin_popcount(form->traits & singles) +
                               (form->traits >> GW_WAKER_SHIFT & 7 ? NUMBERS_PER_WAKER : 0));
    form->is_bare = !form->numbers && !gw_kind_is_number(form->detail.kind) && !(form->traits & GW_HAS_MIGRATIONS);
}

int64_t gw_group_of(enum gw_run_kind kind, const struct gw_subject *subject)
{
    if (kind != GW_RUN_INTERVALS)
        return kind == GW_RUN_RATES ? GW_GROUP_RATES : GW_GROUP_INFERRED;
    if (subject->tid >= 0)
        return subject->tid;
    const bool is_per_cpu = subject->key.kind == GW_FIELD_SIGNED && subject->key.value.i == subject->cpu;
    return is_per_cpu ? GW_GROUP_CPU(subject->cpu) : GW_GROUP_KEYED;
}

uint64_t gw_run_lane(const struct gw_lane_run *run)
{
    const struct gw_subject *subject = &run->subject;
    const struct gw_datum *key = &subject->key;
    uint64_t hash = gw_hash(gw_hash_bytes(subject->model, strlen(subject->model)), (uint64_t)subject->tid);
    hash = gw_hash(hash, key->kind == GW_FIELD_TEXT ? gw_hash_bytes(key->value.text, key->value.len) : key->value.u);
    return gw_hash(hash, run->kind == GW_RUN_RATES ? subject->cpu : key->kind);
}

static const char *get_string(const struct gw_head *head, struct gw_scan *in)
{
    return head->strings.at[gw_get_below(in, head->strings.len)];
}

static const char *get_name(const struct gw_head *head, struct gw_scan *in)
{
    const char *name = get_string(head, in);
    if (!name)
        gw_scan_fail(in);
    return name ? name : "";
}

static uint32_t get_cpu(struct gw_scan *in)
{
    return (uint32_t)gw_get_below(in, GW_BIT(32)) - 1;
}

static void get_value(struct gw_scan *in, enum gw_field_kind *kind, struct gw_value *value)
{
    *kind = (enum gw_field_kind)gw_get_below(in, GW_FIELD_OTHER + 1);
    *value = (struct gw_value){ 0 };
    size_t len = 0;
    if (gw_kind_is_number(*kind))
        value->i = gw_get_signed(in);
    else if (*kind == GW_FIELD_TEXT)
        value->text = gw_get_bytes(in, &len);
    value->len = len;
}

static void get_datum(const struct gw_head *head, struct gw_scan *in, struct gw_datum *datum)
{
    datum->name = get_string(head, in);
    datum->candidates = NULL;
    get_value(in, &datum->kind, &datum->value);
}

static void get_subject(const struct gw_head *head, struct gw_scan *in, struct gw_subject *subject,
                        char comm[GW_COMM_BYTES + 1])
{
    size_t len;
    subject->model = get_name(head, in);
    subject->tid = gw_get_signed(in);
    subject->cpu = get_cpu(in);
    const char *text = gw_get_bytes(in, &len);
    memset(comm, 0, GW_COMM_BYTES + 1);
    memcpy(comm, text, GW_MIN(len, GW_COMM_BYTES));
    subject->comm = len ? comm : NULL;
    get_datum(head, in, &subject->key);
}

static void get_form(const struct gw_head *head, struct gw_scan *in, struct gw_form *form)
{
    form->state = get_string(head, in);
    const uint32_t bits = (uint32_t)gw_get_below(in, GW_BIT(GW_TRAIT_BITS + 2));
    form->certainty = (enum gw_certainty)(bits & 3);
    form->traits = bits >> 2;
    get_datum(head, in, &form->detail);
    form->name = form->traits & GW_HAS_NAME ? get_name(head, in) : NULL;
    gw_form_measure(form);
    if ((!form->state && form->certainty != GW_UNKNOWN) || (form->traits >> GW_WAIT_SHIFT & 7) > GW_WAIT_PREEMPTED ||
        (form->traits >> GW_WAKER_SHIFT & 7) > GW_WAKER_UNKNOWN ||
        (form->traits >> GW_DEVICE_SHIFT & 3) > GW_DEVICE_NETWORK)
        gw_scan_fail(in);
}

bool gw_head_parse(struct gw_head *head, const void *bytes, size_t len)
{
    struct gw_scan in = gw_scan_of(bytes, len);
    head->strings.len = head->forms.len = head->chunks.len = 0;
    *GW_PUSH(head->strings) = NULL;
    for (size_t left = gw_get_count(&in), text_len; left && !in.is_bad; left--)
        *GW_PUSH(head->strings) = gw_get_bytes(&in, &text_len);
    for (size_t left = gw_get_count(&in); left && !in.is_bad; left--) {
        struct gw_form *form = GW_PUSH(head->forms);
        get_form(head, &in, form);
    }
    struct gw_chunk_entry entry = { 0 };
    for (size_t left = gw_get_count(&in); left && !in.is_bad; left--) {
        entry.first_group = gw_get_signed(&in);
        entry.last_group = gw_get_signed(&in);
        entry.begin_ns = gw_get_time(&in, entry.begin_ns);
        entry.end_ns = gw_get_later(&in, entry.begin_ns);
        entry.models = gw_get_unsigned(&in);
        entry.offset += entry.len;
        entry.len = gw_get_below(&in, GW_CHUNK_BYTES_MAX);
        *GW_PUSH(head->chunks) = entry;
    }
    head->has_repeats = in.at != in.end;
    return !in.is_bad;
}

void gw_head_fini(struct gw_head *head)
{
    free(head->strings.at);
    free(head->forms.at);
    free(head->chunks.at);
}

bool gw_packed_next(struct gw_packed_run *packed, struct gw_scan *chunk)
{
    if (chunk->at == chunk->end)
        return false;
    packed->begin_ns = gw_get_time(chunk, packed->begin_ns);
    packed->end_ns = gw_get_later(chunk, packed->begin_ns);
    packed->blur_ns = (int64_t)gw_get_below(chunk, INT64_MAX);
    packed->bytes = gw_get_bytes(chunk, &packed->len);
    return !chunk->is_bad;
}

bool gw_run_open(struct gw_lane_run *run, const struct gw_packed_run *packed)
{
    run->head = packed->head;
    run->has_cells = packed->has_cells;
    run->at_ns = run->begin_ns = packed->begin_ns;
    run->end_ns = packed->end_ns;
    run->blur_ns = packed->blur_ns;
    run->before[0] = run->before[1] = (struct gw_repeatable){ 0 };
    run->turn = 0;
    run->body = gw_scan_of(packed->bytes, packed->len);
    run->kind = (enum gw_run_kind)gw_get_below(&run->body, run->has_cells ? GW_RUN_INFERRED : GW_RUN_KIND_COUNT);
    get_subject(run->head, &run->body, &run->subject, run->comm);
    return !run->body.is_bad;
}

bool gw_run_next(struct gw_lane_run *run, struct gw_scan *chunk)
{
    struct gw_packed_run packed = { run->head, run->has_cells, run->begin_ns };
    if (run->body.is_bad)
        gw_scan_fail(chunk);
    return gw_packed_next(&packed, chunk) && (gw_run_open(run, &packed) || gw_scan_fail(chunk));
}

void gw_run_causes(struct gw_lane_run *run, const struct gw_form *form, struct gw_interval *interval)
{
    struct gw_scan *in = &run->body;
    struct gw_causes *causes = &run->causes;
    struct gw_waker *waker = &causes->waker;
    interval->causes = causes;
    causes->target_cpu = form->traits & GW_HAS_TARGET_CPU ? get_cpu(in) : GW_NONE;
    causes->event_cpu = form->traits & GW_HAS_EVENT_CPU ? get_cpu(in) : GW_NONE;
    causes->priority = form->traits & GW_HAS_PRIORITY ? (int32_t)gw_get_signed(in) : GW_NO_PRIORITY;
    *waker = (struct gw_waker){ .kind = (enum gw_waker_kind)(form->traits >> GW_WAKER_SHIFT & 7) };
    if (waker->kind) {
        waker->tid = gw_get_signed(in);
        waker->cpu = get_cpu(in);
        waker->time_ns =
            interval->begin_ns - (int64_t)gw_get_below(in, (uint64_t)(interval->begin_ns - GW_TIME_MIN) + 1);
        waker->name = form->name;
        waker->device = (enum gw_device)(form->traits >> GW_DEVICE_SHIFT & 3);
        waker->certainty = (enum gw_certainty)(form->traits >> GW_WAKER_CERTAINTY_SHIFT & 3);
    }
    causes->migrations = run->migrations;
    causes->migration_count = form->traits & GW_HAS_MIGRATIONS ? gw_get_below(in, GW_MIGRATIONS_MAX + 1) : 0;
    for (size_t i = 0; i < causes->migration_count; i++) {
        run->migrations[i].time_ns = gw_get_later(in, interval->begin_ns);
        run->migrations[i].cpu = get_cpu(in);
    }
}

bool gw_run_cell(struct gw_lane_run *run, struct gw_cell *cell)
{
    struct gw_scan *in = &run->body;
    if (!run->has_cells) {
        struct gw_interval interval;
        if ((cell->parts[0].form = gw_run_interval(run, &interval)) == GW_NONE)
            return false;
        cell->begin_ns = interval.begin_ns;
        cell->end_ns = interval.end_ns;
        cell->parts[0].ns = interval.end_ns - interval.begin_ns;
        cell->part_count = run->kind != GW_RUN_RATES;
        cell->count = cell->part_count ? 1 : gw_kind_is_number(interval.detail.kind) ? interval.detail.value.u : 0;
        cell->is_pure = true;
        return true;
    }
    if (in->at == in->end)
        return false;
    const uint64_t first = gw_get_below(in, 2 * GW_CELL_PARTS_MAX + 2);
    cell->is_pure = first & 1;
    cell->part_count = first >> 1;
    cell->begin_ns = gw_get_time(in, run->at_ns);
    cell->end_ns = run->at_ns = gw_get_later(in, cell->begin_ns);
    cell->count = gw_get_unsigned(in);
    for (size_t i = 0; i < cell->part_count; i++) {
        cell->parts[i].form = (uint32_t)gw_get_below(in, run->head->forms.len);
        cell->parts[i].ns = (int64_t)gw_get_below(in, INT64_MAX);
    }
    return !in->is_bad;
}

static void get_fields(struct gw_lane_run *run, struct gw_inferred_room *room)
{
    struct gw_scan *in = &run->body;
    const size_t count = room->inferred.field_count = gw_get_below(in, GW_INFERRED_FIELDS_MAX + 1);
    room->inferred.fields = room->fields;
    room->literals.len = 0;
    for (size_t i = 0; i < count; i++) {
        struct gw_guard *guard = &room->guards[i];
        get_datum(run->head, in, &room->fields[i]);
        if (!room->fields[i].name)
            gw_scan_fail(in);
        *guard = (struct gw_guard){ .field.name = room->fields[i].name, .value_count = gw_get_count(in) };
        if (guard->value_count)
            guard->test = (enum gw_test)gw_get_below(in, GW_TEST_MASK + 1);
        for (size_t k = 0; k < guard->value_count && !in->is_bad; k++) {
            struct gw_literal *literal = GW_PUSH(room->literals);
            literal->text = get_name(run->head, in);
            get_value(in, &literal->kind, &literal->number);
        }
    }
    for (size_t i = 0, first = 0; i < count && !in->is_bad; first += room->guards[i++].value_count) {
        if (room->guards[i].value_count) {
            room->guards[i].values = room->literals.at + first;
            room->fields[i].candidates = &room->guards[i];
        }
    }
}

bool gw_run_inferred(struct gw_lane_run *run, struct gw_inferred_room *room)
{
    struct gw_scan *in = &run->body;
    struct gw_inferred *inferred = &room->inferred;
    struct gw_guess *guess = &inferred->guess;
    if (in->at == in->end)
        return false;
    inferred->name = get_name(run->head, in);
    inferred->tid = gw_get_signed(in);
    get_subject(run->head, in, &inferred->subject, room->comm);
    *guess = (struct gw_guess){ .time_ns = run->at_ns = gw_get_time(in, run->at_ns) };
    guess->earliest_ns = gw_get_time(in, guess->time_ns);
    guess->latest_ns = gw_get_time(in, guess->time_ns);
    guess->gap = gw_get_unsigned(in);
    guess->cpu = get_cpu(in);
    guess->confidence = gw_get_confidence(in);
    guess->evidence = (unsigned)gw_get_unsigned(in);
    get_fields(run, room);
    return !in->is_bad;
}
