#include "monitor/store/chunk/encoder.h"

#include <stdlib.h>

#define DRAFTS_MAX 1024 /* Enough for the lanes that hundreds of CPUs are busy with, and few enough for a cache. */
#define PIECE_BYTES 768
#define PIECE_HEAD_NUMBERS 6
#define PIECE_HEAD_BYTES 12 /* As a rule. */
#define FORM_CACHE_BITS 9
#define LANE_CACHE_BITS 12
#define PLAIN_CACHE_BITS 10
#define KIND_BITS 5                                   /* Of a cached form's `kinds`, below its traits. */
#define INTERVAL_BYTES_MAX (14 * GW_VARINT_BYTES_MAX) /* Without its migrations. */
#define NO_LANE UINT64_MAX

/* A lane has at most one that is open, so its pieces reach the log in order. */
struct draft {
    struct gw_text bytes; /* Its subject, then its items. Empty unless it is open. */
    int64_t at_ns, end_ns;
    uint64_t plain_lane; /* Its number in batches, or NO_LANE. */
    struct gw_repeatable before[2];
    uint32_t count, subject_len, cpu, slot;
    enum gw_run_kind kind;
    int64_t begin_ns, tid;
    char comm[GW_COMM_BYTES];
    struct gw_log_place place;
};

struct gw_drafts {
    GW_VECTOR(struct draft) all; /* The first is never open, so that index 0 can stand for none. */
    size_t started;
    uint16_t of_lane[1 << LANE_CACHE_BITS];   /* Each open draft is here, at its `slot`. */
    uint16_t of_plain[1 << PLAIN_CACHE_BITS]; /* Only a hint. */
    struct cached_form {
        const char *state, *detail, *text, *name;
        uint32_t kinds; /* 0 in a free place. */
        uint32_t index;
    } forms[1 << FORM_CACHE_BITS];
    struct plain_form {
        uint32_t number; /* Plus one. */
        uint32_t index;
        bool has_result;
    } plain_forms[1 << PLAIN_CACHE_BITS];
};

struct gw_encoder *gw_encoder_new(void)
{
    struct gw_encoder *encoder = GW_NEW(struct gw_encoder);
    gw_dictionary_init(&encoder->dictionary);
    return encoder;
}

static void need_drafts(struct gw_encoder *encoder)
{
    if (GW_LIKELY(encoder->drafts))
        return;
    encoder->drafts = GW_NEW(struct gw_drafts);
    *GW_PUSH(encoder->drafts->all) = (struct draft){ .plain_lane = NO_LANE };
}

static void free_drafts(struct gw_encoder *encoder)
{
    if (!encoder->drafts)
        return;
    for (size_t i = 0; i < encoder->drafts->all.len; i++)
        free(encoder->drafts->all.at[i].bytes.at);
    free(encoder->drafts->all.at);
    free(encoder->drafts);
    encoder->drafts = NULL;
}

void gw_encoder_free(struct gw_encoder *encoder)
{
    if (!encoder)
        return;
    free_drafts(encoder);
    free(encoder->places.at);
    free(encoder->log.at);
    gw_dictionary_fini(&encoder->dictionary);
    free(encoder);
}

void gw_encoder_forget_addresses(struct gw_encoder *encoder)
{
    memset(encoder->dictionary.names, 0, sizeof encoder->dictionary.names);
    if (encoder->drafts)
        memset(encoder->drafts->forms, 0, sizeof encoder->drafts->forms);
}

