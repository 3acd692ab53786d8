#include "fsm/tracker/user.h"

#include "fsm/engine.h"
#include "fsm/guard.h"
#include "fsm/key.h"
#include "fsm/naming.h"
#include "fsm/path.h"
#include "fsm/recorded.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INSTANCES_BYTES_MAX (256u << 20)

/* What one event class can do to the machine. */
struct user_class {
    const char *name;
    uint64_t transitions;
    const struct gw_fitted_guard *guards; /* Those of each transition in turn. */
    struct gw_fitted_key key;
    struct gw_fitted_naming naming;
};

/* An instance. While an event's thread is not known yet, one with GW_NO_TID in its key holds the key's other parts. */
struct member {
    struct gw_instance x;
    uint64_t hash;
    uint64_t last_record;   /* It must outlive the records that name it. */
    uint64_t newest_states; /* Those that its newest record in the window can lead to. 0 before the first. */
    int64_t newest_ns;
    bool is_live, has_begun;
    uint8_t silent_periods;
    uint32_t event_cpu; /* Of the event at which its timeline was last given out. */
    const char *name;
    struct gw_datum *keys; /* See gw_key_copy. */
};

/* What the model last saw of one CPU. */
struct stream {
    uint64_t last_hash; /* The instance of its last event. */
    uint64_t lost;      /* Events since then. UINT64_MAX if that is not known. */
};

struct gw_user {
    struct gw_context *context;
    const struct gw_kernel *kernel;
    const struct gw_machine *machine;
    uint32_t index;
    struct gw_engine engine;
    struct gw_holes holes;
    GW_VECTOR(struct user_class) classes;
    GW_VECTOR(struct member) members;
    GW_VECTOR(uint32_t) free_members;
    struct gw_map member_of_hash;
    size_t members_max, sweep_at;
    uint64_t declared;                        /* The transitions whose event the trace has. */
    uint64_t text_guards[GW_TRANSITIONS_MAX]; /* Of each transition, those whose field is a text. */
    struct gw_recorded recorded[GW_TRANSITIONS_MAX];
    struct gw_expected_holes expected;
    size_t thread_part, cpu_part; /* Of the key, or SIZE_MAX. */
    bool is_thread_named;         /* That part is $thread, and not a field. */
    bool lacks_namespace, needs_schedule;
    uint64_t first_namespace; /* 0 until one has been seen. */
    GW_VECTOR(struct stream) streams;
    uint64_t neighbours, repeats; /* Events that came straight after another on their CPU, and for the same instance. */
    bool has_other_events;        /* The trace has some that the model does not follow, and those can be lost too. */
    struct gw_namer namer;
    struct gw_causes causes;
    struct gw_arena arena;
    struct gw_error fault;
    char unchecked[512];
};

static void describe(void *ctx, const struct gw_instance *x, struct gw_subject *subject)
{
    const struct gw_user *user = ctx;
    subject->key = user->members.at[x->id].keys[user->machine->key_count];
    const struct gw_datum *parts = user->members.at[x->id].keys;
    if (user->thread_part != SIZE_MAX && parts[user->thread_part].kind <= GW_FIELD_SIGNED)
        subject->tid = parts[user->thread_part].value.i;
    if (user->kernel && user->is_thread_named)
        subject->comm = gw_kernel_comm(user->kernel, subject->tid);
    if (user->cpu_part != SIZE_MAX)
        subject->cpu = (uint32_t)parts[user->cpu_part].value.i;
}

static void annotate(void *ctx, const struct gw_instance *x, struct gw_interval *interval)
{
    struct gw_user *user = ctx;
    const struct member *member = &user->members.at[x->id];
    interval->name = member->name;
    user->causes.event_cpu = member->event_cpu;
    interval->causes = interval->edges & GW_STAY_BEGINS && member->event_cpu != GW_NONE ? &user->causes : NULL;
}

