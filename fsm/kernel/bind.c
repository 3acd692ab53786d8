/* Recognises the kernel's events by name, and reduces each to a record. */
#include "fsm/kernel/causes.h"
#include "fsm/kernel/evidence.h"
#include "fsm/kernel/threads.h"

#include <stdio.h>
#include <string.h>

#define IRQ_NAME_BYTES_MAX 128
#define PREFETCH_EVENTS 256
#define FIELD_NAME_BYTES 32
#define X86_64_RT_SIGRETURN 15
#define MAX_RT_PRIO 100 /* LTTng takes it off a priority, and perf does not. */

enum slot {
    SLOT_TID,
    SLOT_COMM,
    SLOT_DETAIL,
    SLOT_TID_2,
    SLOT_COMM_2,
    SLOT_ACTOR,
    SLOT_EXTRA,
    SLOT_EXTRA_2,
    SLOT_COUNT
};

/* What else is read of each kind of event. Only the state dump's is needed where no interval is given out. */
static const char *const extra_fields[GW_REC_OTHER + 1][SLOT_COUNT - SLOT_EXTRA] = {
    [GW_REC_SWITCH] = { "next_prio", "prev_prio" },
    [GW_REC_WAKING] = { "prio" },
    [GW_REC_WAKEUP] = { "prio" },
    [GW_REC_WAKEUP_NEW] = { "prio" },
    [GW_REC_SYSCALL_EXIT] = { "ret" },
    [GW_REC_IRQ_ENTRY] = { "name" },
    [GW_REC_DUMP] = { "ppid" },
};

#define NEEDS(slot) (1U << SLOT_##slot)
#define SCHEDULER (1U << GW_MODEL_THREAD)

static const struct known_event {
    const char *name;
    uint8_t kind;
    uint32_t models;
    const char *fields[SLOT_ACTOR];
    uint8_t needed; /* A bit for each slot without which the event is no use. */
} known_events[] = {
    { "sched_switch",
      GW_REC_SWITCH,
      SCHEDULER | 1U << GW_MODEL_CPU,
      { "next_tid", "next_comm", "prev_state", "prev_tid", "prev_comm" },
      NEEDS(TID) | NEEDS(DETAIL) | NEEDS(TID_2) },
    { "sched_waking", GW_REC_WAKING, SCHEDULER, { "tid", "comm", "target_cpu" }, NEEDS(TID) },
    { "sched_wakeup", GW_REC_WAKEUP, SCHEDULER, { "tid", "comm", "target_cpu" }, NEEDS(TID) },
    { "sched_wakeup_new", GW_REC_WAKEUP_NEW, SCHEDULER, { "tid", "comm", "target_cpu" }, NEEDS(TID) },
    { "sched_migrate_task", GW_REC_MIGRATE, 0, { "tid", "comm", "dest_cpu" }, NEEDS(TID) | NEEDS(DETAIL) },
    { "sched_process_fork", GW_REC_FORK, 0, { "child_tid", "child_comm", "child_pid", "parent_tid" }, NEEDS(TID) },
    { "sched_process_exec", GW_REC_EXEC, 0, { "tid", NULL, NULL, "old_tid" }, NEEDS(TID) },
    { "sched_process_exit", GW_REC_EXIT, 0, { "tid", "comm" }, NEEDS(TID) },
    { "sched_process_free", GW_REC_FREE, 0, { "tid" }, NEEDS(TID) },
    { "lttng_statedump_process_state", GW_REC_DUMP, 0, { "tid", "name", "status", "pid" }, NEEDS(TID) | NEEDS(DETAIL) },
    { "irq_handler_entry", GW_REC_IRQ_ENTRY, 1U << GW_MODEL_IRQ, { NULL, NULL, "irq" }, NEEDS(DETAIL) },
    { "irq_handler_exit", GW_REC_IRQ_EXIT, 1U << GW_MODEL_IRQ, { NULL, NULL, "irq" }, NEEDS(DETAIL) },
    { "irq_softirq_entry", GW_REC_SOFTIRQ_ENTRY, 1U << GW_MODEL_SOFTIRQ, { NULL, NULL, "vec" }, NEEDS(DETAIL) },
    { "irq_softirq_exit", GW_REC_SOFTIRQ_EXIT, 1U << GW_MODEL_SOFTIRQ, { NULL, NULL, "vec" }, NEEDS(DETAIL) },
    { "softirq_entry", GW_REC_SOFTIRQ_ENTRY, 1U << GW_MODEL_SOFTIRQ, { NULL, NULL, "vec" }, NEEDS(DETAIL) },
    { "softirq_exit", GW_REC_SOFTIRQ_EXIT, 1U << GW_MODEL_SOFTIRQ, { NULL, NULL, "vec" }, NEEDS(DETAIL) },
};

