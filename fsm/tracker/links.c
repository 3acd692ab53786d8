#include "fsm/links.h"

#include "fsm/kernel/machines.h"

#include <stdlib.h>
#include <string.h>

#define STEPS_REMEMBERED 65536

struct gw_noted_step {
    struct gw_standing standing;
    uint64_t id, number, previous; /* Steps are numbered from 1. The last is that of the instance's step before. */
    int64_t time_ns, noted_ns;
};

static uint64_t hash_text(const char *text)
{
    return text ? gw_hash_bytes(text, strlen(text)) : 0;
}

static bool is_model(const struct gw_subject *subject, enum gw_kernel_model model)
{
    return strcmp(subject->model, gw_kernel_machines[model].name) == 0;
}

static uint64_t instance_of(const struct gw_subject *subject)
{
    const struct gw_datum *key = &subject->key;
    const uint64_t model = hash_text(subject->model);
    return key->kind > GW_FIELD_TEXT ? gw_hash(model, (uint64_t)subject->tid)
                                     : gw_value_hash(model, key->kind, &key->value);
}

uint64_t gw_incoherence_id(const struct gw_incoherence *incoherence)
{
    const uint64_t hash = gw_hash(instance_of(&incoherence->subject), (uint64_t)incoherence->time_ns);
    return gw_hash(gw_hash(hash, hash_text(incoherence->event)), hash_text(incoherence->state)) | 1;
}

uint64_t gw_inferred_id(const struct gw_inferred *inferred)
{
    const uint64_t hash = gw_hash(instance_of(&inferred->subject), (uint64_t)inferred->guess.time_ns);
    return gw_hash(gw_hash(gw_hash(hash, hash_text(inferred->name)), (uint64_t)inferred->tid), inferred->guess.cpu) | 1;
}

/* A CPU's state is the thread that it runs. */
struct gw_standing gw_standing_of(const struct gw_subject *subject, const char *state, const struct gw_datum *detail)
{
    const uint64_t tid = detail->name && detail->kind <= GW_FIELD_SIGNED ? detail->value.u : 0;
    return (struct gw_standing){ instance_of(subject), is_model(subject, GW_MODEL_CPU) ? tid + 1 : hash_text(state) };
}

static int64_t field_of(const struct gw_inferred *inferred, const char *name)
{
    for (size_t i = 0; i < inferred->field_count; i++)
        if (strcmp(inferred->fields[i].name, name) == 0)
            return inferred->fields[i].value.i;
    return 0;
}

static struct gw_standing thread_in(int64_t tid, enum gw_thread_state state)
{
    const struct gw_machine *machine = &gw_kernel_machines[GW_MODEL_THREAD];
    const struct gw_subject subject = { machine->name, tid, NULL, gw_datum_none("key") };
    return (struct gw_standing){ instance_of(&subject), hash_text(machine->states[state]) };
}

static size_t switch_steps(const struct gw_inferred *inferred, struct gw_standing *steps)
{
    const int64_t prev = field_of(inferred, "prev_tid"), next = field_of(inferred, "next_tid");
    const struct gw_subject cpu = { gw_kernel_machines[GW_MODEL_CPU].name, GW_NO_TID, NULL,
                                    gw_datum_int("key", inferred->guess.cpu) };
    size_t count = 0;
    steps[count++] = (struct gw_standing){ instance_of(&cpu), (uint64_t)prev + 1 };
    if (prev > 0)
        steps[count++] = thread_in(prev, GW_RUNNING);
    if (next > 0)
        steps[count++] = thread_in(next, GW_RUNNABLE);
    return count;
}

static bool is_exit(const char *event, enum gw_kernel_model model)
{
    if (model != GW_MODEL_SYSCALL)
        return strstr(event, "_exit");
    return strstr(event, "syscall_exit_") || strstr(event, ":sys_exit_") || strcmp(event, "exit_syscall") == 0;
}