/* A filter can test any field, so every way out of the state must have been seen. */
static int64_t shown_until(void *ctx, const struct gw_instance *x, int64_t end_ns)
{
    const struct gw_user *user = ctx;
    if (user->context->trust.knows_settings)
        return end_ns;
    int64_t first_ns = GW_TIME_MAX, last_ns = GW_TIME_MIN;
    for (uint64_t left = user->engine.states[x->state].leaving; left; left &= left - 1) {
        const int transition = __builtin_ctzll(left);
        if (user->machine->transitions[transition].to != x->state) {
            first_ns = GW_MIN(first_ns, user->recorded[transition].last_ns);
            last_ns = GW_MAX(last_ns, gw_recorded_until(&user->recorded[transition], end_ns));
        }
    }
    return first_ns == GW_TIME_MAX ? end_ns : first_ns == GW_TIME_MIN ? GW_TIME_MIN : last_ns;
}

static struct gw_datum guarded_field(const struct gw_guard *guard, bool is_text)
{
    const struct gw_literal *literal = guard->values;
    struct gw_datum field = gw_datum_none(guard->field.name);
    if (guard->test != GW_TEST_IN || guard->value_count > 1)
        field.candidates = guard;
    else if (is_text || literal->kind == GW_FIELD_TEXT)
        field = gw_datum_text(field.name, literal->text, strlen(literal->text));
    else
        field = (struct gw_datum){ field.name, literal->kind, literal->number, NULL };
    return field;
}

static void report(void *ctx, const struct gw_instance *x, unsigned index, uint32_t detail,
                   const struct gw_guess *guess)
{
    (void)detail;
    const struct gw_user *user = ctx;
    const struct gw_transition *transition = &user->machine->transitions[index];
    struct gw_datum fields[GW_INFERRED_FIELDS_MAX];
    struct gw_inferred inferred = { gw_engine_subject(&user->engine, x), transition->event, 0, *guess, fields, 0 };
    inferred.tid = inferred.subject.tid;
    for (size_t i = 0; i < user->machine->key_count; i++) {
        if (transition->keys[i].name[0] == '$')
            continue;
        fields[inferred.field_count] = user->members.at[x->id].keys[i];
        fields[inferred.field_count++].name = transition->keys[i].name;
    }
    for (size_t i = 0; i < transition->guard_count && inferred.field_count < GW_COUNT(fields); i++) {
        size_t at = 0;
        while (at < inferred.field_count && strcmp(fields[at].name, transition->guards[i].field.name) != 0)
            at++;
        if (at == inferred.field_count)
            fields[inferred.field_count++] = guarded_field(&transition->guards[i], user->text_guards[index] >> i & 1);
    }
    gw_context_report(user->context, GW_KERNEL_MODELS + user->index, &inferred);
}

struct gw_user *gw_user_new(struct gw_context *context, const struct gw_kernel *kernel,
                            const struct gw_machine *machine, uint32_t index)
{
    static const struct gw_engine_hooks hooks = {
        .describe = describe, .report = report, .shown_until = shown_until, .annotate = annotate
    };
    struct gw_user *user = GW_NEW(struct gw_user);
    user->context = context;
    user->kernel = kernel;
    user->machine = machine;
    user->index = index;
    user->causes = GW_NO_CAUSES;
    user->expected.end_ns = GW_TIME_MIN;
    for (size_t i = 0; i < GW_TRANSITIONS_MAX; i++)
        user->recorded[i] = GW_NEVER_RECORDED;
    gw_engine_init(&user->engine, &(struct gw_engine_opts){ .machine = machine,
                                                            .hooks = &hooks,
                                                            .ctx = user,
                                                            .trust = &context->trust,
                                                            .model = GW_KERNEL_MODELS + index,
                                                            .counts_per_instance = true });
    gw_holes_init(&user->holes, 4096);
    user->members_max =
        INSTANCES_BYTES_MAX / (sizeof(struct member) + (machine->key_count + 1) * sizeof(struct gw_datum) +
                               user->engine.edge_count * sizeof *user->engine.own_taken);
    const struct gw_field_name *names = machine->transitions[0].keys;
    user->thread_part = gw_key_find_thread(names, machine->key_count);
    user->cpu_part = gw_key_find_cpu(names, machine->key_count);
    user->is_thread_named = user->thread_part != SIZE_MAX && strcmp(names[user->thread_part].name, GW_KEY_THREAD) == 0;
    return user;
}

