#include "monitor/commands/trial.h"

#include "core/alloc.h"
#include "core/map.h"
#include "fsm/key.h"

#include <stdlib.h>
#include <string.h>

#define SPACING 400 /* Events of one stream from a cut to the next, on average. */
#define IDENTITY_FIELDS_MAX GW_KEYS_MAX

/* An event that a model infers is right if its gap held one of the same name that agrees in these. */
struct identity_rule {
    const char *name;
    const struct gw_machine *machine; /* NULL for the built-in models. */
    bool is_marked, by_thread, is_switch;
    const char *fields[IDENTITY_FIELDS_MAX];
};

struct fitted_rule {
    struct identity_rule rule;
    uint32_t slots[IDENTITY_FIELDS_MAX];
    enum gw_field_kind kinds[IDENTITY_FIELDS_MAX];
};

struct trial_class {
    GW_VECTOR(struct fitted_rule) rules; /* Those that mark it, the built-in models' first. */
    struct gw_binding inner;
    uint32_t channel;
    uint32_t thread_slot; /* GW_NONE unless a context names the event's thread. */
};

struct trial_stream {
    uint64_t until_cut;
    unsigned left; /* Events that the cut under way has yet to take. */
    struct gw_hole hole;
    int64_t last_ns;
};

struct gw_trial {
    const struct gw_tracker_opts *opts;
    struct gw_sink inner;
    unsigned cut_events;
    struct gw_marks *marks;
    GW_VECTOR(struct trial_class) classes;
    GW_VECTOR(struct trial_stream) streams;
    GW_VECTOR(uint32_t) channel_models;
    struct gw_map stream_of_key, tid_on_cpu;
    struct gw_map unfound; /* By gap and identity, how many deleted events have not been inferred. */
    uint64_t random;
};

static struct identity_rule users_rule(const struct gw_machine *machine, const char *name)
{
    struct identity_rule rule = { name, machine };
    const struct gw_transition *at = machine->transitions, *end = at + machine->transition_count;
    while (at < end && strcmp(at->event, name) != 0)
        at++;
    rule.is_marked = at < end;
    /* A gap is of one CPU, so that part of a key needs no comparing. */
    for (size_t key = 0, count = 0; rule.is_marked && key < machine->key_count; key++) {
        if (strcmp(at->keys[key].name, GW_KEY_THREAD) == 0)
            rule.by_thread = true;
        else if (strcmp(at->keys[key].name, GW_KEY_CPU) != 0)
            rule.fields[count++] = at->keys[key].name;
    }
    return rule;
}

static struct identity_rule built_in_rule(const char *name)
{
    struct identity_rule rule = { name };
    if (strcmp(name, "sched_switch") == 0)
        return (struct identity_rule){ name, .is_marked = true, .is_switch = true,
                                       .fields = { "prev_tid", "next_tid" } };
    if (strncmp(name, "sched_wak", strlen("sched_wak")) == 0 && !strstr(name, "idle"))
        return (struct identity_rule){ name, .is_marked = true, .fields = { "tid" } };
    rule.by_thread = strstr(name, "syscall") || strncmp(name, "sys_", strlen("sys_")) == 0;
    rule.is_marked = rule.by_thread || strstr(name, "irq_handler_e") || strstr(name, "softirq_e");
    return rule;
}

static uint64_t start_identity(const struct identity_rule *rule, uint64_t gap, int64_t tid)
{
    const uint64_t model = gw_hash_text(gap, rule->machine ? rule->machine->name : NULL);
    return gw_hash(gw_hash_text(model, rule->name), rule->by_thread ? (uint64_t)tid : 0);
}

