/* Reads chunks. No byte is trusted.
 *
 * A segment holds what one trace gave out over a while, at up to three levels: exactly, then ever more coarsely. Each
 * level is a head and some chunks. A chunk is a row of runs, and a run is what one lane, such as a thread in one model,
 * did under one name.
 *
 * Level 0 has the records. Levels 1 and 2, where they are worth having, add up each lane's intervals into cells. A
 * view reads each lane from the coarsest level whose cells are at most two columns wide.
 *
 * A level is cut into `slabs` of 4,056 bytes, whose ids are ((segment * 4 + level) << 20) + index. It consists of
 * the length of its head, the head, and the chunks. The head and each chunk of about 8 KiB are compressed
 * separately. A chunk may decompress to 16 MiB.
 *
 * Numbers are LEB128, and those marked +- are zigzagged. Bytes are a length, so many bytes and a NUL. A list is a
 * count and its items. A name is an index into the head's strings, from 1, or 0 for none. A CPU is stored plus 1,
 * with 0 for none. Confidence is in thousandths. A run's first item counts from the run's begin.
 *
 *   Head            A list of strings, as bytes; a list of forms; a list of entries, one for each chunk; a 1,
 *                   which format 1 lacks
 *   Form            State (name); traits << 2, plus the certainty (0 certain, 1 inferred, 2 unknown, 3 recovered);
 *                   detail (datum); a name, with GW_HAS_NAME. Format 1 has no traits
 *   Datum           Name; kind (0 unsigned, 1 signed, 2 real, 3 text, 4 and 5 none); then 64 bits +- for a number,
 *                   or bytes for a text
 *   Entry           First +- and last +- group; begin +-, from the last entry's; duration; a 64-bit filter of its
 *                   models; compressed length
 *   Group           What runs are sorted by: the tid, or -1 for keyed lanes, -2 inferred events, -3 event rates, and
 *                   -4 - N for CPU N
 *   Chunk           Runs, to its end
 *   Run             Begin +-, from the last run's; duration; its widest cell that is not pure; then, as bytes, its
 *                   kind (0 intervals, 1 event rates, 2 inferred events), its subject and its items
 *   Subject         Model (name); tid +-; CPU; comm (bytes); key (datum)
 *   Interval        Duration << 1, plus 1 for a repeat; its first number, which is form << 2, plus 1 with a skip and 2
 *                   with a CPU; the skip +- from the last one's end; the CPU, if not the subject's; the detail +-, if
 *                   the form's is a number; confidence, if inferred; then those of these that its traits name:
 *                   result +-; target CPU; event CPU; priority +-; waker; a list of migrations. A repeat has no skip,
 *                   and leaves out its first number and its result, which are those of the last interval but one.
 *                   Format 1 has no repeats, and the duration comes as it is after the skip. A rate is an interval
 *                   whose detail counts a packet's events
 *   Waker           Tid +-; CPU; how long before the interval it began
 *   Migration       How long after the interval began; CPU
 *   Inferred event  Name; tid +-; subject; time +-, from the last one's; earliest +- and latest +-, from that; gap
 *                   id; CPU; confidence; evidence bits; a list of fields
 *   Field           Datum; a count of candidates; if any, their test, and for each its text (name), kind and value
 *   Cell            parts << 1, plus 1 if it is pure (one interval); begin +-, from the last one's end; duration;
 *                   intervals or events; then each part's form and nanoseconds */
#pragma once

#include "monitor/records/record.h"
#include "monitor/store/chunk/bytes.h"

#define GW_LEVELS_MAX 3
#define GW_HEAD_AT 4 /* A level starts with the length of its head, in so many bytes, the lowest first. */
#define GW_CHUNK_BYTES_MAX (16 << 20)
#define GW_CELL_PARTS_MAX 16

enum gw_run_kind { GW_RUN_INTERVALS, GW_RUN_RATES, GW_RUN_INFERRED, GW_RUN_KIND_COUNT };

