#include "transport/copy/filler.h"

#include "transport/copy/declare.h"

#include <stdio.h>
#include <stdlib.h>

enum slot { SLOT_TID, SLOT_COMM, SLOT_PRIO, SLOTS_PER_THREAD };

struct gw_filler_thread {
    char comm[17];
    int64_t prio;
};

struct job {
    struct gw_filler *filler;
    const struct gw_insertion *insertion;
    struct gw_text *out;
    bool is_context;
};

void gw_filler_fini(struct gw_filler *filler)
{
    free(filler->threads.at);
    free(filler->unknown.at);
    gw_map_fini(&filler->thread_of_tid);
}

void gw_filler_bind(const struct gw_event_class *cls, struct gw_binding *binding)
{
    static const char *const names[] = { "prev_tid", "prev_comm", "prev_prio", "next_tid", "next_comm", "next_prio" };
    if (strcmp(cls->name, "sched_switch") != 0)
        return;
    for (size_t i = 0; i < GW_COUNT(names); i++) {
        const uint32_t field = binding->field_of_slot[i] = gw_event_class_find(cls, names[i], false);
        if (field == GW_NONE || (i % SLOTS_PER_THREAD == SLOT_COMM ? cls->fields[field].kind != GW_FIELD_TEXT
                                                                   : cls->fields[field].kind > GW_FIELD_SIGNED))
            return;
    }
    binding->wanted = true;
    binding->slot_count = GW_COUNT(names);
}

static void learn(struct gw_filler *filler, const struct gw_value *slots)
{
    if (gw_map_get(&filler->thread_of_tid, slots[SLOT_TID].u) == GW_NONE) {
        gw_map_put(&filler->thread_of_tid, slots[SLOT_TID].u, (uint32_t)filler->threads.len);
        *GW_PUSH(filler->threads) = (struct gw_filler_thread){ 0 };
    }
    struct gw_filler_thread *thread = &filler->threads.at[gw_map_get(&filler->thread_of_tid, slots[SLOT_TID].u)];
    *thread = (struct gw_filler_thread){ .prio = slots[SLOT_PRIO].i };
    memcpy(thread->comm, slots[SLOT_COMM].text, GW_MIN(slots[SLOT_COMM].len, sizeof thread->comm - 1));
}

void gw_filler_learn(struct gw_filler *filler, const struct gw_event *event)
{
    learn(filler, event->slots);
    learn(filler, event->slots + SLOTS_PER_THREAD);
}

/* Each of these adds nothing, and returns false, if the field is of another kind. */
static bool put_integer(const struct job *job, struct gw_node *node, int64_t value)
{
    if (node->type->kind != GW_TYPE_INTEGER)
        return false;
    gw_put_number(job->out, node->value = (uint64_t)value, gw_number_bytes(node->type));
    return true;
}

static bool put_real(const struct job *job, const struct gw_node *node, struct gw_value value)
{
    const union {
        float real;
        uint32_t word;
    } narrow = { (float)value.real };
    const uint64_t bits = node->type->bits;
    if (node->type->kind != GW_TYPE_REAL || (bits != 32 && bits != 64))
        return false;
    gw_put_number(job->out, bits == 32 ? narrow.word : value.u, (size_t)bits / 8);
    return true;
}

static bool put_text(const struct job *job, const struct gw_node *node, const char *text)
{
    if (!gw_type_is_text(node->type) || node->source)
        return false;
    const size_t len = node->type->kind == GW_TYPE_STRING ? strlen(text) + 1 : (size_t)node->type->length;
    strncpy(gw_text_room(job->out, len), text, len);
    job->out->len += len;
    return true;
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

static bool put_from_thread(const struct job *job, const char *name, struct gw_node *node)
{
    const char *underscore = strrchr(name, '_'), *what = underscore ? underscore + 1 : name;
    const int64_t tid = thread_of(job, name, (size_t)(what - name));
    if (tid < 0)
        return false;
    if (strcmp(what, "tid") == 0)
        return put_integer(job, node, tid);
    const bool is_comm = strcmp(what, "comm") == 0 || strcmp(what, "procname") == 0;
    if (is_comm && !tid) {
        char idle[32];
        snprintf(idle, sizeof idle, "swapper/%u", job->insertion->cpu);
        return put_text(job, node, idle);
    }
    const uint32_t index = gw_map_get(&job->filler->thread_of_tid, (uint64_t)tid);
    if (index == GW_NONE)
        return false;
    const struct gw_filler_thread *thread = &job->filler->threads.at[index];
    return is_comm ? put_text(job, node, thread->comm)
                   : strcmp(what, "prio") == 0 && put_integer(job, node, thread->prio);
}

static bool put_known(const struct job *job, const char *name, struct gw_node *node)
{
    if (node->is_source)
        return false;
    /* A wake-up's `tid` is the thread that is woken, and its context's is the waker. */
    const bool is_actor = job->is_context && strcmp(name, "tid") == 0;
    const struct gw_known_field *known = is_actor ? NULL : find_known(job->insertion, name);
    if (!known)
        return put_from_thread(job, name, node);
    return known->kind == GW_FIELD_TEXT   ? put_text(job, node, known->value.text)
           : known->kind == GW_FIELD_REAL ? put_real(job, node, known->value)
                                          : put_integer(job, node, known->value.i);
}

static void fill(const struct job *job, struct gw_node *structure, const char *outer)
{
    struct gw_text *unknown = &job->filler->unknown;
    GW_EACH_MEMBER (member, structure) {
        char name[256];
        snprintf(name, sizeof name, "%.120s%s%.120s", outer, outer[0] ? "." : "", gw_plain_name(member->name));
        if (member->type->kind == GW_TYPE_STRUCT) {
            fill(job, member, name);
        } else if (!put_known(job, name, member)) {
            gw_layout_blank(member, job->out);
            gw_text_printf(unknown, "%s%s%s", unknown->len ? " " : "", job->is_context ? "context." : "", name);
        }
    }
}

void gw_filler_fill(struct gw_filler *filler, const struct gw_insertion *insertion, struct gw_layout *layout,
                    struct gw_text *out)
{
    filler->unknown.len = 0;
    for (size_t i = GW_SCOPE_COMMON; i < GW_SCOPES_MAX; i++)
        if (layout->scopes[i])
            fill(&(struct job){ filler, insertion, out, i != GW_SCOPE_PAYLOAD }, layout->scopes[i], "");
    gw_put_marks(out, insertion->confidence, insertion->earliest_ns, insertion->latest_ns,
                 gw_text_string(&filler->unknown));
}