size_t gw_inferred_steps(const struct gw_inferred *inferred, struct gw_standing steps[GW_STEPS_MAX])
{
    const struct gw_subject *subject = &inferred->subject;
    if (is_model(subject, GW_MODEL_THREAD)) {
        if (strcmp(inferred->name, "sched_switch") == 0)
            return switch_steps(inferred, steps);
        steps[0] = thread_in(subject->tid, strstr(inferred->name, "wakeup_new") ? GW_NEW_THREAD : GW_BLOCKED);
        return strstr(inferred->name, "sched_wak") != NULL;
    }
    steps[0] = (struct gw_standing){ instance_of(subject) };
    for (enum gw_kernel_model model = GW_MODEL_SYSCALL; model <= GW_MODEL_SOFTIRQ; model++)
        if (is_model(subject, model))
            steps[0].state =
                hash_text(gw_kernel_machines[model].states[is_exit(inferred->name, model) ? GW_INSIDE : GW_OUTSIDE]);
    return 1;
}

void gw_links_add(struct gw_links *links, uint64_t id, int64_t time_ns, bool leaves_believed_state)
{
    if (leaves_believed_state)
        links->count = 0;
    if (links->count == GW_LINKS_MAX)
        memmove(links->ids, links->ids + 1, --links->count * sizeof *links->ids);
    links->from_ns = links->count ? GW_MIN(links->from_ns, time_ns) : time_ns;
    links->ids[links->count++] = id;
}

void gw_linker_note(struct gw_linker *linker, const struct gw_inferred *inferred, int64_t now_ns)
{
    struct gw_standing steps[GW_STEPS_MAX];
    const size_t count = gw_inferred_steps(inferred, steps);
    const uint64_t id = count ? gw_inferred_id(inferred) : 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t at = (uint32_t)(linker->count++ % STEPS_REMEMBERED);
        if (at == linker->ring.len)
            *GW_PUSH(linker->ring) = (struct gw_noted_step){ 0 };
        else if (gw_map_get(&linker->last_of_instance, linker->ring.at[at].standing.instance) == at)
            gw_map_remove(&linker->last_of_instance, linker->ring.at[at].standing.instance);
        const uint32_t last = gw_map_get(&linker->last_of_instance, steps[i].instance);
        const uint64_t previous = last == GW_NONE ? 0 : linker->ring.at[last].number;
        linker->ring.at[at] =
            (struct gw_noted_step){ steps[i], id, linker->count, previous, inferred->guess.time_ns, now_ns };
        gw_map_put(&linker->last_of_instance, steps[i].instance, at);
    }
}

static const struct gw_noted_step *step_before(const struct gw_linker *linker, const struct gw_noted_step *step)
{
    const struct gw_noted_step *before = &linker->ring.at[step->previous ? (step->previous - 1) % STEPS_REMEMBERED : 0];
    return before->number == step->previous ? before : NULL;
}

void gw_linker_link(const struct gw_linker *linker, struct gw_incoherence *incoherence, int64_t now_ns)
{
    const struct gw_standing believed = gw_standing_of(&incoherence->subject, incoherence->state, &incoherence->detail);
    const uint32_t last = gw_map_get(&linker->last_of_instance, believed.instance);
    const struct gw_noted_step *steps[GW_LINKS_MAX];
    size_t count = 0;
    for (const struct gw_noted_step *step = last == GW_NONE ? NULL : &linker->ring.at[last];
         step && count < GW_LINKS_MAX && (step->noted_ns > incoherence->agreed_ns || step->noted_ns == now_ns);
         step = step_before(linker, step))
        steps[count++] = step;
    incoherence->links = (struct gw_links){ .are_known = true };
    while (count--)
        gw_links_add(&incoherence->links, steps[count]->id, steps[count]->time_ns,
                     steps[count]->standing.state == believed.state);
}

void gw_linker_fini(struct gw_linker *linker)
{
    free(linker->ring.at);
    gw_map_fini(&linker->last_of_instance);
}