/* Runs are sorted by group, which is the tid or else one of these. */
#define GW_GROUP_KEYED (-1)
#define GW_GROUP_INFERRED (-2)
#define GW_GROUP_RATES (-3)
#define GW_GROUP_CPU(cpu) (-4 - (int64_t)(cpu))

/* What an interval's first number holds, below the index of its form. */
enum { GW_HAS_SKIP = 1, GW_HAS_CPU = 2, GW_FORM_SHIFT = 2 };

/* An interval's edges, its wait, which further fields it has, and its waker's kind, device and certainty. */
enum gw_trait {
    GW_EDGES_MASK = 7,
    GW_WAIT_SHIFT = 3,
    GW_HAS_NAME = 1 << 6, /* Its own, or else its waker's. */
    GW_HAS_RESULT = 1 << 7,
    GW_HAS_TARGET_CPU = 1 << 8,
    GW_HAS_EVENT_CPU = 1 << 9,
    GW_HAS_PRIORITY = 1 << 10,
    GW_HAS_MIGRATIONS = 1 << 11,
    GW_WAKER_SHIFT = 12,
    GW_DEVICE_SHIFT = 15,
    GW_WAKER_CERTAINTY_SHIFT = 17,
    GW_HAS_GUESSED_END = 1 << 19,
    GW_TRAIT_BITS = 20,
};

/* What many intervals have in common. A detail that is a number comes with each. */
struct gw_form {
    const char *state;
    struct gw_datum detail;
    enum gw_certainty certainty;
    uint32_t traits;
    const char *name;
    /* How many numbers its intervals have after their detail, apart from a result and migrations. */
    unsigned numbers;
    bool is_bare; /* They have nothing after their CPU but a result. */
};

struct gw_chunk_entry {
    int64_t first_group, last_group, begin_ns, end_ns;
    uint64_t models;      /* The union of gw_model_bit. */
    uint64_t offset, len; /* Among the chunks, which follow the head. */
};

/* A zeroed one is empty. */
struct gw_head {
    GW_VECTOR(const char *) strings; /* The first is NULL. */
    GW_VECTOR(struct gw_form) forms;
    GW_VECTOR(struct gw_chunk_entry) chunks;
    bool has_repeats;
};

/* What a repeat leaves out. A lane mostly goes back and forth between two states, so it is like the last but one. */
struct gw_repeatable {
    uint64_t first;
    int64_t result;
};

/* A run whose bytes have not been looked at. */
struct gw_packed_run {
    const struct gw_head *head;
    bool has_cells;
    int64_t begin_ns, end_ns, blur_ns;
    const char *bytes; /* Its kind, its subject and its items. */
    size_t len;
    uint64_t count; /* Its records, or what its cells count. A chunk does not keep it. */
};

struct gw_lane_run {
    const struct gw_head *head;
    enum gw_run_kind kind;
    bool has_cells;
    struct gw_subject subject;
    char comm[GW_COMM_BYTES + 1];
    int64_t begin_ns, end_ns;
    int64_t blur_ns; /* Its widest cell that is not pure. */
    struct gw_scan body;
    int64_t at_ns;
    struct gw_repeatable before[2]; /* Of the last two intervals. */
    unsigned turn;                  /* Which of them the next can repeat, and replaces. */
    struct gw_causes causes;        /* Of the last interval that was read. */
    struct gw_migration migrations[GW_MIGRATIONS_MAX];
};

/* Some intervals of one lane, added up. */
struct gw_cell {
    int64_t begin_ns, end_ns;
    uint64_t count; /* Intervals, or for a rate, events. */
    bool is_pure;   /* It stands for one interval. */
    size_t part_count;
    struct {
        uint32_t form;
        int64_t ns;
    } parts[GW_CELL_PARTS_MAX];
};

