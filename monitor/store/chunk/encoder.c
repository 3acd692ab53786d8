#include "monitor/store/chunk/encoder.h"

#include <stdlib.h>

#define NAME_CACHE_BITS 6
#define FORM_CACHE_BITS 9
#define LANE_CACHE_BITS 8
#define PLAIN_CACHE_BITS 8
#define KIND_BITS 5                                   /* Of a cached form's `kinds`, below its traits. */
#define INTERVAL_BYTES_MAX (14 * GW_VARINT_BYTES_MAX) /* Without its migrations. */
#define DRAFT_BYTES_MIN 200
#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

struct gw_encoder_cache {
    struct cached_name {
        const char *address;
        uint32_t index;
    } names[1 << NAME_CACHE_BITS];
    struct cached_form {
        const char *state, *detail, *text, *name;
        uint32_t kinds; /* 0 in a free place. */
        uint32_t index;
    } forms[1 << FORM_CACHE_BITS];
    struct cached_lane {
        const char *model;
        size_t run;
    } lanes[1 << LANE_CACHE_BITS];
    /* The same by the numbers of plain intervals, which are kept plus one. */
    struct plain_form {
        uint32_t number, index;
        bool has_result;
    } plain_forms[1 << PLAIN_CACHE_BITS];
    struct plain_lane {
        uint64_t number;
        size_t run;
    } plain_lanes[1 << PLAIN_CACHE_BITS];
};

struct gw_encoder *gw_encoder_new(void)
{
    struct gw_encoder *encoder = GW_NEW(struct gw_encoder);
    encoder->cache = GW_NEW(struct gw_encoder_cache);
    encoder->bytes = sizeof *encoder->cache / GW_MEMORY_PER_BYTE;
    *GW_PUSH(encoder->head.strings) = NULL;
    return encoder;
}

void gw_encoder_free(struct gw_encoder *encoder)
{
    if (!encoder)
        return;
    for (size_t i = 0; i < encoder->runs.len; i++)
        free(encoder->runs.at[i].bytes.at);
    free(encoder->runs.at);
    free(encoder->form_bytes.at);
    free(encoder->cache);
    gw_head_fini(&encoder->head);
    gw_map_fini(&encoder->run_of_lane);
    gw_map_fini(&encoder->string_of_hash);
    gw_map_fini(&encoder->form_of_hash);
    gw_arena_fini(&encoder->arena);
    free(encoder);
}

void gw_encoder_forget_addresses(struct gw_encoder *encoder)
{
    memset(encoder->cache, 0, sizeof *encoder->cache);
}

static uint32_t intern(struct gw_encoder *encoder, const char *text, size_t len_max)
{
    if (!text)
        return 0;
    const size_t len = strnlen(text, len_max);
    const uint64_t hash = gw_hash_bytes(text, len);
    uint32_t index = gw_map_get(&encoder->string_of_hash, hash);
    const char *found = index == GW_NONE ? NULL : encoder->head.strings.at[index];
    if (found && strncmp(found, text, len) == 0 && !found[len])
        return index;
    index = (uint32_t)encoder->head.strings.len;
    *GW_PUSH(encoder->head.strings) = gw_arena_strndup(&encoder->arena, text, len);
    gw_map_put(&encoder->string_of_hash, hash, index);
    encoder->bytes += len;
    return index;
}

GW_INLINE uint32_t name_of(struct gw_encoder *encoder, const char *name)
{
    struct cached_name *cached = &encoder->cache->names[(uintptr_t)name * GOLDEN >> (64 - NAME_CACHE_BITS)];
    if (GW_UNLIKELY(cached->address != name))
        *cached = (struct cached_name){ name, intern(encoder, name, SIZE_MAX) };
    return cached->index;
}

static void put_value(struct gw_text *out, enum gw_field_kind kind, const struct gw_value *value)
{
    gw_put_unsigned(out, kind);
    if (gw_kind_is_number(kind))
        gw_put_signed(out, value->i);
    else if (kind == GW_FIELD_TEXT)
        gw_put_bytes(out, value->text, strnlen(value->text, (size_t)value->len));
}

static void put_datum(struct gw_encoder *encoder, struct gw_text *out, const struct gw_datum *datum)
{
    gw_put_unsigned(out, name_of(encoder, datum->name));
    put_value(out, datum->kind, &datum->value);
}

