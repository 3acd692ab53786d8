#include "fsm/tracker.h"

#include "fsm/kernel/kernel.h"
#include "fsm/repair/plan.h"
#include "fsm/tracker/user.h"

#include <stdlib.h>
#include <string.h>

#define WINDOW_RECORDS 65536 /* At least; see window_limit. */
#define WINDOW_RECORDS_PER_CPU 4096
#define WINDOW_EDGES_MAX 262144
#define BATCH_RECORDS 512
#define RECORDS_PER_EVENT_MAX (GW_USER_MODELS_MAX + 4)
#define SWEEP_PER_RECORD 4
#define SWEEP_PER_PAUSE 8192

/* An event's handler is its kernel class if only the kernel models want it, or else GW_KERNEL_CLASSES_MAX plus its
 * route's index. */
struct route {
    uint32_t kernel_class; /* GW_NONE if the kernel models do not want it. */
    uint32_t first_use, use_count;
};

struct use {
    struct gw_user *user;
    uint32_t cls;
};

struct gw_tracker {
    struct gw_context context;
    uint64_t next_batch; /* The window's tail at which it is next emptied a little. */
    int64_t next_sweep_ns, next_cut_ns;
    int64_t sweep_ns, settled_ns, cut_ns; /* The first is when the last sweep began. */
    struct gw_kernel *kernel;             /* NULL in user space. */
    struct gw_planner *planner;           /* NULL unless there is a kernel, and the strategy is `best`. */
    GW_VECTOR(struct route) routes;
    GW_VECTOR(struct use) uses;
    struct gw_user *users[GW_USER_MODELS_MAX];
    size_t user_count;
    struct gw_map channel_of_name;
    uint32_t withdrawn_at_start;
    bool has_begun, is_sweeping;
};

struct gw_tracker *gw_tracker_new(const struct gw_tracker_opts *opts)
{
    struct gw_tracker *tracker = GW_NEW(struct gw_tracker);
    struct gw_context *context = &tracker->context;
    context->opts = *opts;
    context->opts.horizon_ns = opts->horizon_ns ? opts->horizon_ns : GW_HORIZON_NS_DEFAULT;
    context->opts.period_ns = opts->period_ns ? opts->period_ns : GW_PERIOD_NS_DEFAULT;
    tracker->settled_ns = tracker->cut_ns = GW_TIME_MIN;
    tracker->next_cut_ns = GW_TIME_MAX;
    context->now_ns = context->begin_ns = context->next_chore_ns = GW_TIME_MIN;
    gw_trust_init(&context->trust, &context->opts);
    if (gw_trace_may_be_kernel(opts->info))
        tracker->kernel = gw_kernel_new(context);
    if (tracker->kernel && opts->strategy == GW_STRATEGY_BEST)
        tracker->planner = gw_planner_new(tracker->kernel);
    for (; tracker->user_count < GW_MIN(opts->machine_count, GW_USER_MODELS_MAX); tracker->user_count++)
        tracker->users[tracker->user_count] =
            gw_user_new(context, tracker->kernel, opts->machines[tracker->user_count], (uint32_t)tracker->user_count);
    return tracker;
}

void gw_tracker_redirect(struct gw_tracker *tracker, const struct gw_listener *listener)
{
    tracker->context.opts.listener = *listener;
}

void gw_tracker_free(struct gw_tracker *tracker)
{
    if (!tracker)
        return;
    gw_planner_free(tracker->planner);
    gw_kernel_free(tracker->kernel);
    for (size_t i = 0; i < tracker->user_count; i++)
        gw_user_free(tracker->users[i]);
    free(tracker->routes.at);
    free(tracker->uses.at);
    gw_map_fini(&tracker->channel_of_name);
    gw_claims_fini(&tracker->context.claims);
    gw_window_fini(&tracker->context.window);
    free(tracker);
}

static void sweep(struct gw_tracker *tracker, size_t budget)
{
    bool is_done = !tracker->kernel || gw_kernel_sweep(tracker->kernel, budget);
    for (size_t i = 0; i < tracker->user_count; i++)
        is_done &= gw_user_sweep(tracker->users[i], budget);
    tracker->is_sweeping = !is_done;
    tracker->settled_ns = is_done ? tracker->sweep_ns : tracker->settled_ns;
}

static void start_sweep(struct gw_tracker *tracker)
{
    tracker->next_sweep_ns = GW_MIN(tracker->context.now_ns + tracker->context.opts.period_ns, GW_TIME_MAX);
    tracker->sweep_ns = tracker->context.now_ns;
    tracker->is_sweeping = true;
    gw_trust_review(&tracker->context.trust, tracker->context.now_ns);
    if (tracker->kernel)
        gw_kernel_start_sweep(tracker->kernel);
    for (size_t i = 0; i < tracker->user_count; i++)
        gw_user_start_sweep(tracker->users[i]);
}