void gw_user_free(struct gw_user *user)
{
    for (size_t i = 0; i < user->members.len; i++)
        free(user->members.at[i].keys);
    free(user->members.at);
    free(user->free_members.at);
    free(user->classes.at);
    free(user->streams.at);
    gw_map_fini(&user->member_of_hash);
    gw_namer_fini(&user->namer);
    gw_arena_fini(&user->arena);
    gw_holes_fini(&user->holes);
    gw_engine_fini(&user->engine);
    free(user);
}

static int fit_transition(struct gw_user *user, const struct gw_transition *transition,
                          const struct gw_event_class *cls, struct gw_binding *binding, struct user_class *fitted,
                          struct gw_fitted_guard *guards)
{
    struct gw_error err = { 0 };
    gw_key_fit(&fitted->key, transition->keys, user->machine->key_count, user->context->opts.info, cls, binding, &err);
    user->lacks_namespace |= fitted->key.lacks_namespace;
    user->needs_schedule |= fitted->key.needs_schedule;
    for (size_t i = 0; i < transition->guard_count && !err.text[0]; i++)
        if (gw_guard_fit(&transition->guards[i], cls, binding, &user->arena, &guards[i], &err) == 0 &&
            guards[i].kind == GW_FIELD_TEXT)
            user->text_guards[transition - user->machine->transitions] |= GW_BIT(i);
    if (err.text[0] && !user->fault.text[0])
        gw_error_add(&user->fault, "%s:%u: %s", user->machine->file, transition->line, err.text);
    return err.text[0] ? -1 : 0;
}

uint32_t gw_user_bind(struct gw_user *user, const struct gw_event_class *cls, struct gw_binding *binding)
{
    const struct gw_machine *machine = user->machine;
    struct user_class fitted = { 0 };
    size_t guard_count = 0;
    for (size_t i = 0; i < machine->transition_count; i++) {
        if (strcmp(machine->transitions[i].event, cls->name) == 0) {
            fitted.name = machine->transitions[i].event;
            fitted.transitions |= GW_BIT(i);
            guard_count += machine->transitions[i].guard_count;
        }
    }
    user->has_other_events |= !fitted.transitions;
    if (machine->naming && user->context->opts.listener.on_interval &&
        (fitted.transitions || strcmp(machine->naming->event, cls->name) == 0))
        gw_naming_fit(&fitted.naming, machine->naming, user->context->opts.info, cls, binding);
    if (!fitted.transitions) {
        if (fitted.naming.gives_name)
            *GW_PUSH(user->classes) = fitted;
        return fitted.naming.gives_name ? (uint32_t)user->classes.len - 1 : GW_NONE;
    }
    struct gw_fitted_guard *guards = gw_arena_alloc(&user->arena, guard_count, sizeof *guards);
    fitted.guards = guards;
    for (uint64_t left = fitted.transitions; left; left &= left - 1) {
        const struct gw_transition *transition = &machine->transitions[__builtin_ctzll(left)];
        if (fit_transition(user, transition, cls, binding, &fitted, guards) < 0)
            return GW_NONE;
        guards += transition->guard_count;
    }
    user->declared |= fitted.transitions;
    gw_engine_hide(&user->engine, ~user->declared & UINT64_MAX >> (64 - GW_MAX(machine->transition_count, 1)));
    binding->models |= 1U << (GW_KERNEL_MODELS + user->index);
    *GW_PUSH(user->classes) = fitted;
    return (uint32_t)user->classes.len - 1;
}