struct gw_inferred_room {
    struct gw_inferred inferred;
    char comm[GW_COMM_BYTES + 1];
    struct gw_datum fields[GW_INFERRED_FIELDS_MAX];
    struct gw_guard guards[GW_INFERRED_FIELDS_MAX];
    GW_VECTOR(struct gw_literal) literals; /* For the caller to free. */
};

static inline uint64_t gw_model_bit(const char *model)
{
    return GW_BIT(gw_hash_bytes(model, strlen(model)) % 64);
}

static inline bool gw_kind_is_number(enum gw_field_kind kind)
{
    return kind <= GW_FIELD_REAL;
}

void gw_form_measure(struct gw_form *form); /* Sets its last two members from the others. */

int64_t gw_group_of(enum gw_run_kind kind, const struct gw_subject *subject);

/* Tells the lanes of one trace apart, whatever their threads are called. */
uint64_t gw_run_lane(const struct gw_lane_run *run);

/* The head borrows the bytes. */
bool gw_head_parse(struct gw_head *head, const void *bytes, size_t len);
void gw_head_fini(struct gw_head *head);

/* As gw_run_next, but leaves the run packed. */
bool gw_packed_next(struct gw_packed_run *packed, struct gw_scan *chunk);

/* Reads what tells a run's lane and name. The run borrows the bytes, and must not be moved. Returns false, and leaves
 * the body bad, after a fault. */
bool gw_run_open(struct gw_lane_run *run, const struct gw_packed_run *packed);

/* These return false at the end, and after a fault, which leaves the chunk or the body bad. Before a chunk's first run,
 * zero the run and set its head and has_cells. */
bool gw_run_next(struct gw_lane_run *run, struct gw_scan *chunk);
bool gw_run_inferred(struct gw_lane_run *run, struct gw_inferred_room *room);
bool gw_run_cell(struct gw_lane_run *run, struct gw_cell *cell); /* Takes an interval as a cell, too. */

GW_INLINE float gw_get_confidence(struct gw_scan *in)
{
    return (float)gw_get_below(in, 1001) / 1000;
}

/* How an interval starts: enough for a summary. */
struct gw_interval_span {
    uint64_t first; /* Its first number. */
    int64_t begin_ns, end_ns;
    bool is_repeat;
};

/* Reads an interval up to its CPU. at_ns is where the last one ended, and `repeated` is the first number of the one
 * before that. Returns its form, or NULL. */
GW_INLINE const struct gw_form *gw_get_span(struct gw_scan *in, const struct gw_head *head, int64_t at_ns,
                                            uint64_t repeated, struct gw_interval_span *span)
{
    if (in->at == in->end)
        return NULL;
    const uint64_t marked_ns = head->has_repeats ? gw_get_wide(in) : 0;
    span->is_repeat = marked_ns & 1;
    span->first = span->is_repeat ? repeated & ~(uint64_t)GW_HAS_SKIP : gw_get_unsigned(in);
    span->begin_ns = span->first & GW_HAS_SKIP ? gw_get_time(in, at_ns) : at_ns;
    const uint64_t ns = head->has_repeats ? marked_ns >> 1 : gw_get_unsigned(in);
    if (GW_UNLIKELY(span->first >> GW_FORM_SHIFT >= head->forms.len || ns > (uint64_t)(GW_TIME_MAX - span->begin_ns))) {
        gw_scan_fail(in);
        return NULL;
    }
    span->end_ns = span->begin_ns + (int64_t)ns;
    return &head->forms.at[span->first >> GW_FORM_SHIFT];
}

/* Goes through a run's intervals for their forms and times alone, which is several times as fast. Keep it in a local
 * variable, so that it can stay in registers. */
struct gw_skimmer {
    struct gw_head head;
    struct gw_scan in;
    struct gw_interval_span span;
    uint64_t repeated;
    int64_t number; /* Its detail, if that is one. */
};

