#include "fsm/user.h"

#include "fsm/engine.h"
#include "fsm/guard.h"
#include "fsm/path.h"
#include "fsm/recorded.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INSTANCES_BYTES_MAX (256u << 20)
#define KEY_TEXT_BYTES_MAX 256 /* Shown. All of a longer text still tells instances apart. */

/* What one event class can do to the machine. */
struct user_class {
    const char *name;
    uint64_t transitions;
    const struct gw_fitted_guard *guards; /* Those of each transition in turn. */
    uint32_t key_slots[GW_KEYS_MAX];
    enum gw_field_kind key_kinds[GW_KEYS_MAX];
    uint32_t namespace_slot; /* GW_NONE unless the key has an id that is unique only within a PID namespace. */
};

struct member {
    struct gw_instance x;
    uint64_t hash;
    uint64_t last_record;   /* It must outlive the records that name it. */
    uint64_t newest_states; /* Those that its newest record in the window can lead to. 0 before the first. */
    int64_t newest_ns;
    bool is_live, has_begun;
    uint8_t silent_periods;
    struct gw_datum *keys; /* With their texts, and one more for the whole key, in a single allocation. */
};

/* What the model last saw of one CPU. */
struct stream {
    uint64_t last_hash; /* The instance of its last event. */
    uint64_t lost;      /* Events since then. UINT64_MAX if that is not known. */
};

struct gw_user {
    struct gw_context *context;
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
    bool is_keyed_by_thread, lacks_namespace;
    uint64_t first_namespace; /* 0 until one has been seen. */
    GW_VECTOR(struct stream) streams;
    uint64_t neighbours, repeats; /* Events that came straight after another on their CPU, and for the same instance. */
    bool has_other_events;        /* The trace has some that the model does not follow, and those can be lost too. */
    struct gw_arena arena;
    struct gw_error fault;
    char unchecked[512];
};

static void describe(void *ctx, const struct gw_instance *x, struct gw_subject *subject)
{
    const struct gw_user *user = ctx;
    subject->key = user->members.at[x->id].keys[user->machine->key_count];
    const struct gw_datum *first = user->members.at[x->id].keys;
    if (user->is_keyed_by_thread && first->kind <= GW_FIELD_SIGNED)
        subject->tid = first->value.i;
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
    user->context->opts.listener.on_inferred(user->context->opts.listener.ctx, &inferred);
}

struct gw_user *gw_user_new(struct gw_context *context, const struct gw_machine *machine, uint32_t index)
{
    static const struct gw_engine_hooks hooks = { .describe = describe, .report = report, .shown_until = shown_until };
    struct gw_user *user = GW_NEW(struct gw_user);
    user->context = context;
    user->machine = machine;
    user->index = index;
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
    const char *key = machine->key_count == 1 ? machine->transitions[0].keys[0].name : "";
    user->is_keyed_by_thread = strcmp(key, "vtid") == 0 || strcmp(key, "tid") == 0;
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
    gw_arena_fini(&user->arena);
    gw_holes_fini(&user->holes);
    gw_engine_fini(&user->engine);
    free(user);
}

/* Containers that run as one user share its buffers, and each numbers its threads from 1. */
static uint32_t bind_namespace(struct gw_user *user, const struct gw_transition *transition,
                               const struct gw_event_class *cls, struct gw_binding *binding)
{
    bool is_virtual = false;
    for (size_t i = 0; i < user->machine->key_count; i++)
        is_virtual |= strcmp(transition->keys[i].name, "vtid") == 0 || strcmp(transition->keys[i].name, "vpid") == 0;
    const uint32_t field = is_virtual ? gw_event_class_find(cls, "pid_ns", true) : GW_NONE;
    struct gw_error no_slot_left = { 0 };
    const uint32_t slot = field != GW_NONE && cls->fields[field].kind <= GW_FIELD_SIGNED
                              ? gw_bind_field(cls, &(struct gw_field_name){ "pid_ns", true }, binding, &no_slot_left)
                              : GW_NONE;
    user->lacks_namespace |= is_virtual && slot == GW_NONE;
    return slot;
}