/* GW_NONE if there is no room for it. */
static uint32_t find_member(struct gw_user *user, const struct gw_key *key)
{
    const uint64_t hash = gw_key_hash(key);
    uint32_t id = gw_map_get(&user->member_of_hash, hash);
    if (GW_LIKELY(id != GW_NONE))
        return id;
    if (user->member_of_hash.len >= user->members_max) {
        user->context->counters.of[GW_COUNTER_INSTANCES_DROPPED]++;
        return GW_NONE;
    }
    id = user->free_members.len ? user->free_members.at[--user->free_members.len] : (uint32_t)user->members.len++;
    GW_RESERVE(user->members, user->members.len);
    user->members.at[id] = (struct member){ .hash = hash, .is_live = true, .keys = gw_key_copy(key) };
    gw_map_put(&user->member_of_hash, hash, id);
    return id;
}

/* Notes that the event's transitions are being recorded, and looks for a contradiction ahead of its time. */
static void look_ahead(struct gw_user *user, struct member *member, uint64_t transitions, int64_t time_ns)
{
    uint64_t from = 0, to = 0;
    for (uint64_t left = transitions; left; left &= left - 1) {
        const int index = __builtin_ctzll(left);
        gw_recorded_note(&user->recorded[index], time_ns);
        from |= user->machine->transitions[index].from;
        to |= GW_BIT(user->machine->transitions[index].to);
    }
    if (user->context->opts.is_finished || user->needs_schedule)
        return;
    if (GW_UNLIKELY(member->newest_states && !(member->newest_states & from)) &&
        !gw_expected_holes_follow(&user->expected, member->newest_ns))
        gw_trust_suspect(&user->context->trust, GW_KERNEL_MODELS + user->index, member->newest_ns, time_ns);
    to = gw_engine_drift(&user->engine, to);
    member->newest_states = to & user->machine->final ? 0 : to;
    member->newest_ns = time_ns;
}

void gw_user_expect_edge(struct gw_user *user, const struct gw_hole *hole, bool is_end)
{
    if (hole->models >> (GW_KERNEL_MODELS + user->index) & 1)
        gw_expected_holes_add(&user->expected, hole, is_end);
}

void gw_user_read(struct gw_user *user, uint32_t index, const struct gw_event *event)
{
    const struct user_class *cls = &user->classes.at[index];
    const struct gw_fitted_guard *guard = cls->guards;
    uint64_t transitions = cls->transitions;
    if (GW_UNLIKELY(cls->naming.gives_name))
        gw_namer_learn(&user->namer, &cls->naming, event);
    for (uint64_t left = transitions; left; left &= left - 1)
        for (size_t i = user->machine->transitions[__builtin_ctzll(left)].guard_count; i--; guard++)
            if (!gw_guard_holds(guard, event->slots))
                transitions &= ~(left & -left);
    user->has_other_events |= !transitions;
    if (!transitions)
        return;
    struct gw_key key;
    gw_key_read(&key, &cls->key, event);
    /* Most hosts have one namespace, so the keys of the first are left plain. */
    user->first_namespace = user->first_namespace ? user->first_namespace : key.namespace;
    key.namespace = key.namespace == user->first_namespace ? 0 : key.namespace;
    /* Every CPU's idle task has the id 0, and none is a thread. */
    const bool is_idle = user->is_thread_named && key.parts[user->thread_part].value.i == 0;
    const uint32_t id = is_idle ? GW_NONE : find_member(user, &key);
    if (GW_UNLIKELY(id == GW_NONE))
        return;
    struct gw_window *window = &user->context->window;
    look_ahead(user, &user->members.at[id], transitions, event->time_ns);
    user->members.at[id].last_record = window->tail;
    if (cls->naming.is_fitted && !user->members.at[id].name)
        user->members.at[id].name = gw_namer_find(&user->namer, &cls->naming, event);
    *gw_window_push(window) = (struct gw_record){ .time_ns = event->time_ns,
                                                  .subject = id,
                                                  .cpu = (uint16_t)event->cpu,
                                                  .kind = GW_REC_USER,
                                                  .cls = index,
                                                  .model = user->index,
                                                  .transitions = transitions };
}