/* Apart, or the compiler loads two members at once for it, and stalls on the stores that have just made them. */
GW_APART void find_form(struct gw_encoder *encoder, const struct gw_interval *interval, const char *text,
                        const char *name, uint32_t kinds, struct cached_form *cached)
{
    const struct gw_form form = { interval->state, interval->detail, interval->certainty, kinds >> KIND_BITS, name };
    *cached = (struct cached_form){ form.state, form.detail.name,
                                    text,       name,
                                    kinds,      gw_dictionary_form(&encoder->dictionary, &form) };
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
        ((uintptr_t)interval->state + (((uintptr_t)text + (uintptr_t)name) << 8) + ((uint64_t)kinds << 36)) * GW_GOLDEN;
    struct cached_form *cached = &encoder->drafts->forms[mixed >> (64 - FORM_CACHE_BITS)];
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

GW_INLINE const char *comm_of(const struct gw_subject *subject)
{
    static const char none[GW_COMM_BYTES];
    return subject->comm ? subject->comm : none;
}

static void log_piece(struct gw_encoder *encoder, const struct draft *draft)
{
    struct gw_text *log = &encoder->log;
    if (!log->len)
        encoder->base_ns = draft->begin_ns;
    struct gw_log_place *place = GW_PUSH(encoder->places);
    *place = draft->place;
    place->offset = (uint32_t)log->len;
    char *at = gw_text_room(log, PIECE_HEAD_NUMBERS * GW_VARINT_BYTES_MAX + draft->bytes.len);
    at = gw_varint_wide_at(at, gw_zigzag(draft->begin_ns - encoder->base_ns));
    at = gw_varint_wide_at(at, (uint64_t)(draft->end_ns - draft->begin_ns));
    at = gw_varint_at(at, (uint64_t)(draft->end_ns - draft->at_ns));
    at = gw_varint_at(at, draft->count);
    at = gw_varint_at(at, draft->subject_len);
    at = gw_varint_at(at, draft->bytes.len);
    log->len = (size_t)((char *)mempcpy(at, draft->bytes.at, draft->bytes.len) - log->at);
}

void gw_encoder_piece(const struct gw_encoder *encoder, const struct gw_log_place *place, struct gw_log_piece *piece)
{
    struct gw_scan in = gw_scan_of(encoder->log.at + place->offset, encoder->log.len - place->offset);
    struct gw_packed_run *run = &piece->run;
    *run = (struct gw_packed_run){ &encoder->dictionary.head, .begin_ns = gw_get_time(&in, encoder->base_ns) };
    run->end_ns = gw_get_later(&in, run->begin_ns);
    piece->at_ns = run->end_ns - (int64_t)gw_get_unsigned(&in);
    run->count = gw_get_unsigned(&in);
    piece->subject_len = (size_t)gw_get_unsigned(&in);
    run->len = (size_t)gw_get_unsigned(&in);
    run->bytes = (const char *)in.at;
}

static void close_draft(struct gw_encoder *encoder, struct draft *draft)
{
    if (!draft->bytes.len)
        return;
    log_piece(encoder, draft);
    encoder->drafts->of_lane[draft->slot] = 0;
    draft->bytes.len = 0;
    draft->plain_lane = NO_LANE;
}

void gw_encoder_flush(struct gw_encoder *encoder)
{
    for (size_t i = 0; encoder->drafts && i < encoder->drafts->all.len; i++)
        close_draft(encoder, &encoder->drafts->all.at[i]);
    free_drafts(encoder);
}

/* A piece does not refer to the one before, for that may end up in another run. */
static void start_piece(struct gw_encoder *encoder, struct draft *draft, int64_t begin_ns)
{
    draft->bytes.len = draft->subject_len;
    draft->begin_ns = draft->at_ns = draft->end_ns = begin_ns;
    draft->before[0].first = draft->before[1].first = UINT64_MAX;
    draft->count = 0;
    encoder->piece_bytes += sizeof draft->place + PIECE_HEAD_BYTES + draft->subject_len;
}

GW_APART void start_next_piece(struct gw_encoder *encoder, struct draft *draft, int64_t begin_ns)
{
    log_piece(encoder, draft);
    start_piece(encoder, draft, begin_ns);
}

GW_INLINE void make_room(struct gw_encoder *encoder, struct draft *draft, int64_t begin_ns)
{
    if (GW_UNLIKELY(draft->bytes.len >= draft->subject_len + PIECE_BYTES || begin_ns < draft->begin_ns))
        start_next_piece(encoder, draft, begin_ns);
}

/* It takes the place of the one that was opened longest ago. */
GW_APART struct draft *open_draft(struct gw_encoder *encoder, uint32_t slot, enum gw_run_kind kind,
                                  const struct gw_subject *subject, int64_t begin_ns)
{
    struct gw_drafts *drafts = encoder->drafts;
    close_draft(encoder, &drafts->all.at[drafts->of_lane[slot]]);
    const size_t index = 1 + drafts->started++ % DRAFTS_MAX;
    if (index == drafts->all.len)
        *GW_PUSH(drafts->all) = (struct draft){ .plain_lane = NO_LANE };
    struct draft *draft = &drafts->all.at[index];
    close_draft(encoder, draft);
    if (index + 1 < drafts->all.len)
        __builtin_prefetch(draft[1].bytes.at);
    drafts->of_lane[slot] = (uint16_t)index;
    draft->slot = slot;
    draft->kind = kind;
    draft->tid = subject->tid;
    draft->place = (struct gw_log_place){ gw_group_of(kind, subject), key_of(kind, subject),
                                          gw_dictionary_name(&encoder->dictionary, subject->model) };
    draft->cpu = draft->place.group < GW_GROUP_KEYED ? subject->cpu : GW_NONE;
    memcpy(draft->comm, comm_of(subject), GW_COMM_BYTES);
    gw_put_unsigned(&draft->bytes, kind);
    gw_put_subject(&draft->bytes, &encoder->dictionary, subject, draft->cpu);
    draft->subject_len = (uint32_t)draft->bytes.len;
    start_piece(encoder, draft, begin_ns);
    return draft;
}

GW_INLINE struct draft *draft_for(struct gw_encoder *encoder, enum gw_run_kind kind, const struct gw_subject *subject,
                                  int64_t begin_ns)
{
    const uint32_t model = gw_dictionary_name(&encoder->dictionary, subject->model);
    const uint64_t key = key_of(kind, subject);
    const uint64_t mixed = (model + ((uint64_t)subject->tid << 20) + (key << 8)) * GW_GOLDEN;
    const uint32_t slot = (uint32_t)(mixed >> (64 - LANE_CACHE_BITS));
    struct draft *draft = &encoder->drafts->all.at[encoder->drafts->of_lane[slot]];
    if (GW_UNLIKELY(!draft->bytes.len || draft->tid != subject->tid || draft->place.model != model ||
                    draft->place.key != key || draft->kind != kind ||
                    memcmp(draft->comm, comm_of(subject), GW_COMM_BYTES) != 0))
        return open_draft(encoder, slot, kind, subject, begin_ns);
    make_room(encoder, draft, begin_ns);
    return draft;
}

GW_INLINE void count_in(struct gw_encoder *encoder, struct draft *draft, int64_t end_ns, size_t bytes)
{
    draft->at_ns = end_ns;
    draft->end_ns = GW_MAX(draft->end_ns, end_ns);
    draft->count++;
    encoder->count++;
    encoder->record_bytes += bytes;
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

/* Up to its skip. Returns whether it is a repeat. */
GW_INLINE bool put_span(char **at, struct draft *draft, struct gw_repeatable now, int64_t begin_ns, int64_t end_ns)
{
    const bool has_skip = begin_ns != draft->at_ns;
    struct gw_repeatable *before = &draft->before[draft->count % 2];
    const bool is_repeat = now.first == before->first && now.result == before->result && !has_skip;
    before->first = now.first;
    before->result = now.result;
    *at = gw_varint_wide_at(*at, (uint64_t)(end_ns - begin_ns) << 1 | is_repeat);
    if (!is_repeat)
        *at = gw_varint_at(*at, now.first | (has_skip ? GW_HAS_SKIP : 0));
    if (has_skip)
        *at = gw_varint_at(*at, gw_zigzag(begin_ns - draft->at_ns));
    return is_repeat;
}

void gw_encoder_interval(struct gw_encoder *encoder, enum gw_run_kind kind, const struct gw_interval *interval)
{
    need_drafts(encoder);
    const uint64_t form = form_of(encoder, interval);
    struct draft *draft = draft_for(encoder, kind, &interval->subject, interval->begin_ns);
    const bool has_cpu = interval->subject.cpu != draft->cpu;
    const struct gw_repeatable now = { form << GW_FORM_SHIFT | (has_cpu ? GW_HAS_CPU : 0),
                                       interval->has_result ? interval->result : 0 };
    const size_t migration_count = interval->causes ? interval->causes->migration_count : 0;
    char *const start = gw_text_room(&draft->bytes, INTERVAL_BYTES_MAX + migration_count * 2 * GW_VARINT_BYTES_MAX);
    char *at = start;
    const bool is_repeat = put_span(&at, draft, now, interval->begin_ns, interval->end_ns);
    if (has_cpu)
        at = gw_varint_at(at, interval->subject.cpu + 1U);
    if (gw_kind_is_number(interval->detail.kind))
        at = gw_varint_at(at, gw_zigzag(interval->detail.value.i));
    if (interval->certainty == GW_INFERRED)
        at = gw_varint_at(at, (uint64_t)gw_confidence_thousandths(interval->confidence));
    if (interval->has_result && !is_repeat)
        at = gw_varint_at(at, gw_zigzag(interval->result));
    if (interval->causes)
        at = put_causes(at, interval->causes, interval->begin_ns);
    draft->bytes.len += (size_t)(at - start);
    count_in(encoder, draft, interval->end_ns, (size_t)(at - start));
}

GW_APART struct draft *learn_plain(struct gw_encoder *encoder, const struct gw_interval_batch *batch,
                                   const struct gw_plain_interval *plain, struct plain_form *form, uint16_t *hint)
{
    struct gw_interval interval;
    batch->expand(batch->ctx, plain, &interval);
    if (form->number != plain->form + 1)
        *form = (struct plain_form){ plain->form + 1, form_of(encoder, &interval), interval.has_result };
    struct draft *draft = draft_for(encoder, GW_RUN_INTERVALS, &interval.subject, interval.begin_ns);
    draft->plain_lane = plain->lane;
    *hint = (uint16_t)(draft - encoder->drafts->all.at);
    return draft;
}

void gw_encoder_batch(struct gw_encoder *encoder, const struct gw_interval_batch *batch)
{
    need_drafts(encoder);
    struct gw_drafts *drafts = encoder->drafts;
    for (const struct gw_plain_interval *plain = batch->at, *end = plain + batch->len; plain < end; plain++) {
        struct plain_form *form = &drafts->plain_forms[plain->form * GW_GOLDEN >> (64 - PLAIN_CACHE_BITS)];
        uint16_t *hint = &drafts->of_plain[plain->lane % GW_COUNT(drafts->of_plain)];
        struct draft *draft = &drafts->all.at[*hint];
        if (GW_UNLIKELY(form->number != plain->form + 1 || draft->plain_lane != plain->lane))
            draft = learn_plain(encoder, batch, plain, form, hint);
        make_room(encoder, draft, plain->begin_ns);
        const struct gw_repeatable now = { (uint64_t)form->index << GW_FORM_SHIFT,
                                           form->has_result ? plain->result : 0 };
        char *const start = gw_text_room(&draft->bytes, INTERVAL_BYTES_MAX);
        char *at = start;
        if (!put_span(&at, draft, now, plain->begin_ns, plain->end_ns) && form->has_result)
            at = gw_varint_at(at, gw_zigzag(now.result));
        draft->bytes.len += (size_t)(at - start);
        count_in(encoder, draft, plain->end_ns, (size_t)(at - start));
    }
}

static void put_field(struct gw_encoder *encoder, struct gw_text *out, const struct gw_datum *field)
{
    const struct gw_guard *guard = field->candidates;
    gw_put_datum(out, &encoder->dictionary, field);
    gw_put_unsigned(out, guard ? guard->value_count : 0);
    if (!guard || !guard->value_count)
        return;
    gw_put_unsigned(out, guard->test);
    for (const struct gw_literal *literal = guard->values; literal < guard->values + guard->value_count; literal++) {
        gw_put_unsigned(out, gw_dictionary_string(&encoder->dictionary, literal->text, SIZE_MAX));
        gw_put_value(out, literal->kind,
                     literal->kind == GW_FIELD_TEXT ? &(struct gw_value){ .text = "" } : &literal->number);
    }
}

void gw_encoder_inferred(struct gw_encoder *encoder, const struct gw_inferred *inferred)
{
    static const struct gw_subject all = { "(inferred)", GW_NO_TID, NULL, { .kind = GW_FIELD_OTHER }, GW_NONE };
    const struct gw_guess *guess = &inferred->guess;
    need_drafts(encoder);
    struct draft *draft = draft_for(encoder, GW_RUN_INFERRED, &all, guess->time_ns);
    struct gw_text *out = &draft->bytes;
    const size_t start = out->len;
    gw_put_unsigned(out, gw_dictionary_name(&encoder->dictionary, inferred->name));
    gw_put_signed(out, inferred->tid);
    gw_put_subject(out, &encoder->dictionary, &inferred->subject, inferred->subject.cpu);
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