static void put_subject(struct gw_encoder *encoder, struct gw_text *out, const struct gw_subject *subject, uint32_t cpu)
{
    gw_put_unsigned(out, name_of(encoder, subject->model));
    gw_put_signed(out, subject->tid);
    gw_put_unsigned(out, cpu + 1U);
    gw_put_bytes(out, subject->comm, subject->comm ? strnlen(subject->comm, GW_COMM_BYTES) : 0);
    put_datum(encoder, out, &subject->key);
}

uint32_t gw_encoder_form(struct gw_encoder *encoder, const struct gw_form *form)
{
    const struct gw_datum *detail = &form->detail;
    const uint32_t state = name_of(encoder, form->state), name = name_of(encoder, detail->name);
    const uint32_t text =
        detail->kind == GW_FIELD_TEXT ? intern(encoder, detail->value.text, (size_t)detail->value.len) : 0;
    const uint32_t own_name = name_of(encoder, form->name), bits = form->traits << 2 | form->certainty;
    const uint64_t hash = gw_hash(gw_hash(gw_hash(1, (uint64_t)state << 32 | name), (uint64_t)own_name << 32 | text),
                                  (uint64_t)detail->kind << 32 | bits);
    uint32_t index = gw_map_get(&encoder->form_of_hash, hash);
    if (index != GW_NONE)
        return index;
    const char *const *strings = encoder->head.strings.at;
    const struct gw_form kept = {
        strings[state],    { strings[name], detail->kind, { .text = strings[text], .len = SIZE_MAX } },
        form->certainty,   form->traits,
        strings[own_name], gw_form_numbers(form)
    };
    index = (uint32_t)encoder->head.forms.len;
    *GW_PUSH(encoder->head.forms) = kept;
    gw_map_put(&encoder->form_of_hash, hash, index);
    gw_put_unsigned(&encoder->form_bytes, state);
    gw_put_unsigned(&encoder->form_bytes, bits);
    gw_put_unsigned(&encoder->form_bytes, name);
    put_value(&encoder->form_bytes, detail->kind, &kept.detail.value);
    if (own_name)
        gw_put_unsigned(&encoder->form_bytes, own_name);
    return index;
}

/* Apart, or the compiler loads two members at once for it, and stalls on the stores that have just made them. */
GW_APART void find_form(struct gw_encoder *encoder, const struct gw_interval *interval, const char *text,
                        const char *name, uint32_t kinds, struct cached_form *cached)
{
    const struct gw_form form = { interval->state, interval->detail, interval->certainty, kinds >> KIND_BITS, name };
    *cached = (struct cached_form){ form.state, form.detail.name, text, name, kinds, gw_encoder_form(encoder, &form) };
}

static uint32_t traits_of(const struct gw_causes *causes)
{
    const struct gw_waker *waker = &causes->waker;
    const uint32_t of_waker = (uint32_t)waker->kind << GW_WAKER_SHIFT | (uint32_t)waker->device << GW_DEVICE_SHIFT |
                              (uint32_t)waker->certainty << GW_WAKER_CERTAINTY_SHIFT;
    return (causes->target_cpu != GW_NONE ? GW_HAS_TARGET_CPU : 0U) |
           (causes->event_cpu != GW_NONE ? GW_HAS_EVENT_CPU : 0U) |
           (causes->priority != GW_NO_PRIORITY ? GW_HAS_PRIORITY : 0U) |
           (causes->migration_count ? GW_HAS_MIGRATIONS : 0U) | (waker->kind ? of_waker : 0);
}

GW_INLINE uint32_t form_of(struct gw_encoder *encoder, const struct gw_interval *interval)
{
    const struct gw_causes *causes = interval->causes;
    const char *name = causes && causes->waker.kind ? causes->waker.name : interval->name;
    const uint32_t traits = interval->edges | (uint32_t)interval->wait << GW_WAIT_SHIFT | (name ? GW_HAS_NAME : 0U) |
                            (interval->has_result ? GW_HAS_RESULT : 0U) |
                            (interval->is_end_guessed ? GW_HAS_GUESSED_END : 0U) | (causes ? traits_of(causes) : 0);
    const struct gw_datum *detail = &interval->detail;
    const char *text = detail->kind == GW_FIELD_TEXT ? detail->value.text : NULL;
    const uint32_t kinds = traits << KIND_BITS | (1 + ((uint32_t)detail->kind << 2 | interval->certainty));
    const uint64_t mixed =
        ((uintptr_t)interval->state + (((uintptr_t)text + (uintptr_t)name) << 8) + ((uint64_t)kinds << 36)) * GOLDEN;
    struct cached_form *cached = &encoder->cache->forms[mixed >> (64 - FORM_CACHE_BITS)];
    /* A text with a length may lie in an event, so its address says nothing. */
    if (GW_UNLIKELY(cached->state != interval->state || cached->detail != detail->name || cached->text != text ||
                    cached->name != name || cached->kinds != kinds || (text && detail->value.len != SIZE_MAX)))
        find_form(encoder, interval, text, name, kinds, cached);
    return cached->index;
}