/* Unless a record in the window still names it. */
static void free_member(struct gw_user *user, uint32_t id)
{
    struct member *member = &user->members.at[id];
    if (member->last_record >= user->context->window.head)
        return;
    gw_map_remove(&user->member_of_hash, member->hash);
    free(member->keys);
    *member = (struct member){ 0 };
    *GW_PUSH(user->free_members) = id;
}

static void end_member(struct gw_user *user, uint32_t id)
{
    gw_engine_forget(&user->engine, &user->members.at[id].x, user->context->now_ns);
    user->members.at[id].has_begun = false;
    free_member(user, id);
}

/* The instance of a record whose thread is the one on its CPU. GW_NONE if there is none. An event whose thread is not
 * certain could be any instance's, so it is a hole for all of them. */
static uint32_t find_scheduled(struct gw_user *user, const struct gw_record *record)
{
    const struct gw_fitted_key *fitted = &user->classes.at[record->cls].key;
    struct gw_hole hole = { .begin_ns = record->time_ns, .end_ns = record->time_ns, .cpu = record->cpu };
    const int64_t tid = gw_kernel_running_tid(user->kernel, record->cpu, &hole.gap);
    if (tid == GW_NO_TID) {
        gw_holes_begin(&user->holes, &hole);
        gw_holes_end(&user->holes, hole.end_ns);
    }
    struct gw_key key = { .count = fitted->count };
    for (size_t i = 0; i < key.count; i++)
        key.parts[i] = fitted->parts[i].origin == GW_KEY_FROM_SCHEDULE ? gw_datum_int("key", tid)
                                                                       : user->members.at[record->subject].keys[i];
    const uint32_t id = tid > 0 ? find_member(user, &key) : GW_NONE;
    if (id != GW_NONE && !user->members.at[id].name)
        user->members.at[id].name = user->members.at[record->subject].name;
    free_member(user, record->subject);
    return id;
}

static struct stream *stream_of(struct gw_user *user, uint32_t cpu)
{
    const size_t index = cpu == GW_NONE ? 0 : (size_t)cpu + 1;
    while (GW_UNLIKELY(user->streams.len <= index))
        *GW_PUSH(user->streams) = (struct stream){ .lost = UINT64_MAX };
    return &user->streams.at[index];
}

/* Events come in runs of one instance. A short gap inside such a run most likely holds that instance's events alone. */
static void follow_stream(struct gw_user *user, struct member *member, const struct gw_input *input)
{
    struct stream *stream = stream_of(user, input->cpu);
    const bool repeats = stream->last_hash == member->hash;
    if (GW_LIKELY(!stream->lost)) {
        user->neighbours++;
        user->repeats += repeats;
    } else if (repeats && stream->lost <= GW_FILL_EVENTS_MAX && !user->has_other_events &&
               member->x.state != GW_NO_STATE) {
        const double stays = ((double)user->repeats + 1) / ((double)user->neighbours + 2);
        const double unbroken = pow(stays, (double)stream->lost + 1);
        const double comes_back = (1 - unbroken) * (1 - stays) / (double)GW_MAX(user->member_of_hash.len, 2);
        gw_instance_catch_up(&member->x, input->time_ns, input->cpu);
        if (member->x.loss.gap)
            gw_engine_fill(&user->engine, &member->x, input, (size_t)stream->lost,
                           (float)GW_MIN(unbroken / (unbroken + comes_back), 0.99));
    }
    *stream = (struct stream){ member->hash };
}