static const struct known_event syscall_entry = { "", GW_REC_SYSCALL_ENTRY, 1U << GW_MODEL_SYSCALL, { NULL }, 0 };
static const struct known_event unknown_entry = {
    "", GW_REC_SYSCALL_ENTRY, 1U << GW_MODEL_SYSCALL, { NULL, NULL, "id" }, 0
};
static const struct known_event syscall_exit = { "", GW_REC_SYSCALL_EXIT, 1U << GW_MODEL_SYSCALL, { NULL }, 0 };
static const struct known_event other_event = { "", GW_REC_OTHER, 0, { NULL }, 0 };

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static uint32_t syscall_named(struct gw_kernel *k, const char *name, bool is_compat)
{
    const uint64_t hash = gw_hash(gw_hash_bytes(name, strlen(name)), is_compat);
    if (gw_map_get(&k->syscall_of_name, hash) == GW_NONE) {
        gw_map_put(&k->syscall_of_name, hash, (uint32_t)k->syscalls.len);
        *GW_PUSH(k->syscalls) = (struct gw_syscall){ .name = name,
                                                     .classes = { GW_NONE, GW_NONE },
                                                     .is_exec = after(name, "execve"),
                                                     .is_unknown = strcmp(name, "unknown") == 0,
                                                     .never_returns = strstr(name, "sigreturn") };
    }
    return gw_map_get(&k->syscall_of_name, hash);
}

static const struct known_event *recognise_syscall(struct gw_kernel *k, const char *event, uint32_t *syscall)
{
    if (strcmp(event, "exit_syscall") == 0) {
        k->any_syscall_exit = event;
        return &syscall_exit;
    }
    const char *plain = after(event, "compat_") ? after(event, "compat_") : event;
    const char *entry = after(plain, k->is_perf ? "syscalls:sys_enter_" : "syscall_entry_");
    const char *exit = after(plain, k->is_perf ? "syscalls:sys_exit_" : "syscall_exit_");
    entry = entry ? entry : after(plain, "sys_");
    if (!entry && !exit)
        return &other_event;
    *syscall = syscall_named(k, entry ? entry : exit, plain != event);
    struct gw_syscall *known = &k->syscalls.at[*syscall];
    *(entry ? &known->entry : &known->exit) = event;
    known->classes[!entry] = (uint32_t)k->classes.len;
    return !entry ? &syscall_exit : known->is_unknown ? &unknown_entry : &syscall_entry;
}

/* perf keeps the kernel's own names, in which a thread's id is a pid, and gives no process's id. */
static uint32_t find_perf_field(const struct gw_event_class *cls, const char *name)
{
    char kernels[FIELD_NAME_BYTES];
    snprintf(kernels, sizeof kernels, "%s", name);
    char *id = strstr(kernels, "tid");
    if (id)
        *id = 'p';
    return strstr(name, "pid") ? GW_NONE : gw_event_class_find(cls, kernels, false);
}

static const char *field_of_slot(const struct gw_kernel *k, const struct known_event *known, enum slot slot)
{
    if (slot < SLOT_ACTOR)
        return known->fields[slot];
    if (slot == SLOT_ACTOR)
        return known->kind == GW_REC_SWITCH ? NULL : "tid";
    return k->causes || known->kind == GW_REC_DUMP ? extra_fields[known->kind][slot - SLOT_EXTRA] : NULL;
}

static uint8_t bind_fields(const struct gw_kernel *k, const struct known_event *known, const struct gw_event_class *cls,
                           struct gw_binding *binding)
{
    uint8_t bound = 0;
    binding->slot_count = SLOT_COUNT;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        const char *name = field_of_slot(k, known, slot);
        const uint32_t field = !name                             ? GW_NONE
                               : k->is_perf && slot < SLOT_ACTOR ? find_perf_field(cls, name)
                                                                 : gw_event_class_find(cls, name, slot == SLOT_ACTOR);
        const bool is_text =
            slot == SLOT_COMM || slot == SLOT_COMM_2 || (slot == SLOT_EXTRA && known->kind == GW_REC_IRQ_ENTRY);
        const bool fits = field != GW_NONE && (is_text ? cls->fields[field].kind == GW_FIELD_TEXT
                                                       : cls->fields[field].kind <= GW_FIELD_SIGNED);
        binding->field_of_slot[slot] = fits ? field : GW_NONE;
        bound |= (uint8_t)(fits << slot);
    }
    return bound;
}