/* Of a run that has just been opened. Give `in` back as its body at the end, to tell of a fault. */
GW_INLINE struct gw_skimmer gw_skimmer_of(const struct gw_lane_run *run)
{
    return (struct gw_skimmer){ *run->head, run->body, { .end_ns = run->at_ns } };
}

/* Returns the index of the next one's form, or GW_NONE. */
GW_INLINE uint32_t gw_skim(struct gw_skimmer *skimmer)
{
    struct gw_scan *in = &skimmer->in;
    struct gw_interval_span *span = &skimmer->span;
    const uint64_t last = span->first;
    const struct gw_form *form = gw_get_span(in, &skimmer->head, span->end_ns, skimmer->repeated, span);
    if (!form)
        return GW_NONE;
    skimmer->repeated = last;
    if (span->first & GW_HAS_CPU)
        gw_skip_numbers(in, 1);
    if (GW_LIKELY(span->is_repeat && form->is_bare))
        return (uint32_t)(span->first >> GW_FORM_SHIFT);
    if (gw_kind_is_number(form->detail.kind))
        skimmer->number = gw_get_signed(in);
    gw_skip_numbers(in, form->numbers + (form->traits & GW_HAS_RESULT && !span->is_repeat));
    if (GW_UNLIKELY(form->traits & GW_HAS_MIGRATIONS))
        gw_skip_numbers(in, 2 * gw_get_below(in, GW_MIGRATIONS_MAX + 1));
    return (uint32_t)(span->first >> GW_FORM_SHIFT);
}

/* Sets all that an interval has from its form. */
GW_INLINE void gw_form_fill(const struct gw_form *form, struct gw_interval *interval)
{
    interval->state = form->state;
    interval->detail = form->detail;
    interval->certainty = form->certainty;
    interval->edges = form->traits & GW_EDGES_MASK;
    interval->wait = (enum gw_wait)(form->traits >> GW_WAIT_SHIFT & 7);
    interval->name = form->traits >> GW_WAKER_SHIFT & 7 ? NULL : form->name;
    interval->is_end_guessed = form->traits & GW_HAS_GUESSED_END;
    interval->has_result = form->traits & GW_HAS_RESULT;
}

void gw_run_causes(struct gw_lane_run *run, const struct gw_form *form, struct gw_interval *interval);

/* Returns the index of its form, or GW_NONE for false. Of the subject, it sets only the CPU. */
GW_INLINE uint32_t gw_run_interval(struct gw_lane_run *run, struct gw_interval *interval)
{
    /* A copy can stay in registers. */
    struct gw_scan in = run->body;
    struct gw_interval_span span;
    struct gw_repeatable *before = &run->before[run->turn];
    const struct gw_form *form = gw_get_span(&in, run->head, run->at_ns, before->first, &span);
    if (!form) {
        run->body = in;
        return GW_NONE;
    }
    gw_form_fill(form, interval);
    interval->begin_ns = span.begin_ns;
    interval->end_ns = run->at_ns = span.end_ns;
    interval->subject.cpu = span.first & GW_HAS_CPU ? (uint32_t)gw_get_unsigned(&in) - 1 : run->subject.cpu;
    if (gw_kind_is_number(form->detail.kind))
        interval->detail.value.i = gw_get_signed(&in);
    interval->confidence =
        form->certainty == GW_INFERRED ? gw_get_confidence(&in) : (float)(gw_is_known(form->certainty));
    interval->result = !interval->has_result ? 0 : span.is_repeat ? before->result : gw_get_signed(&in);
    before->first = span.first;
    before->result = interval->result;
    run->turn ^= 1;
    interval->causes = NULL;
    run->body = in;
    if (form->traits >= GW_HAS_TARGET_CPU)
        gw_run_causes(run, form, interval);
    return run->body.is_bad ? GW_NONE : (uint32_t)(span.first >> GW_FORM_SHIFT);
}