static void take_edge(struct gw_tracker *tracker)
{
    struct gw_context *context = &tracker->context;
    struct gw_edge edge = gw_window_take_edge(&context->window);
    if (edge.hole.gap && !edge.is_end && edge.time_ns < context->now_ns && context->now_ns > context->begin_ns)
        context->counters.of[GW_COUNTER_HOLES_LATE]++;
    context->now_ns = GW_MAX(context->now_ns, edge.time_ns);
    edge.hole.begin_ns = GW_MAX(edge.hole.begin_ns, context->begin_ns);
    if (tracker->kernel)
        gw_kernel_take_edge(tracker->kernel, &edge);
    if (tracker->planner)
        gw_planner_take_edge(tracker->planner, &edge);
    for (size_t i = 0; i < tracker->user_count; i++)
        gw_user_take_edge(tracker->users[i], &edge);
}

static int64_t next_due_ns(const struct gw_tracker *tracker)
{
    return GW_MIN(gw_window_next_edge_ns(&tracker->context.window), gw_planner_next_ns(tracker->planner));
}

static void move_to(struct gw_tracker *tracker, int64_t time_ns)
{
    struct gw_context *context = &tracker->context;
    for (int64_t due_ns; (due_ns = next_due_ns(tracker)) <= time_ns;) {
        if (due_ns < gw_planner_next_ns(tracker->planner)) {
            take_edge(tracker);
        } else {
            context->now_ns = GW_MAX(context->now_ns, due_ns);
            gw_planner_step(tracker->planner);
        }
    }
    context->now_ns = GW_MAX(context->now_ns, time_ns);
}

static void cut(struct gw_tracker *tracker)
{
    if (tracker->has_begun) {
        move_to(tracker, tracker->next_cut_ns);
        start_sweep(tracker);
        sweep(tracker, SIZE_MAX);
        tracker->cut_ns = tracker->next_cut_ns;
    }
    tracker->next_cut_ns = GW_TIME_MAX;
}

/* Does all that is due before a record of the given time. */
static void do_chores(struct gw_tracker *tracker, int64_t time_ns)
{
    struct gw_context *context = &tracker->context;
    if (time_ns > tracker->next_cut_ns)
        cut(tracker);
    if (!tracker->has_begun) {
        tracker->has_begun = true;
        tracker->withdrawn_at_start = gw_tracker_withdrawn(tracker);
        context->now_ns = context->begin_ns = time_ns;
        tracker->next_sweep_ns = GW_MIN(time_ns + context->opts.period_ns, GW_TIME_MAX);
    }
    move_to(tracker, time_ns);
    if (!tracker->is_sweeping && time_ns >= tracker->next_sweep_ns)
        start_sweep(tracker);
    if (tracker->is_sweeping)
        sweep(tracker, SWEEP_PER_RECORD);
    tracker->context.next_chore_ns =
        tracker->is_sweeping ? GW_TIME_MIN : GW_MIN(next_due_ns(tracker), tracker->next_sweep_ns);
    tracker->context.next_chore_ns = GW_MIN(tracker->context.next_chore_ns, tracker->next_cut_ns + 1);
}

static void tell_pause(const struct gw_tracker *tracker)
{
    const struct gw_listener *listener = &tracker->context.opts.listener;
    if (listener->on_pause)
        listener->on_pause(listener->ctx);
}

/* Lets out the records up to a time, and as many more as it takes to leave at most `keep`. */
static void release(struct gw_tracker *tracker, int64_t until_ns, uint64_t keep)
{
    struct gw_context *context = &tracker->context;
    struct gw_window *window = &context->window;
    while (window->head < window->tail) {
        struct gw_record *record = gw_window_at(window, window->head);
        if (record->time_ns > until_ns && window->tail - window->head <= keep)
            break;
        if (GW_UNLIKELY(record->time_ns >= context->next_chore_ns))
            do_chores(tracker, record->time_ns);
        if (record->kind == GW_REC_USER) {
            context->now_ns = record->time_ns;
            window->head++;
            gw_user_take(tracker->users[record->model], record);
        } else {
            const bool is_over = window->tail - window->head > keep;
            gw_kernel_take(tracker->kernel, window->tail - (is_over ? keep : 0),
                           GW_MIN(is_over ? GW_TIME_MAX : until_ns, context->next_chore_ns - 1),
                           gw_planner_needs_notes_ns(tracker->planner));
        }
    }
    tell_pause(tracker);
}