GW_INLINE uint64_t key_of(enum gw_run_kind kind, const struct gw_subject *subject)
{
    const struct gw_datum *key = &subject->key;
    if (key->kind != GW_FIELD_TEXT)
        return key->kind == GW_FIELD_OTHER ? UINT64_MAX : key->value.u;
    const uint64_t hash = gw_hash_bytes(key->value.text, strnlen(key->value.text, (size_t)key->value.len));
    return kind == GW_RUN_RATES ? gw_hash(hash, subject->cpu) : hash;
}

static struct gw_draft *new_draft(struct gw_encoder *encoder, enum gw_run_kind kind, const struct gw_subject *subject,
                                  int64_t begin_ns)
{
    struct gw_draft *draft = GW_PUSH(encoder->runs);
    *draft = (struct gw_draft){ .at_ns = begin_ns,
                                .end_ns = begin_ns,
                                .begin_ns = begin_ns,
                                .model = name_of(encoder, subject->model),
                                .tid = subject->tid,
                                .key = key_of(kind, subject),
                                .group = gw_group_of(kind, subject),
                                .kind = kind };
    draft->cpu = draft->group < GW_GROUP_KEYED ? subject->cpu : GW_NONE;
    if (subject->comm)
        memcpy(draft->comm, subject->comm, GW_COMM_BYTES);
    gw_text_room(&draft->bytes, DRAFT_BYTES_MIN);
    gw_put_unsigned(&draft->bytes, kind);
    put_subject(encoder, &draft->bytes, subject, draft->cpu);
    encoder->bytes += (sizeof *draft + draft->bytes.cap) / GW_MEMORY_PER_BYTE;
    return draft;
}

GW_INLINE bool can_go_on(const struct gw_draft *draft, enum gw_run_kind kind, const struct gw_subject *subject,
                         uint64_t key, int64_t begin_ns)
{
    static const char no_comm[GW_COMM_BYTES];
    return draft->bytes.len < GW_RUN_BYTES && begin_ns >= draft->begin_ns && draft->tid == subject->tid &&
           draft->key == key && draft->kind == kind &&
           memcmp(draft->comm, subject->comm ? subject->comm : no_comm, GW_COMM_BYTES) == 0;
}

GW_APART struct gw_draft *find_draft(struct gw_encoder *encoder, enum gw_run_kind kind,
                                     const struct gw_subject *subject, int64_t begin_ns)
{
    const uint32_t model = name_of(encoder, subject->model);
    const uint64_t key = key_of(kind, subject);
    const uint64_t lane = ((uint64_t)subject->tid << 8) + model + key * GOLDEN;
    const uint32_t index = gw_map_get(&encoder->run_of_lane, lane);
    if (index != GW_NONE && encoder->runs.at[index].model == model &&
        can_go_on(&encoder->runs.at[index], kind, subject, key, begin_ns))
        return &encoder->runs.at[index];
    const bool is_busy = index != GW_NONE && encoder->runs.at[index].bytes.len >= GW_RUN_BYTES;
    if (index != GW_NONE)
        encoder->runs.at[index].is_closed = true;
    gw_map_put(&encoder->run_of_lane, lane, (uint32_t)encoder->runs.len);
    struct gw_draft *draft = new_draft(encoder, kind, subject, begin_ns);
    if (is_busy)
        gw_text_room(&draft->bytes, GW_RUN_BYTES + INTERVAL_BYTES_MAX);
    return draft;
}

GW_INLINE struct gw_draft *draft_for(struct gw_encoder *encoder, enum gw_run_kind kind,
                                     const struct gw_subject *subject, int64_t begin_ns)
{
    if (GW_UNLIKELY(subject->key.kind == GW_FIELD_TEXT))
        return find_draft(encoder, kind, subject, begin_ns);
    const uint64_t key = key_of(kind, subject);
    const uint64_t mixed = ((uintptr_t)subject->model + ((uint64_t)subject->tid << 20) + (key << 8)) * GOLDEN;
    struct cached_lane *cached = &encoder->cache->lanes[mixed >> (64 - LANE_CACHE_BITS)];
    if (GW_LIKELY(cached->model == subject->model &&
                  can_go_on(&encoder->runs.at[cached->run], kind, subject, key, begin_ns)))
        return &encoder->runs.at[cached->run];
    struct gw_draft *draft = find_draft(encoder, kind, subject, begin_ns);
    *cached = (struct cached_lane){ subject->model, (size_t)(draft - encoder->runs.at) };
    return draft;
}

