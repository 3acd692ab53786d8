#include "transport/babeltrace/filler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum mark { MARK_INFERRED, MARK_CONFIDENCE, MARK_EARLIEST, MARK_LATEST, MARK_UNKNOWN, MARK_COUNT };

struct gw_bt_thread {
    char comm[17];
    int64_t prio;
};

struct job {
    const struct gw_bt_filler *filler;
    const struct gw_bt_copier *copier;
    const struct gw_insertion *insertion;
    bt_field *unknown;
    bool is_context;
};

void gw_bt_filler_fini(struct gw_bt_filler *filler)
{
    free(filler->threads.at);
    gw_map_fini(&filler->thread_of_tid);
}

static void learn(struct gw_bt_filler *filler, const bt_field *tid, const bt_field *comm, const bt_field *prio)
{
    if (!tid || !prio || !comm || !GW_BT_IS(bt_field_get_class_type(comm), STRING))
        return;
    const uint64_t key = (uint64_t)gw_bt_integer(tid, 0);
    if (gw_map_get(&filler->thread_of_tid, key) == GW_NONE) {
        gw_map_put(&filler->thread_of_tid, key, (uint32_t)filler->threads.len);
        *GW_PUSH(filler->threads) = (struct gw_bt_thread){ 0 };
    }
    struct gw_bt_thread *thread = &filler->threads.at[gw_map_get(&filler->thread_of_tid, key)];
    snprintf(thread->comm, sizeof thread->comm, "%.16s", gw_bt_text(comm));
    thread->prio = gw_bt_integer(prio, 0);
}

void gw_bt_filler_learn(struct gw_bt_filler *filler, const bt_field *switch_payload)
{
    learn(filler, gw_bt_member(switch_payload, "prev_tid"), gw_bt_member(switch_payload, "prev_comm"),
          gw_bt_member(switch_payload, "prev_prio"));
    learn(filler, gw_bt_member(switch_payload, "next_tid"), gw_bt_member(switch_payload, "next_comm"),
          gw_bt_member(switch_payload, "next_prio"));
}

void gw_bt_filler_mark(bt_trace_class *trace_class, bt_field_class *payload)
{
    const struct {
        const char *name;
        bt_field_class *cls;
    } marks[MARK_COUNT] = {
        { GW_INFERRED_MARK, bt_field_class_integer_unsigned_create(trace_class) },
        { "gapwatch_confidence", bt_field_class_real_single_precision_create(trace_class) },
        { "gapwatch_earliest_ns", bt_field_class_integer_signed_create(trace_class) },
        { "gapwatch_latest_ns", bt_field_class_integer_signed_create(trace_class) },
        { "gapwatch_unknown", bt_field_class_string_create(trace_class) },
    };
    bt_field_class_integer_set_field_value_range(gw_bt_made(marks[MARK_INFERRED].cls), 8);
    for (size_t i = 0; i < MARK_COUNT; i++) {
        gw_bt_check(bt_field_class_structure_append_member(payload, marks[i].name, gw_bt_made(marks[i].cls)));
        bt_field_class_put_ref(marks[i].cls);
    }
}

/* Each of these returns false if the field is of another kind. */
static bool set_integer(bt_field *field, int64_t value)
{
    const bt_field_class_type type = bt_field_get_class_type(field);
    if (GW_BT_IS(type, SIGNED_INTEGER))
        bt_field_integer_signed_set_value(field, value);
    else if (GW_BT_IS(type, UNSIGNED_INTEGER))
        bt_field_integer_unsigned_set_value(field, (uint64_t)value);
    return GW_BT_IS(type, INTEGER);
}

static bool set_real(bt_field *field, double value)
{
    const bt_field_class_type type = bt_field_get_class_type(field);
    if (GW_BT_IS(type, SINGLE_PRECISION_REAL))
        bt_field_real_single_precision_set_value(field, (float)value);
    else if (GW_BT_IS(type, DOUBLE_PRECISION_REAL))
        bt_field_real_double_precision_set_value(field, value);
    return GW_BT_IS(type, REAL);
}

static bool set_text(bt_field *field, const char *text)
{
    const bool is_text = GW_BT_IS(bt_field_get_class_type(field), STRING);
    if (is_text)
        gw_bt_check(bt_field_string_set_value(field, text));
    return is_text;
}

static void set_blank(const struct gw_bt_copier *copier, bt_field *field)
{
    const bt_field_class_type type = bt_field_get_class_type(field);
    const struct gw_bt_number *link = gw_bt_copier_link(copier, field);
    if (set_integer(field, link ? (int64_t)link->blank : 0) || set_real(field, 0) || set_text(field, ""))
        return;
    if (GW_BT_IS(type, STRUCTURE)) {
        for (uint64_t i = 0; i < bt_field_class_structure_get_member_count(bt_field_borrow_class_const(field)); i++)
            set_blank(copier, bt_field_structure_borrow_member_field_by_index(field, i));
    } else if (GW_BT_IS(type, DYNAMIC_ARRAY)) {
        gw_bt_check(bt_field_array_dynamic_set_length(field, 0));
    } else if (GW_BT_IS(type, STATIC_ARRAY)) {
        for (uint64_t i = 0; i < bt_field_array_get_length(field); i++)
            set_blank(copier, bt_field_array_borrow_element_field_by_index(field, i));
    } else if (GW_BT_IS(type, VARIANT)) {
        bt_field_variant_select_option_by_index(field, 0);
        set_blank(copier, bt_field_variant_borrow_selected_option_field(field));
    }
}