static void choose_models(struct gw_kernel *k)
{
    const char *const *enabled = k->enabled;
    /* An event that was enabled and then disabled stays in the metadata. */
    const bool has_switches = k->recorded[GW_REC_SWITCH].last_ns != GW_TIME_MIN;
    k->is_used[GW_MODEL_THREAD] = k->is_used[GW_MODEL_CPU] = has_switches;
    k->is_used[GW_MODEL_SYSCALL] =
        enabled[GW_REC_SYSCALL_ENTRY] && enabled[GW_REC_SYSCALL_EXIT] && (has_switches || k->has_actor);
    k->is_used[GW_MODEL_IRQ] = enabled[GW_REC_IRQ_ENTRY] && enabled[GW_REC_IRQ_EXIT];
    k->is_used[GW_MODEL_SOFTIRQ] = enabled[GW_REC_SOFTIRQ_ENTRY] && enabled[GW_REC_SOFTIRQ_EXIT];
    k->wake_kind = enabled[GW_REC_WAKEUP] ? GW_REC_WAKEUP : GW_REC_WAKING;
    gw_engine_hide(&k->engines[GW_MODEL_THREAD], enabled[k->wake_kind] ? 0 : GW_BIT(GW_WAKE));
}

uint32_t gw_kernel_bind(struct gw_kernel *k, const struct gw_event_class *cls, struct gw_binding *binding)
{
    if (!k->context->opts.info->has_cpu)
        return GW_NONE;
    struct gw_kernel_class bound = { .name = cls->name, .channel = cls->channel, .syscall = GW_ANY_DETAIL };
    const struct known_event *known = NULL;
    const char *name = k->is_perf && strchr(cls->name, ':') ? strchr(cls->name, ':') + 1 : cls->name;
    for (size_t i = 0; i < GW_COUNT(known_events); i++)
        known = strcmp(known_events[i].name, name) == 0 ? &known_events[i] : known;
    known = known ? known : recognise_syscall(k, cls->name, &bound.syscall);
    bound.slots = bind_fields(k, known, cls, binding);
    known = (bound.slots & known->needed) == known->needed ? known : &other_event;
    bound.kind = known->kind;
    bound.has_actor = bound.slots >> SLOT_ACTOR & 1;
    bound.has_result = known->kind == GW_REC_SYSCALL_EXIT && bound.slots >> SLOT_EXTRA & 1;
    bound.is_plain_call = (known == &syscall_entry || known == &syscall_exit) && !bound.has_actor;
    bound.clue = (uint8_t)gw_clue_of(name);
    if (known == &other_event && !bound.has_actor && !bound.clue && k->context->opts.strategy != GW_STRATEGY_BEST)
        return GW_NONE;
    if (k->causes)
        gw_causes_bind(k, &bound, name);

    binding->models = known->models;
    binding->is_scheduler = known->models & SCHEDULER;
    binding->text_bytes_max = known->kind == GW_REC_IRQ_ENTRY ? IRQ_NAME_BYTES_MAX : 0;
    k->has_actor |= bound.has_actor && known->kind == GW_REC_SYSCALL_ENTRY;
    if (known->kind == GW_REC_SWITCH)
        k->sched_channel = cls->channel;
    if (known->kind != GW_REC_OTHER) {
        k->enabled[known->kind] = cls->name;
        k->class_of_kind[known->kind] = (uint32_t)k->classes.len;
        choose_models(k);
    }
    bound.call = (struct gw_record){ .subject = GW_NONE,
                                     .kind = known->kind,
                                     .cls = (uint32_t)k->classes.len,
                                     .is_paired = known->kind == GW_REC_SYSCALL_EXIT,
                                     .other = GW_NONE,
                                     .detail = bound.syscall };
    *GW_PUSH(k->classes) = bound;
    const struct gw_syscall *call = bound.syscall != GW_ANY_DETAIL ? &k->syscalls.at[bound.syscall] : NULL;
    if (call && call->entry && call->exit && !call->never_returns)
        k->classes.at[call->classes[0]].call.is_paired = true;
    return (uint32_t)k->classes.len - 1;
}