void gw_user_take(struct gw_user *user, const struct gw_record *record)
{
    const uint32_t id =
        user->classes.at[record->cls].key.needs_schedule ? find_scheduled(user, record) : record->subject;
    if (id == GW_NONE)
        return;
    struct member *member = &user->members.at[id];
    if (GW_UNLIKELY(!member->has_begun))
        gw_engine_start(&user->engine, &member->x, id, &user->holes, record->time_ns);
    member->has_begun = true;
    member->silent_periods = 0;
    const struct gw_input input = { .time_ns = record->time_ns,
                                    .transitions = record->transitions,
                                    .cpu = record->cpu == GW_RECORD_NO_CPU ? GW_NONE : record->cpu,
                                    .event = user->classes.at[record->cls].name };
    if (user->context->opts.strategy == GW_STRATEGY_BEST)
        follow_stream(user, member, &input);
    gw_engine_step(&user->engine, &member->x, &input);
    if (member->x.since_ns == record->time_ns)
        member->event_cpu = input.cpu;
    if (member->x.is_sure && user->machine->final >> member->x.state & 1)
        end_member(user, id);
}

void gw_user_take_edge(struct gw_user *user, const struct gw_edge *edge)
{
    if (!(edge->hole.models >> (GW_KERNEL_MODELS + user->index) & 1))
        return;
    if (!edge->is_end) {
        gw_holes_begin(&user->holes, &edge->hole);
        return;
    }
    gw_holes_end(&user->holes, edge->time_ns);
    struct stream *stream = stream_of(user, edge->hole.cpu);
    const bool is_exact = edge->hole.events_lost && !edge->hole.shares_count;
    stream->lost = gw_add_saturated(stream->lost, is_exact ? edge->hole.events_lost : UINT64_MAX);
}

void gw_user_start_sweep(struct gw_user *user)
{
    user->sweep_at = 0;
}

bool gw_user_sweep(struct gw_user *user, size_t budget)
{
    for (; budget && user->sweep_at < user->members.len; budget--, user->sweep_at++) {
        struct member *member = &user->members.at[user->sweep_at];
        if (!member->has_begun)
            continue;
        gw_engine_flush_period(&user->engine, &member->x, user->context->now_ns);
        const bool is_crowded = user->member_of_hash.len > user->members_max / 2;
        if ((is_crowded || !gw_instance_is_settled(&member->x)) &&
            ++member->silent_periods > (is_crowded ? 1 : GW_SILENT_PERIODS_MAX))
            end_member(user, (uint32_t)user->sweep_at);
    }
    return user->sweep_at >= user->members.len;
}

void gw_user_finish(struct gw_user *user)
{
    for (size_t i = 0; i < user->members.len; i++)
        if (user->members.at[i].has_begun)
            gw_engine_flush(&user->engine, &user->members.at[i].x, user->context->now_ns);
}

void gw_user_status(struct gw_user *user, struct gw_model_status *status)
{
    const struct gw_machine *machine = user->machine;
    size_t len = 0;
    for (size_t i = 0; i < machine->transition_count && len < sizeof user->unchecked; i++) {
        size_t first = 0;
        while (strcmp(machine->transitions[first].event, machine->transitions[i].event) != 0)
            first++;
        if (first == i && !(user->declared >> i & 1))
            len += (size_t)snprintf(user->unchecked + len, sizeof user->unchecked - len, "%s %s",
                                    len ? "," : "not enabled:", machine->transitions[i].event);
    }
    if (user->needs_schedule && !gw_kernel_has_schedule(user->kernel) && len < sizeof user->unchecked)
        len += (size_t)snprintf(user->unchecked + len, sizeof user->unchecked - len,
                                "%s sched_switch or the context tid, for " GW_KEY_THREAD, len ? "," : "not enabled:");
    *status = (struct gw_model_status){ .is_used = user->declared != 0,
                                        .lacks_namespace = user->lacks_namespace,
                                        .unchecked = len ? user->unchecked : NULL,
                                        .fault = user->fault.text[0] ? user->fault.text : NULL };
    gw_engine_status(&user->engine, status);
}