static int fit_transition(struct gw_user *user, const struct gw_transition *transition,
                          const struct gw_event_class *cls, struct gw_binding *binding, struct user_class *fitted,
                          struct gw_fitted_guard *guards)
{
    struct gw_error err = { 0 };
    for (size_t i = 0; i < user->machine->key_count && !err.text[0]; i++) {
        fitted->key_slots[i] = gw_bind_field(cls, &transition->keys[i], binding, &err);
        if (fitted->key_slots[i] != GW_NONE)
            fitted->key_kinds[i] = cls->fields[binding->field_of_slot[fitted->key_slots[i]]].kind;
    }
    for (size_t i = 0; i < transition->guard_count && !err.text[0]; i++)
        if (gw_guard_fit(&transition->guards[i], cls, binding, &user->arena, &guards[i], &err) == 0 &&
            guards[i].kind == GW_FIELD_TEXT)
            user->text_guards[transition - user->machine->transitions] |= GW_BIT(i);
    fitted->namespace_slot = bind_namespace(user, transition, cls, binding);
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
    if (!fitted.transitions)
        return GW_NONE;
    struct gw_fitted_guard *guards = gw_arena_alloc(&user->arena, guard_count, sizeof *guards);
    fitted.guards = guards;
    for (uint64_t left = fitted.transitions; left; left &= left - 1) {
        const struct gw_transition *transition = &machine->transitions[__builtin_ctzll(left)];
        if (fit_transition(user, transition, cls, binding, &fitted, guards) < 0)
            return GW_NONE;
        guards += transition->guard_count;
    }
    user->declared |= fitted.transitions;
    gw_engine_hide(&user->engine, ~user->declared & UINT64_MAX >> (64 - machine->transition_count));
    binding->models |= 1U << (GW_KERNEL_MODELS + user->index);
    *GW_PUSH(user->classes) = fitted;
    return (uint32_t)user->classes.len - 1;
}

/* A key of several fields is shown as their values with slashes between. */
static size_t join_key(const struct gw_datum *keys, size_t count, char *text, size_t size)
{
    size_t len = 0;
    for (size_t i = 0; i < count; i++) {
        const char *slash = i ? "/" : "";
        const struct gw_value *value = &keys[i].value;
        if (keys[i].kind == GW_FIELD_TEXT)
            len += (size_t)snprintf(text + len, size - len, "%s%.*s", slash, (int)value->len, value->text);
        else if (keys[i].kind == GW_FIELD_REAL)
            len += (size_t)snprintf(text + len, size - len, "%s%g", slash, value->real);
        else if (keys[i].kind == GW_FIELD_SIGNED)
            len += (size_t)snprintf(text + len, size - len, "%s%" PRId64, slash, value->i);
        else
            len += (size_t)snprintf(text + len, size - len, "%s%" PRIu64, slash, value->u);
    }
    return len;
}

static struct gw_datum *copy_key(size_t count, const struct user_class *cls, const struct gw_value *slots,
                                 uint64_t namespace)
{
    struct gw_datum keys[GW_KEYS_MAX + 1] = { [0] = gw_datum_none("key") };
    char joined[(GW_KEYS_MAX + 1) * (KEY_TEXT_BYTES_MAX + 2)];
    for (size_t i = 0; i < count; i++) {
        keys[i] = (struct gw_datum){ "key", cls->key_kinds[i], slots[cls->key_slots[i]], NULL };
        keys[i].value.len =
            keys[i].kind == GW_FIELD_TEXT ? GW_MIN(gw_value_text_len(&keys[i].value), KEY_TEXT_BYTES_MAX) : 0;
    }
    size_t len = count > 1 || namespace ? join_key(keys, count, joined, sizeof joined) : 0;
    if (namespace)
        len += (size_t)snprintf(joined + len, sizeof joined - len, "@%" PRIu64, namespace);
    keys[count] = count > 1 || namespace ? gw_datum_text("key", joined, len) : keys[0];
    size_t bytes = (count + 1) * sizeof *keys;
    for (size_t i = 0; i <= count; i++)
        bytes += (size_t)keys[i].value.len;
    struct gw_datum *copy = memcpy(gw_alloc(bytes, 1), keys, (count + 1) * sizeof *keys);
    char *text = (char *)(copy + count + 1);
    for (size_t i = 0; i <= count; text += copy[i++].value.len)
        if (keys[i].kind == GW_FIELD_TEXT && keys[i].value.text)
            copy[i].value.text = memcpy(text, keys[i].value.text, (size_t)keys[i].value.len);
    return copy;
}