struct gw_draft *gw_encoder_draft(struct gw_encoder *encoder, enum gw_run_kind kind, const struct gw_subject *subject,
                                  int64_t begin_ns)
{
    return draft_for(encoder, kind, subject, begin_ns);
}

GW_INLINE void count_in(struct gw_encoder *encoder, struct gw_draft *draft, int64_t end_ns, size_t bytes)
{
    draft->at_ns = end_ns;
    draft->end_ns = GW_MAX(draft->end_ns, end_ns);
    draft->count++;
    encoder->count++;
    encoder->bytes += bytes;
}

GW_INLINE char *put_causes(char *at, const struct gw_causes *causes, int64_t begin_ns)
{
    if (causes->target_cpu != GW_NONE)
        at = gw_varint_at(at, causes->target_cpu + 1U);
    if (causes->event_cpu != GW_NONE)
        at = gw_varint_at(at, causes->event_cpu + 1U);
    if (causes->priority != GW_NO_PRIORITY)
        at = gw_varint_at(at, gw_zigzag(causes->priority));
    if (causes->waker.kind) {
        at = gw_varint_at(at, gw_zigzag(causes->waker.tid));
        at = gw_varint_at(at, causes->waker.cpu + 1U);
        at = gw_varint_at(at, (uint64_t)GW_MAX(begin_ns - causes->waker.time_ns, 0));
    }
    if (causes->migration_count)
        at = gw_varint_at(at, causes->migration_count);
    for (size_t i = 0; i < causes->migration_count; i++) {
        at = gw_varint_at(at, (uint64_t)(causes->migrations[i].time_ns - begin_ns));
        at = gw_varint_at(at, causes->migrations[i].cpu + 1U);
    }
    return at;
}

GW_INLINE char *put_span(char *at, const struct gw_draft *draft, uint64_t first, int64_t begin_ns, int64_t end_ns)
{
    const bool has_skip = begin_ns != draft->at_ns;
    at = gw_varint_at(at, first | (has_skip ? GW_HAS_SKIP : 0));
    if (has_skip)
        at = gw_varint_at(at, gw_zigzag(begin_ns - draft->at_ns));
    return gw_varint_wide_at(at, (uint64_t)(end_ns - begin_ns));
}

void gw_encoder_interval(struct gw_encoder *encoder, enum gw_run_kind kind, const struct gw_interval *interval)
{
    const uint64_t form = form_of(encoder, interval);
    struct gw_draft *draft = draft_for(encoder, kind, &interval->subject, interval->begin_ns);
    const bool has_cpu = interval->subject.cpu != draft->cpu;
    const size_t migration_count = interval->causes ? interval->causes->migration_count : 0;
    char *const start = gw_text_room(&draft->bytes, INTERVAL_BYTES_MAX + migration_count * 2 * GW_VARINT_BYTES_MAX);
    char *at = put_span(start, draft, form << GW_FORM_SHIFT | (has_cpu ? GW_HAS_CPU : 0), interval->begin_ns,
                        interval->end_ns);
    if (has_cpu)
        at = gw_varint_at(at, interval->subject.cpu + 1U);
    if (gw_kind_is_number(interval->detail.kind))
        at = gw_varint_at(at, gw_zigzag(interval->detail.value.i));
    if (interval->certainty == GW_INFERRED)
        at = gw_varint_at(at, (uint64_t)gw_confidence_thousandths(interval->confidence));
    if (interval->has_result)
        at = gw_varint_at(at, gw_zigzag(interval->result));
    if (interval->causes)
        at = put_causes(at, interval->causes, interval->begin_ns);
    draft->bytes.len += (size_t)(at - start);
    count_in(encoder, draft, interval->end_ns, (size_t)(at - start));
}

GW_APART void learn_plain(struct gw_encoder *encoder, const struct gw_interval_batch *batch,
                          const struct gw_plain_interval *plain, struct plain_form *form, struct plain_lane *lane)
{
    struct gw_interval interval;
    batch->expand(batch->ctx, plain, &interval);
    *form = (struct plain_form){ plain->form + 1, form_of(encoder, &interval), interval.has_result };
    const struct gw_draft *draft = draft_for(encoder, GW_RUN_INTERVALS, &interval.subject, interval.begin_ns);
    *lane = (struct plain_lane){ plain->lane + 1, (size_t)(draft - encoder->runs.at) };
}