void gw_trial_mark(struct gw_trial *trial, const struct gw_inferred *inferred)
{
    struct identity_rule rule = built_in_rule(inferred->name);
    for (size_t i = 0; i < trial->opts->machine_count; i++)
        if (strcmp(trial->opts->machines[i]->name, inferred->subject.model) == 0)
            rule = users_rule(trial->opts->machines[i], inferred->name);
    if (!rule.is_marked)
        return;
    uint64_t identity = start_identity(&rule, inferred->guess.gap, inferred->tid);
    for (size_t i = 0; i < IDENTITY_FIELDS_MAX && rule.fields[i]; i++)
        for (const struct gw_datum *field = inferred->fields; field < inferred->fields + inferred->field_count; field++)
            if (strcmp(field->name, rule.fields[i]) == 0)
                identity = gw_value_hash(identity, field->kind, &field->value);
    const uint32_t unfound = gw_map_get(&trial->unfound, identity);
    trial->marks->inferred++;
    if (unfound == GW_NONE)
        return;
    trial->marks->right++;
    trial->marks->switches_right += rule.is_switch;
    if (unfound > 1)
        gw_map_put(&trial->unfound, identity, unfound - 1);
    else
        gw_map_remove(&trial->unfound, identity);
}

static uint32_t slot_of(const struct gw_event_class *cls, const struct gw_binding *binding, uint32_t field)
{
    for (uint32_t slot = 0; field < cls->field_count && slot < binding->slot_count; slot++)
        if (binding->field_of_slot[slot] == field)
            return slot;
    return GW_NONE;
}

static void add_rule(struct trial_class *bound, const struct gw_event_class *cls, struct identity_rule rule)
{
    struct fitted_rule fitted = { rule };
    for (size_t i = 0; i < IDENTITY_FIELDS_MAX && rule.fields[i]; i++) {
        fitted.slots[i] = slot_of(cls, &bound->inner, gw_event_class_find(cls, rule.fields[i], false));
        if (fitted.slots[i] == GW_NONE)
            fitted.slots[i] = slot_of(cls, &bound->inner, gw_event_class_find(cls, rule.fields[i], true));
        if (fitted.slots[i] == GW_NONE)
            return;
        fitted.kinds[i] = cls->fields[bound->inner.field_of_slot[fitted.slots[i]]].kind;
    }
    if (rule.is_marked)
        *GW_PUSH(bound->rules) = fitted;
}

static void bind(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    struct gw_trial *trial = ctx;
    trial->inner.bind(trial->inner.ctx, cls, binding);
    struct trial_class bound = { .inner = *binding, cls->channel };
    bound.thread_slot = GW_MIN(slot_of(cls, binding, gw_event_class_find(cls, "tid", true)),
                               slot_of(cls, binding, gw_event_class_find(cls, "vtid", true)));
    if (binding->models & GW_KERNEL_MODEL_SET)
        add_rule(&bound, cls, built_in_rule(cls->name));
    for (size_t i = 0; i < trial->opts->machine_count; i++)
        if (binding->models >> (GW_KERNEL_MODELS + i) & 1)
            add_rule(&bound, cls, users_rule(trial->opts->machines[i], cls->name));
    while (trial->channel_models.len <= cls->channel)
        *GW_PUSH(trial->channel_models) = 0;
    trial->channel_models.at[cls->channel] |= binding->models;
    binding->wanted = true;
    binding->handler = (uint32_t)trial->classes.len;
    *GW_PUSH(trial->classes) = bound;
}

static uint64_t next_spacing(struct gw_trial *trial)
{
    return SPACING * 3 / 4 + gw_hash(1, ++trial->random) % (SPACING / 2);
}

static struct trial_stream *stream_of(struct gw_trial *trial, uint32_t channel, uint32_t cpu)
{
    const uint64_t key = (uint64_t)channel << 32 | cpu;
    if (gw_map_get(&trial->stream_of_key, key) == GW_NONE) {
        gw_map_put(&trial->stream_of_key, key, (uint32_t)trial->streams.len);
        *GW_PUSH(trial->streams) = (struct trial_stream){ .until_cut = next_spacing(trial) };
    }
    return &trial->streams.at[gw_map_get(&trial->stream_of_key, key)];
}

static bool is_switch(const struct trial_class *cls)
{
    return cls->rules.len && cls->rules.at[0].rule.is_switch;
}