static uint32_t find_member(struct gw_user *user, const struct user_class *cls, const struct gw_value *slots)
{
    /* Most hosts have one namespace, so the keys of the first are left plain. */
    uint64_t namespace = cls->namespace_slot == GW_NONE ? 0 : slots[cls->namespace_slot].u;
    user->first_namespace = user->first_namespace ? user->first_namespace : namespace;
    namespace = namespace == user->first_namespace ? 0 : namespace;
    uint64_t hash = namespace ? gw_hash(0, namespace) : 0;
    for (size_t i = 0; i < user->machine->key_count; i++)
        hash = gw_value_hash(hash, cls->key_kinds[i], &slots[cls->key_slots[i]]);
    uint32_t id = gw_map_get(&user->member_of_hash, hash);
    if (GW_LIKELY(id != GW_NONE) || user->member_of_hash.len >= user->members_max)
        return id;
    id = user->free_members.len ? user->free_members.at[--user->free_members.len] : (uint32_t)user->members.len++;
    GW_RESERVE(user->members, user->members.len);
    user->members.at[id] = (struct member){ .hash = hash,
                                            .is_live = true,
                                            .keys = copy_key(user->machine->key_count, cls, slots, namespace) };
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
    if (user->context->opts.is_finished)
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
    for (uint64_t left = transitions; left; left &= left - 1)
        for (size_t i = user->machine->transitions[__builtin_ctzll(left)].guard_count; i--; guard++)
            if (!gw_guard_holds(guard, event->slots))
                transitions &= ~(left & -left);
    user->has_other_events |= !transitions;
    if (!transitions)
        return;
    const uint32_t id = find_member(user, cls, event->slots);
    if (GW_UNLIKELY(id == GW_NONE)) {
        user->context->counters.of[GW_COUNTER_INSTANCES_DROPPED]++;
        return;
    }
    struct gw_window *window = &user->context->window;
    look_ahead(user, &user->members.at[id], transitions, event->time_ns);
    user->members.at[id].last_record = window->tail;
    *gw_window_push(window) = (struct gw_record){ .time_ns = event->time_ns,
                                                  .subject = id,
                                                  .cpu = (uint16_t)event->cpu,
                                                  .kind = GW_REC_USER,
                                                  .cls = index,
                                                  .model = user->index,
                                                  .transitions = transitions };
}

static void end_member(struct gw_user *user, uint32_t id)
{
    struct member *member = &user->members.at[id];
    gw_engine_forget(&user->engine, &member->x, user->context->now_ns);
    member->has_begun = false;
    if (member->last_record >= user->context->window.head)
        return;
    gw_map_remove(&user->member_of_hash, member->hash);
    free(member->keys);
    *member = (struct member){ 0 };
    *GW_PUSH(user->free_members) = id;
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
    struct member *member = &user->members.at[record->subject];
    if (GW_UNLIKELY(!member->has_begun))
        gw_engine_start(&user->engine, &member->x, record->subject, &user->holes, record->time_ns);
    member->has_begun = true;
    member->silent_periods = 0;
    const struct gw_input input = { .time_ns = record->time_ns,
                                    .transitions = record->transitions,
                                    .cpu = record->cpu == GW_RECORD_NO_CPU ? GW_NONE : record->cpu,
                                    .event = user->classes.at[record->cls].name };
    if (user->context->opts.strategy == GW_STRATEGY_BEST)
        follow_stream(user, member, &input);
    gw_engine_step(&user->engine, &member->x, &input);
    if (member->x.is_sure && user->machine->final >> member->x.state & 1)
        end_member(user, record->subject);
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
    *status = (struct gw_model_status){ .is_used = user->declared != 0,
                                        .lacks_namespace = user->lacks_namespace,
                                        .unchecked = len ? user->unchecked : NULL,
                                        .fault = user->fault.text[0] ? user->fault.text : NULL };
    gw_engine_status(&user->engine, status);
}