static uint64_t window_limit(const struct gw_tracker *tracker)
{
    const uint64_t cpus = tracker->kernel ? gw_kernel_cpu_count(tracker->kernel) : 0;
    uint64_t size = WINDOW_RECORDS;
    while (size < GW_MIN(cpus, 512) * WINDOW_RECORDS_PER_CPU)
        size *= 2;
    return size - BATCH_RECORDS - RECORDS_PER_EVENT_MAX;
}

static void on_progress(void *ctx, int64_t time_ns)
{
    struct gw_tracker *tracker = ctx;
    release(tracker, time_ns - tracker->context.opts.horizon_ns / 2, window_limit(tracker));
    if (tracker->is_sweeping)
        sweep(tracker, SWEEP_PER_PAUSE);
}

static void read_routed(struct gw_tracker *tracker, const struct gw_event *event)
{
    const struct route *route = &tracker->routes.at[event->handler - GW_KERNEL_CLASSES_MAX];
    /* Users' models go first, so that the thread of a switch is still the one that leaves. */
    for (uint32_t i = route->first_use; i < route->first_use + route->use_count; i++)
        gw_user_read(tracker->uses.at[i].user, tracker->uses.at[i].cls, event);
    if (route->kernel_class != GW_NONE)
        gw_kernel_read(tracker->kernel,
                       &(struct gw_event){ event->time_ns, route->kernel_class, event->cpu, event->slots }, 1,
                       UINT64_MAX);
}

static void on_events(void *ctx, const struct gw_event *events, size_t count)
{
    struct gw_tracker *tracker = ctx;
    struct gw_window *window = &tracker->context.window;
    if (tracker->kernel)
        gw_kernel_prefetch(tracker->kernel, events, count);
    for (size_t at = 0; at < count;) {
        if (window->tail >= tracker->next_batch) {
            release(tracker, events[at].time_ns - tracker->context.opts.horizon_ns / 2, window_limit(tracker));
            gw_window_reserve(window, BATCH_RECORDS + RECORDS_PER_EVENT_MAX);
            tracker->next_batch = window->tail + BATCH_RECORDS;
        }
        if (events[at].handler < GW_KERNEL_CLASSES_MAX)
            at += gw_kernel_read(tracker->kernel, events + at, count - at, tracker->next_batch);
        else
            read_routed(tracker, &events[at++]);
    }
}

static void expect_edge(struct gw_tracker *tracker, const struct gw_hole *hole, bool is_end)
{
    if (tracker->kernel)
        gw_kernel_expect_edge(tracker->kernel, hole, is_end);
    for (size_t i = 0; i < tracker->user_count; i++)
        gw_user_expect_edge(tracker->users[i], hole, is_end);
    gw_context_add_edge(&tracker->context, hole, is_end);
}

static void on_hole_begin(void *ctx, const struct gw_hole *hole)
{
    struct gw_tracker *tracker = ctx;
    struct gw_context *context = &tracker->context;
    /* Holes with no followed event among them would pile up. Taken early, they only cast more doubt. */
    if (context->window.edges.len >= WINDOW_EDGES_MAX) {
        gw_tracker_drain(tracker);
        const int64_t now_ns = context->now_ns;
        while (context->window.edges.len >= WINDOW_EDGES_MAX / 2) {
            take_edge(tracker);
            context->now_ns = now_ns;
        }
        tell_pause(tracker);
    }
    gw_trust_expect_hole(&context->trust, hole);
    if (tracker->planner)
        gw_planner_expect_hole(tracker->planner, hole);
    expect_edge(tracker, hole, false);
}

static void on_hole_end(void *ctx, const struct gw_hole *hole)
{
    expect_edge(ctx, hole, true);
}

static void on_recovered(void *ctx, const struct gw_hole *hole)
{
    const struct gw_trust *trust = &((struct gw_tracker *)ctx)->context.trust;
    for (uint32_t left = hole->models; left; left &= left - 1)
        if (trust->models[__builtin_ctz(left)].engine)
            gw_recovered_add(&trust->models[__builtin_ctz(left)].engine->recovered, hole);
}

/* An event that is enabled in two channels is recorded twice. The models follow the first of them. */
static bool is_first_of_its_name(struct gw_tracker *tracker, const struct gw_event_class *cls)
{
    const uint64_t name = gw_hash_bytes(cls->name, strlen(cls->name));
    if (gw_map_get(&tracker->channel_of_name, name) == GW_NONE)
        gw_map_put(&tracker->channel_of_name, name, cls->channel);
    return gw_map_get(&tracker->channel_of_name, name) == cls->channel;
}