static const struct gw_known_field *find_known(const struct gw_insertion *insertion, const char *name)
{
    for (size_t i = 0; i < insertion->field_count; i++)
        if (strcmp(insertion->fields[i].name, name) == 0)
            return &insertion->fields[i];
    return NULL;
}

/* The thread that the fields with a prefix, such as `next_`, are about. -1 if that is not known. */
static int64_t thread_of(const struct job *job, const char *name, size_t prefix_len)
{
    if (job->is_context)
        return prefix_len ? -1 : job->insertion->tid;
    char tid_name[64];
    snprintf(tid_name, sizeof tid_name, "%.*stid", (int)prefix_len, name);
    const struct gw_known_field *known = find_known(job->insertion, tid_name);
    if (known && known->kind <= GW_FIELD_SIGNED)
        return known->value.i;
    return strcmp(tid_name, "parent_tid") == 0 ? job->insertion->tid : -1;
}

static bool set_from_thread(const struct job *job, const char *name, bt_field *field)
{
    const char *underscore = strrchr(name, '_'), *what = underscore ? underscore + 1 : name;
    const int64_t tid = thread_of(job, name, (size_t)(what - name));
    if (tid < 0)
        return false;
    if (strcmp(what, "tid") == 0)
        return set_integer(field, tid);
    const bool is_comm = strcmp(what, "comm") == 0 || strcmp(what, "procname") == 0;
    if (is_comm && !tid) {
        char idle[32];
        snprintf(idle, sizeof idle, "swapper/%u", job->insertion->cpu);
        return set_text(field, idle);
    }
    const uint32_t index = gw_map_get(&job->filler->thread_of_tid, (uint64_t)tid);
    if (index == GW_NONE)
        return false;
    const struct gw_bt_thread *thread = &job->filler->threads.at[index];
    return is_comm ? set_text(field, thread->comm) : strcmp(what, "prio") == 0 && set_integer(field, thread->prio);
}

static bool set_known(const struct job *job, const char *name, bt_field *field)
{
    if (gw_bt_copier_link(job->copier, field))
        return false;
    /* A wake-up's `tid` is the thread that is woken, and its context's is the waker. */
    const bool is_actor = job->is_context && strcmp(name, "tid") == 0;
    const struct gw_known_field *known = is_actor ? NULL : find_known(job->insertion, name);
    if (!known)
        return set_from_thread(job, name, field);
    return known->kind == GW_FIELD_TEXT   ? set_text(field, known->value.text)
           : known->kind == GW_FIELD_REAL ? set_real(field, known->value.real)
                                          : set_integer(field, known->value.i);
}

static void fill(const struct job *job, bt_field *structure, const char *outer, uint64_t members_spared)
{
    const bt_field_class *cls = structure ? bt_field_borrow_class_const(structure) : NULL;
    for (uint64_t i = 0; cls && i + members_spared < bt_field_class_structure_get_member_count(cls); i++) {
        bt_field *field = bt_field_structure_borrow_member_field_by_index(structure, i);
        char name[256];
        snprintf(
            name, sizeof name, "%.120s%s%.120s", outer, outer[0] ? "." : "",
            bt_field_class_structure_member_get_name(bt_field_class_structure_borrow_member_by_index_const(cls, i)));
        if (GW_BT_IS(bt_field_get_class_type(field), STRUCTURE)) {
            fill(job, field, name, 0);
        } else if (!set_known(job, name, field)) {
            set_blank(job->copier, field);
            gw_bt_check(bt_field_string_append(job->unknown, bt_field_string_get_length(job->unknown) ? " " : ""));
            gw_bt_check(bt_field_string_append(job->unknown, job->is_context ? "context." : ""));
            gw_bt_check(bt_field_string_append(job->unknown, name));
        }
    }
}

void gw_bt_filler_fill(const struct gw_bt_filler *filler, const struct gw_bt_copier *copier,
                       const struct gw_insertion *insertion, bt_event *event)
{
    bt_field *payload = bt_event_borrow_payload_field(event), *marks[MARK_COUNT];
    const uint64_t first = bt_field_class_structure_get_member_count(bt_field_borrow_class_const(payload)) - MARK_COUNT;
    for (size_t i = 0; i < MARK_COUNT; i++)
        marks[i] = bt_field_structure_borrow_member_field_by_index(payload, first + i);
    set_integer(marks[MARK_INFERRED], 1);
    set_real(marks[MARK_CONFIDENCE], insertion->confidence);
    set_integer(marks[MARK_EARLIEST], insertion->earliest_ns);
    set_integer(marks[MARK_LATEST], insertion->latest_ns);
    set_text(marks[MARK_UNKNOWN], "");

    struct job job = { filler, copier, insertion, marks[MARK_UNKNOWN], .is_context = true };
    fill(&job, bt_event_borrow_common_context_field(event), "", 0);
    fill(&job, bt_event_borrow_specific_context_field(event), "", 0);
    job.is_context = false;
    fill(&job, payload, "", MARK_COUNT);
    if (!bt_field_string_get_length(job.unknown))
        set_text(job.unknown, "-"); /* See gw_bt_text. */
}