/* How a thread leaves its CPU. The meaning of prev_state depends on the kernel and on the tracer. */
static uint32_t way_out(struct gw_kernel *k, uint64_t state)
{
    switch (state) {
    case GW_PREV_RUNNING:
    case GW_PREV_MAX_BEFORE_4_2:
    case GW_PREV_MAX_BEFORE_4_8:
        return GW_PREEMPT;
    case GW_PREV_MAX_RAW:
    case GW_PREV_IDLE_RAW:
        /* Only a tracer that passes on the kernel's own state gives these, whatever its version says. */
        k->state_encoding = GW_MIN(k->state_encoding, GW_STATES_RAW);
        return state == GW_PREV_MAX_RAW ? GW_PREEMPT : GW_SLEEP;
    case GW_PREV_MAX_BEFORE_3_9:
        return k->state_encoding == GW_STATES_BEFORE_3_9 ? GW_PREEMPT : GW_SLEEP;
    case GW_PREV_MAX_REPORTED:
        return k->state_encoding == GW_STATES_REPORTED ? GW_PREEMPT : GW_SLEEP;
    case GW_PREV_DEAD_RAW:
        return k->state_encoding == GW_STATES_RAW ? GW_DIE : GW_SLEEP;
    case GW_PREV_DEAD_BEFORE_4_14:
        return k->state_encoding <= GW_STATES_BEFORE_4_14 ? GW_DIE : GW_SLEEP;
    case GW_PREV_EXIT_DEAD:
    case GW_PREV_EXIT_ZOMBIE:
        return GW_DIE;
    default:
        return GW_SLEEP;
    }
}

static void rename_thread(struct gw_kernel *k, uint32_t index, const struct gw_value *comm, int64_t time_ns)
{
    struct gw_thread *thread = gw_thread_at(k, index);
    char name[GW_COMM_BYTES] = { 0 };
    memcpy(name, comm->text, GW_MIN(gw_value_text_len(comm), sizeof name));
    if (memcmp(name, thread->newest_comm, sizeof name) == 0)
        return;
    if (!thread->newest_comm[0]) {
        gw_thread_name(k, thread, name);
    } else {
        struct gw_record *record = gw_window_push(&k->context->window);
        *record = (struct gw_record){ .time_ns = time_ns, .subject = index, .kind = GW_REC_RENAME };
        memcpy(record->comm, name, sizeof name);
    }
    memcpy(thread->newest_comm, name, sizeof name);
    thread->program = (uint32_t)gw_hash_bytes(name, sizeof name);
}

/* The thread that a slot names, with its name brought up to date from the next slot. */
GW_INLINE uint32_t named_thread(struct gw_kernel *k, const struct gw_kernel_class *cls, const struct gw_event *event,
                                enum slot slot)
{
    const uint32_t index = gw_threads_find(k, (uint32_t)event->slots[slot].u);
    const struct gw_value *comm = &event->slots[slot + 1];
    if (gw_is_thread(index) && cls->slots >> (slot + 1) & 1 &&
        GW_UNLIKELY(comm->len != GW_COMM_BYTES ||
                    memcmp(comm->text, gw_thread_at(k, index)->newest_comm, GW_COMM_BYTES)))
        rename_thread(k, index, comm, event->time_ns);
    return index;
}

static void set_pid(struct gw_kernel *k, uint32_t index, const struct gw_kernel_class *cls,
                    const struct gw_event *event, enum slot slot)
{
    if (gw_is_thread(index) && cls->slots >> slot & 1)
        gw_thread_at(k, index)->pid = (uint32_t)event->slots[slot].u;
}

/* The parts of a record that depend on its kind. */
struct operands {
    uint32_t subject, other, detail;
};