static void bind(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    struct gw_tracker *tracker = ctx;
    struct route route = { GW_NONE, (uint32_t)tracker->uses.len, 0 };
    if (!is_first_of_its_name(tracker, cls))
        return;
    if (tracker->kernel)
        route.kernel_class = gw_kernel_bind(tracker->kernel, cls, binding);
    for (size_t i = 0; i < tracker->user_count; i++) {
        const struct use use = { tracker->users[i], gw_user_bind(tracker->users[i], cls, binding) };
        if (use.cls != GW_NONE) {
            *GW_PUSH(tracker->uses) = use;
            route.use_count++;
        }
    }
    gw_trust_link(&tracker->context.trust, binding->models, binding->models);
    gw_claims_follow(&tracker->context.claims, cls->name, binding->models);
    /* Without a count of what was lost, any stretch may have lost something. */
    if (!gw_trace_counts_loss(tracker->context.opts.info))
        gw_trust_bar(&tracker->context.trust, UINT32_MAX);
    binding->wanted = route.kernel_class != GW_NONE || route.use_count;
    binding->handler = route.use_count ? GW_KERNEL_CLASSES_MAX + (uint32_t)tracker->routes.len : route.kernel_class;
    if (route.use_count)
        *GW_PUSH(tracker->routes) = route;
}

struct gw_sink gw_tracker_sink(struct gw_tracker *tracker)
{
    return (struct gw_sink){ tracker, bind, on_events, on_hole_begin, on_hole_end, on_progress, on_recovered };
}

void gw_tracker_withdraw(struct gw_tracker *tracker)
{
    tracker->context.opts.is_partial = true;
    gw_trust_bar(&tracker->context.trust, UINT32_MAX);
}

void gw_tracker_know_settings(struct gw_tracker *tracker, bool are_known)
{
    tracker->context.trust.knows_settings = are_known;
}

uint32_t gw_tracker_withdrawn(const struct gw_tracker *tracker)
{
    return gw_trust_withdrawn(&tracker->context.trust);
}

bool gw_tracker_has_overclaimed(const struct gw_tracker *tracker)
{
    return tracker->has_begun && gw_tracker_withdrawn(tracker) & ~tracker->withdrawn_at_start;
}

bool gw_tracker_can_be_certain(struct gw_tracker *tracker)
{
    struct gw_model_status models[GW_MODELS_MAX];
    bool can_be = false;
    for (size_t i = 0, count = gw_tracker_models(tracker, models); i < count; i++)
        can_be |= models[i].is_used && !models[i].is_withdrawn;
    return can_be;
}

struct gw_doubts gw_tracker_doubts(const struct gw_tracker *tracker)
{
    struct gw_doubts doubts = tracker->kernel ? gw_kernel_doubts(tracker->kernel) : (struct gw_doubts){ 0 };
    if (!gw_trace_counts_loss(tracker->context.opts.info))
        gw_doubts_note(&doubts, GW_DOUBT_LOSS_UNCOUNTED);
    return doubts;
}

size_t gw_tracker_thread_slots(const struct gw_tracker *tracker)
{
    return tracker->kernel ? gw_kernel_thread_slots(tracker->kernel) : 0;
}

void gw_tracker_drain(struct gw_tracker *tracker)
{
    release(tracker, GW_TIME_MAX, 0);
}

void gw_tracker_finish(struct gw_tracker *tracker, int64_t end_ns)
{
    gw_tracker_drain(tracker);
    if (!tracker->has_begun)
        return;
    tracker->is_sweeping = false;
    tracker->next_sweep_ns = GW_TIME_MAX;
    do_chores(tracker, GW_MAX(end_ns, tracker->context.now_ns));
    if (tracker->kernel)
        gw_kernel_finish(tracker->kernel);
    for (size_t i = 0; i < tracker->user_count; i++)
        gw_user_finish(tracker->users[i]);
    tracker->settled_ns = tracker->cut_ns = tracker->context.now_ns;
    tell_pause(tracker);
}

struct gw_progress gw_tracker_progress(const struct gw_tracker *tracker)
{
    return (struct gw_progress){ tracker->context.now_ns, tracker->settled_ns, tracker->cut_ns };
}

void gw_tracker_cut(struct gw_tracker *tracker, int64_t time_ns)
{
    tracker->next_cut_ns = time_ns;
}

size_t gw_tracker_models(struct gw_tracker *tracker, struct gw_model_status status[GW_MODELS_MAX])
{
    size_t count = 0;
    if (tracker->kernel) {
        gw_kernel_models(tracker->kernel, status);
        count = GW_KERNEL_MODELS;
    }
    for (size_t i = 0; i < tracker->user_count; i++)
        gw_user_status(tracker->users[i], &status[count++]);
    return count;
}

const struct gw_counters *gw_tracker_counters(const struct gw_tracker *tracker)
{
    return &tracker->context.counters;
}