static void delete_event(struct gw_trial *trial, const struct trial_class *cls, const struct gw_event *event,
                         uint64_t gap)
{
    const int64_t tid =
        cls->thread_slot == GW_NONE ? gw_map_get(&trial->tid_on_cpu, event->cpu) : event->slots[cls->thread_slot].i;
    for (size_t at = 0; at < cls->rules.len; at++) {
        const struct fitted_rule *fitted = &cls->rules.at[at];
        uint64_t identity = start_identity(&fitted->rule, gap, tid);
        for (size_t i = 0; i < IDENTITY_FIELDS_MAX && fitted->rule.fields[i]; i++)
            identity = gw_value_hash(identity, fitted->kinds[i], &event->slots[fitted->slots[i]]);
        const uint32_t unfound = gw_map_get(&trial->unfound, identity);
        gw_map_put(&trial->unfound, identity, unfound == GW_NONE ? 1 : unfound + 1);
    }
    trial->marks->deleted += cls->rules.len != 0;
    trial->marks->switches_deleted += is_switch(cls);
}

static void close_cut(struct gw_trial *trial, struct trial_stream *stream, int64_t end_ns)
{
    stream->hole.end_ns = end_ns;
    stream->hole.events_lost = trial->cut_events - stream->left;
    trial->inner.on_hole_begin(trial->inner.ctx, &stream->hole);
    trial->inner.on_hole_end(trial->inner.ctx, &stream->hole);
    stream->hole.gap = 0;
    stream->until_cut = next_spacing(trial);
}

static void on_events(void *ctx, const struct gw_event *events, size_t count)
{
    struct gw_trial *trial = ctx;
    for (const struct gw_event *event = events; event < events + count; event++) {
        const struct trial_class *cls = &trial->classes.at[event->handler];
        struct trial_stream *stream = stream_of(trial, cls->channel, event->cpu);
        if (stream->hole.gap && !stream->left)
            close_cut(trial, stream, event->time_ns);
        if (!stream->hole.gap && !stream->until_cut--) {
            stream->left = trial->cut_events;
            stream->hole = (struct gw_hole){ .begin_ns = stream->last_ns,
                                             .gap = ++trial->marks->cuts,
                                             .cpu = event->cpu,
                                             .models = trial->channel_models.at[cls->channel] };
        }
        if (stream->hole.gap) {
            stream->left--;
            delete_event(trial, cls, event, stream->hole.gap);
        } else if (cls->inner.wanted) {
            trial->inner.on_events(trial->inner.ctx,
                                   &(struct gw_event){ event->time_ns, cls->inner.handler, event->cpu, event->slots },
                                   1);
        }
        stream->last_ns = event->time_ns;
        if (is_switch(cls))
            gw_map_put(&trial->tid_on_cpu, event->cpu, (uint32_t)event->slots[cls->rules.at[0].slots[1]].u & INT32_MAX);
    }
}

static void on_hole_begin(void *ctx, const struct gw_hole *hole)
{
    const struct gw_sink *inner = &((struct gw_trial *)ctx)->inner;
    inner->on_hole_begin(inner->ctx, hole);
}

static void on_hole_end(void *ctx, const struct gw_hole *hole)
{
    const struct gw_sink *inner = &((struct gw_trial *)ctx)->inner;
    inner->on_hole_end(inner->ctx, hole);
}

struct gw_trial *gw_trial_new(const struct gw_tracker_opts *opts, unsigned cut_events, struct gw_marks *marks,
                              struct gw_sink *sink)
{
    struct gw_trial *trial = GW_NEW(struct gw_trial);
    *trial = (struct gw_trial){ .opts = opts, .inner = *sink, .cut_events = cut_events, .marks = marks };
    *sink = (struct gw_sink){
        .ctx = trial, .bind = bind, .on_events = on_events, .on_hole_begin = on_hole_begin, .on_hole_end = on_hole_end
    };
    return trial;
}

void gw_trial_close_cuts(struct gw_trial *trial, int64_t end_ns)
{
    for (size_t i = 0; trial && i < trial->streams.len; i++)
        if (trial->streams.at[i].hole.gap)
            close_cut(trial, &trial->streams.at[i], end_ns);
}

void gw_trial_free(struct gw_trial *trial)
{
    if (!trial)
        return;
    for (size_t i = 0; i < trial->classes.len; i++)
        free(trial->classes.at[i].rules.at);
    free(trial->classes.at);
    free(trial->streams.at);
    free(trial->channel_models.at);
    gw_map_fini(&trial->stream_of_key);
    gw_map_fini(&trial->tid_on_cpu);
    gw_map_fini(&trial->unfound);
    free(trial);
}