static struct operands read_life_event(struct gw_kernel *k, const struct gw_kernel_class *cls,
                                       const struct gw_event *event, struct operands of)
{
    const bool has_second = cls->slots >> SLOT_TID_2 & 1;
    if (cls->kind == GW_REC_FREE && gw_map_get(&k->thread_of_tid, (uint32_t)event->slots[SLOT_TID].u) == GW_NONE)
        return of;
    of.other = named_thread(k, cls, event, SLOT_TID);
    if (cls->kind == GW_REC_FORK) {
        set_pid(k, of.other, cls, event, SLOT_DETAIL);
        if (gw_is_thread(of.other))
            gw_threads_note_birth(k, of.other);
        of.subject = has_second ? named_thread(k, cls, event, SLOT_TID_2) : of.subject;
    } else if (cls->kind == GW_REC_DUMP) {
        set_pid(k, of.other, cls, event, SLOT_TID_2);
        if (gw_is_thread(of.other) && cls->slots >> SLOT_EXTRA & 1 && !gw_thread_at(k, of.other)->parent)
            gw_thread_at(k, of.other)->parent = (uint32_t)event->slots[SLOT_EXTRA].u;
    } else if (cls->kind == GW_REC_EXEC && has_second && event->slots[SLOT_TID_2].u != event->slots[SLOT_TID].u) {
        k->cpus.at[event->cpu]->newest = GW_NONE;
        return (struct operands){ GW_NONE, of.other, (uint32_t)event->slots[SLOT_TID_2].u };
    } else if (cls->kind != GW_REC_FREE) {
        return (struct operands){ of.other, GW_NONE, of.detail };
    }
    return of;
}

static int32_t priority_of(const struct gw_kernel *k, const struct gw_kernel_class *cls, const struct gw_event *event,
                           enum slot slot)
{
    if (!(cls->slots >> slot & 1))
        return GW_NO_PRIORITY;
    return (int16_t)event->slots[slot].i - (k->is_perf ? MAX_RT_PRIO : 0);
}

GW_INLINE int64_t value_of(struct gw_kernel *k, const struct gw_kernel_class *cls, const struct gw_event *event)
{
    if (!k->causes)
        return 0;
    if (cls->kind == GW_REC_IRQ_ENTRY)
        return cls->slots >> SLOT_EXTRA & 1 ? gw_causes_name_value(k, &event->slots[SLOT_EXTRA]) : GW_NONE;
    return gw_causes_priority_value(priority_of(k, cls, event, SLOT_EXTRA), priority_of(k, cls, event, SLOT_EXTRA_2));
}

/* Member by member: a record that is built aside is copied with loads that stall on the stores just made. */
GW_INLINE void push(struct gw_kernel *k, uint32_t index, const struct gw_event *event, uint8_t kind, struct operands of,
                    bool is_odd, int64_t value)
{
    const int64_t time_ns = event->time_ns;
    const uint16_t cpu = (uint16_t)event->cpu;
    struct gw_window *window = &k->context->window;
    if (k->causes)
        window->values[window->tail & window->mask] = value;
    struct gw_record *record = gw_window_push(window);
    gw_recorded_note(&k->recorded[kind], time_ns);
    record->time_ns = time_ns;
    record->subject = of.subject;
    record->cpu = cpu;
    record->kind = kind;
    record->is_odd = is_odd;
    record->cls = index;
    record->is_paired = k->classes.at[index].call.is_paired && !is_odd;
    record->other = of.other;
    record->detail = of.detail;
}

GW_INLINE uint64_t detail_of(const struct gw_kernel_class *cls, const struct gw_event *event)
{
    /* Without a branch, which could not be predicted. */
    return event->slots[SLOT_DETAIL].u | ((uint64_t)(cls->slots >> SLOT_DETAIL & 1) - 1);
}

GW_APART void read_any(struct gw_kernel *k, const struct gw_event *event)
{
    const uint32_t index = event->handler;
    if (GW_UNLIKELY(!gw_kernel_has_cpu(k, event->cpu))) {
        if (event->cpu == GW_NONE)
            return;
        gw_kernel_add_cpu(k, event->cpu);
    }
    const struct gw_kernel_class *cls = &k->classes.at[index];
    const uint64_t detail = detail_of(cls, event);
    struct operands of = { GW_NONE, GW_NONE, (uint32_t)detail };
    if (cls->has_actor)
        of.subject = gw_threads_find(k, (uint32_t)event->slots[SLOT_ACTOR].u);
    if (gw_is_syscall(cls->kind)) {
        push(k, index, event, cls->kind, (struct operands){ of.subject, GW_NONE, cls->syscall },
             detail == X86_64_RT_SIGRETURN, event->slots[SLOT_EXTRA].i);
        return;
    }
    if (cls->kind == GW_REC_SWITCH) {
        of.subject = named_thread(k, cls, event, SLOT_TID_2);
        of.other = named_thread(k, cls, event, SLOT_TID);
        of.detail = way_out(k, detail);
        if (GW_UNLIKELY(of.subject == GW_NONE || of.other == GW_NONE))
            return;
        gw_evidence_switch(k, k->cpus.at[event->cpu], of.subject, of.other, event->time_ns);
        push(k, index, event, GW_REC_SWITCH, of, detail == GW_PREV_RUNNING, value_of(k, cls, event));
        if (GW_UNLIKELY(!k->is_used[GW_MODEL_CPU]))
            choose_models(k);
        return;
    }
    if (cls->kind <= GW_REC_WAKEUP_NEW || cls->kind == GW_REC_MIGRATE) {
        of.other = named_thread(k, cls, event, SLOT_TID);
        gw_evidence_target(k, cls->kind, of.other, of.detail);
        if (GW_UNLIKELY(cls->kind == GW_REC_WAKEUP_NEW) && gw_is_thread(of.other))
            gw_threads_note_birth(k, of.other);
    } else if (cls->kind >= GW_REC_FORK && cls->kind <= GW_REC_DUMP) {
        of = read_life_event(k, cls, event, of);
    }
    push(k, index, event, cls->kind, of, false, value_of(k, cls, event));
}