void gw_encoder_batch(struct gw_encoder *encoder, const struct gw_interval_batch *batch)
{
    for (const struct gw_plain_interval *plain = batch->at; plain < batch->at + batch->len; plain++) {
        struct plain_form *form = &encoder->cache->plain_forms[plain->form * GOLDEN >> (64 - PLAIN_CACHE_BITS)];
        struct plain_lane *lane = &encoder->cache->plain_lanes[plain->lane % (1 << PLAIN_CACHE_BITS)];
        if (GW_UNLIKELY(form->number != plain->form + 1 || lane->number != plain->lane + 1 ||
                        encoder->runs.at[lane->run].is_closed || encoder->runs.at[lane->run].bytes.len >= GW_RUN_BYTES))
            learn_plain(encoder, batch, plain, form, lane);
        struct gw_draft *draft = &encoder->runs.at[lane->run];
        char *const start = gw_text_room(&draft->bytes, INTERVAL_BYTES_MAX);
        char *at = put_span(start, draft, form->index << GW_FORM_SHIFT, plain->begin_ns, plain->end_ns);
        if (form->has_result)
            at = gw_varint_at(at, gw_zigzag(plain->result));
        draft->bytes.len += (size_t)(at - start);
        count_in(encoder, draft, plain->end_ns, (size_t)(at - start));
    }
}

static void put_field(struct gw_encoder *encoder, struct gw_text *out, const struct gw_datum *field)
{
    const struct gw_guard *guard = field->candidates;
    put_datum(encoder, out, field);
    gw_put_unsigned(out, guard ? guard->value_count : 0);
    if (!guard || !guard->value_count)
        return;
    gw_put_unsigned(out, guard->test);
    for (const struct gw_literal *literal = guard->values; literal < guard->values + guard->value_count; literal++) {
        gw_put_unsigned(out, intern(encoder, literal->text, SIZE_MAX));
        put_value(out, literal->kind,
                  literal->kind == GW_FIELD_TEXT ? &(struct gw_value){ .text = "" } : &literal->number);
    }
}

void gw_encoder_inferred(struct gw_encoder *encoder, const struct gw_inferred *inferred)
{
    static const struct gw_subject all = { "(inferred)", GW_NO_TID, NULL, { .kind = GW_FIELD_OTHER }, GW_NONE };
    const struct gw_guess *guess = &inferred->guess;
    struct gw_draft *draft = draft_for(encoder, GW_RUN_INFERRED, &all, guess->time_ns);
    struct gw_text *out = &draft->bytes;
    const size_t start = out->len;
    gw_put_unsigned(out, name_of(encoder, inferred->name));
    gw_put_signed(out, inferred->tid);
    put_subject(encoder, out, &inferred->subject, inferred->subject.cpu);
    gw_put_signed(out, guess->time_ns - draft->at_ns);
    gw_put_signed(out, guess->earliest_ns - guess->time_ns);
    gw_put_signed(out, guess->latest_ns - guess->time_ns);
    gw_put_unsigned(out, guess->gap);
    gw_put_unsigned(out, guess->cpu + 1U);
    gw_put_unsigned(out, (uint64_t)gw_confidence_thousandths(guess->confidence));
    gw_put_unsigned(out, guess->evidence);
    gw_put_unsigned(out, inferred->field_count);
    for (size_t i = 0; i < inferred->field_count; i++)
        put_field(encoder, out, &inferred->fields[i]);
    count_in(encoder, draft, guess->time_ns, out->len - start);
}

void gw_encoder_cell(struct gw_encoder *encoder, struct gw_draft *draft, const struct gw_cell *cell)
{
    struct gw_text *out = &draft->bytes;
    const size_t start = out->len;
    gw_put_unsigned(out, cell->part_count << 1 | cell->is_pure);
    gw_put_signed(out, cell->begin_ns - draft->at_ns);
    gw_put_unsigned(out, (uint64_t)(cell->end_ns - cell->begin_ns));
    gw_put_unsigned(out, cell->count);
    for (size_t i = 0; i < cell->part_count; i++) {
        gw_put_unsigned(out, cell->parts[i].form);
        gw_put_unsigned(out, (uint64_t)cell->parts[i].ns);
    }
    if (!cell->is_pure)
        draft->blur_ns = GW_MAX(draft->blur_ns, cell->end_ns - cell->begin_ns);
    count_in(encoder, draft, cell->end_ns, out->len - start);
    draft->count = gw_add_saturated(draft->count - 1, cell->count);
}