/* As read_any, for as long as the events are system calls that need no more than their class. */
GW_INLINE const struct gw_event *read_plain_calls(struct gw_kernel *k, const struct gw_event *event,
                                                  const struct gw_event *end, bool has_values)
{
    struct gw_window *window = &k->context->window;
    const uint64_t at = window->tail & window->mask;
    const struct gw_kernel_class *classes = k->classes.at;
    struct gw_record *const first = &window->ring[at], *record = first;
    int64_t *value = has_values ? &window->values[at] : NULL;
    end = event + GW_MIN((uint64_t)(end - event), window->mask + 1 - at);
    for (; event < end && event->handler < GW_KERNEL_CLASSES_MAX; event++, record++) {
        const struct gw_kernel_class *cls = &classes[event->handler];
        const int64_t time_ns = event->time_ns;
        const uint32_t cpu = event->cpu;
        if (!cls->is_plain_call || GW_UNLIKELY(!gw_kernel_has_cpu(k, cpu)))
            break;
        __builtin_prefetch(record + GW_RECORDS_AHEAD, 1);
        gw_recorded_note(&k->recorded[cls->kind], time_ns);
        *record = cls->call;
        record->time_ns = time_ns;
        record->cpu = (uint16_t)cpu;
        if (has_values)
            *value++ = event->slots[SLOT_EXTRA].i;
    }
    window->tail += (uint64_t)(record - first);
    return event;
}

size_t gw_kernel_read(struct gw_kernel *k, const struct gw_event *events, size_t count, uint64_t end)
{
    const struct gw_window *window = &k->context->window;
    const struct gw_event *event = events;
    while (event < events + count && event->handler < GW_KERNEL_CLASSES_MAX && window->tail < end) {
        const struct gw_event *stop = event + GW_MIN((uint64_t)(events + count - event), end - window->tail);
        if (k->classes.at[event->handler].is_plain_call && GW_LIKELY(gw_kernel_has_cpu(k, event->cpu)))
            event = k->causes ? read_plain_calls(k, event, stop, true) : read_plain_calls(k, event, stop, false);
        else
            read_any(k, event++);
    }
    return (size_t)(event - events);
}

/* With many threads, waiting for memory is most of what a scheduler event costs. */
void gw_kernel_prefetch(const struct gw_kernel *k, const struct gw_event *events, size_t count)
{
    uint32_t tids[PREFETCH_EVENTS];
    size_t len = 0;
    if (k->threads.len < GW_THREADS_IN_CACHE)
        return;
    for (size_t i = 0; i < GW_MIN(count, PREFETCH_EVENTS); i++) {
        const uint32_t handler = events[i].handler;
        tids[len] = (uint32_t)events[i].slots[SLOT_TID].u;
        __builtin_prefetch(events[i].slots[SLOT_COMM].text);
        len += handler < GW_KERNEL_CLASSES_MAX ? k->classes.at[handler].slots >> SLOT_TID & 1 : 0;
    }
    for (size_t i = 0; i < len; i++)
        __builtin_prefetch(&k->thread_of_tid.slots[gw_map_home(&k->thread_of_tid, tids[i])]);
    for (size_t i = 0; i < len; i++) {
        const struct gw_map_slot *slot = &k->thread_of_tid.slots[gw_map_home(&k->thread_of_tid, tids[i])];
        if (slot->value != GW_NONE)
            gw_prefetch(gw_thread_at(k, slot->value)->newest_comm,
                        sizeof(struct gw_thread) - offsetof(struct gw_thread, newest_comm));
    }
}
