#include "transport/control/recording.h"

#include "core/file.h"
#include "transport/control/helper.h"
#include "transport/control/queries.h"
#include "transport/control/resizing.h"

#include <lttng/lttng.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SUBBUF_BYTES (UINT64_C(512) << 10)
#define SUBBUF_COUNT 8
/* The same memory in more parts: each tick of the flush timer uses one up, also while the consumer is busy elsewhere.
 */
#define PROTECTED_SUBBUF_COUNT 32
#define METADATA_SUBBUF_BYTES (UINT64_C(64) << 10)
#define METADATA_TIMER_US_MAX 250000
#define FILES_PER_STREAM 8
#define FLUSH_PATIENCE_MS 10000
#define FLUSH_PERIOD_MS 20
#define DESTROY_PATIENCE_MS 5000

struct create_request {
    struct gw_recording_plan plan;
    char user_events[][GW_LTTNG_NAME_BYTES];
};

/* The helper's, for a gapwatch that is killed. */
static struct {
    struct gw_recording_plan plan;
    struct gw_recording_session recording;
} made;

struct channel {
    const char *name;
    bool is_protected; /* Never smaller than the default. */
    const char *const *events;
    size_t event_count;
    bool has_syscalls;
    enum lttng_event_context_type contexts[4];
    size_t context_count;
};

static const char *const scheduler_events[] = {
    "sched_switch",       "sched_waking",
    "sched_wakeup",       "sched_wakeup_new",
    "sched_migrate_task", "sched_process_fork",
    "sched_process_exec", "sched_process_exit",
    "sched_process_free", "lttng_statedump_process_state",
};
static const char *const interrupt_events[] = { "irq_handler_entry", "irq_handler_exit", "irq_softirq_entry",
                                                "irq_softirq_exit" };

static int enable_event(struct lttng_handle *handle, const char *channel, enum lttng_event_type type, const char *name)
{
    struct lttng_event *event = lttng_event_create();
    if (!event)
        return -LTTNG_ERR_NOMEM;
    event->type = type;
    event->loglevel = -1;
    snprintf(event->name, sizeof event->name, "%s", name);
    const int rc = lttng_enable_event(handle, event, channel);
    lttng_event_destroy(event);
    return rc == -LTTNG_ERR_UST_EVENT_ENABLED || rc == -LTTNG_ERR_UST_EVENT_EXIST ? 0 : rc;
}

static void set_buffers(struct lttng_channel_attr *attr, const struct gw_recording_plan *plan, bool is_protected)
{
    const uint64_t bytes = plan->subbuf_bytes ? plan->subbuf_bytes : SUBBUF_BYTES;
    const uint64_t count = plan->subbuf_count ? plan->subbuf_count : SUBBUF_COUNT;
    const uint64_t channels = (plan->has_kernel ? 2U : 0U) + (plan->user_event_count != 0);
    const uint64_t streams = channels * (uint64_t)GW_MAX(sysconf(_SC_NPROCESSORS_CONF), 1);
    attr->overwrite = 0;
    const bool is_as_given = !is_protected || bytes * count > SUBBUF_BYTES * SUBBUF_COUNT;
    attr->subbuf_size = is_as_given ? bytes : SUBBUF_BYTES * SUBBUF_COUNT / PROTECTED_SUBBUF_COUNT;
    attr->num_subbuf = is_as_given ? count : PROTECTED_SUBBUF_COUNT;
    /* A file holds at least one sub-buffer, and a viewer needs two files. */
    attr->tracefile_size = GW_MAX(plan->disk_bytes / streams / FILES_PER_STREAM, attr->subbuf_size);
    attr->tracefile_count = GW_MAX(plan->disk_bytes / streams / attr->tracefile_size, 2);
}

void gw_flush_metadata(struct lttng_handle *handle, uint64_t timer_us)
{
    struct lttng_channel *channel = lttng_channel_create(&handle->domain);
    if (!channel)
        return;
    snprintf(channel->name, sizeof channel->name, "metadata");
    channel->attr.overwrite = 0;
    channel->attr.subbuf_size = METADATA_SUBBUF_BYTES;
    channel->attr.num_subbuf = 2;
    channel->attr.switch_timer_interval = (unsigned)GW_MIN(timer_us, METADATA_TIMER_US_MAX);
    lttng_enable_channel(handle, channel);
    lttng_channel_destroy(channel);
}

/* Returns lttng-ctl's code. */
static int add_channel(const struct gw_recording_plan *plan, bool is_kernel, const struct channel *wanted)
{
    struct lttng_domain domain = { .type = is_kernel ? LTTNG_DOMAIN_KERNEL : LTTNG_DOMAIN_UST,
                                   .buf_type = is_kernel ? LTTNG_BUFFER_GLOBAL : LTTNG_BUFFER_PER_UID };
    struct lttng_handle *handle = lttng_create_handle(plan->name, &domain);
    struct lttng_channel *channel = lttng_channel_create(&domain);
    int rc = -LTTNG_ERR_NOMEM;
    if (handle && channel) {
        snprintf(channel->name, sizeof channel->name, "%s", wanted->name);
        set_buffers(&channel->attr, plan, wanted->is_protected);
        channel->attr.read_timer_interval =
            (unsigned)(plan->read_timer_us || !is_kernel ? plan->read_timer_us : GW_RECORDING_READ_TIMER_US);
        channel->attr.switch_timer_interval = plan->folder[0] ? (unsigned)plan->flush_timer_us : 0;
        rc = lttng_enable_channel(handle, channel);
    }
    if (rc >= 0 && !is_kernel && plan->folder[0])
        gw_flush_metadata(handle, plan->flush_timer_us);
    for (size_t i = 0; rc >= 0 && i < wanted->context_count; i++)
        rc = lttng_add_context(handle, &(struct lttng_event_context){ .ctx = wanted->contexts[i] }, NULL, wanted->name);
    for (size_t i = 0; rc >= 0 && i < wanted->event_count; i++)
        rc = enable_event(handle, wanted->name, LTTNG_EVENT_TRACEPOINT, wanted->events[i]);
    if (rc >= 0 && wanted->has_syscalls)
        rc = enable_event(handle, wanted->name, LTTNG_EVENT_SYSCALL, "*");
    lttng_channel_destroy(channel);
    lttng_destroy_handle(handle);
    return rc;
}

/* The daemon refuses a channel before it has read all of the request, so lttng-ctl may see only a broken connection. */
static int probe_kernel(void)
{
    struct lttng_handle *handle = lttng_create_handle(NULL, &(struct lttng_domain){ .type = LTTNG_DOMAIN_KERNEL });
    struct lttng_event *events = NULL;
    const int rc = handle ? lttng_list_tracepoints(handle, &events) : -LTTNG_ERR_NOMEM;
    free(events);
    lttng_destroy_handle(handle);
    return rc;
}

static int add_kernel(struct gw_recording_session *recording, const struct gw_recording_plan *plan,
                      struct gw_error *err)
{
    /* Apart from the rest, so that a flood of system calls cannot cost the schedule. */
    const struct channel scheduler = { "scheduler", true, scheduler_events, GW_COUNT(scheduler_events) };
    const struct channel system = { .name = "system",
                                    .events = interrupt_events,
                                    .event_count = GW_COUNT(interrupt_events),
                                    .has_syscalls = plan->has_syscalls,
                                    .contexts = { LTTNG_EVENT_CONTEXT_TID, LTTNG_EVENT_CONTEXT_PROCNAME },
                                    .context_count = 2 };
    int rc = probe_kernel();
    const bool is_unavailable = rc == -LTTNG_ERR_NEED_ROOT_SESSIOND || rc == -LTTNG_ERR_KERN_NA ||
                                rc == -LTTNG_ERR_KERN_VERSION || rc == -LTTNG_ERR_EPERM;
    if (is_unavailable && plan->user_event_count) {
        gw_lttng_fail(&recording->without_kernel, rc);
        return 0;
    }
    if (rc >= 0 && (rc = add_channel(plan, true, &scheduler)) >= 0 && (rc = add_channel(plan, true, &system)) >= 0)
        return 0;
    gw_lttng_fail(err, rc);
    return GW_FAIL(err, "cannot trace the kernel%s",
                   is_unavailable ? " (--userspace '*' traces programs instead)" : "");
}

static int add_user_space(const struct create_request *request, struct gw_error *err)
{
    const struct gw_recording_plan *plan = &request->plan;
    const char **events = gw_alloc(plan->user_event_count, sizeof *events);
    for (size_t i = 0; i < plan->user_event_count; i++)
        events[i] = request->user_events[i];
    const struct channel user = {
        .name = "user",
        .events = events,
        .event_count = plan->user_event_count,
        /* Ids are unique only within a PID namespace, and a user's buffers are shared between namespaces. */
        .contexts = { LTTNG_EVENT_CONTEXT_VPID, LTTNG_EVENT_CONTEXT_VTID, LTTNG_EVENT_CONTEXT_PID_NS,
                      LTTNG_EVENT_CONTEXT_PROCNAME },
        .context_count = 4,
    };
    const int rc = add_channel(plan, false, &user);
    free(events);
    if (rc >= 0)
        return 0;
    gw_lttng_fail(err, rc);
    return GW_FAIL(err, "cannot trace user space");
}

static int create(struct gw_recording_session *recording, const struct gw_recording_plan *plan, struct gw_error *err)
{
    char url[64];
    snprintf(url, sizeof url, "net://127.0.0.1:%u:%u", plan->control_port, plan->data_port);
    struct lttng_session_descriptor *descriptor =
        plan->folder[0] ? lttng_session_descriptor_local_create(plan->name, plan->folder)
                        : lttng_session_descriptor_live_network_create(plan->name, url, NULL, plan->flush_timer_us);
    const enum lttng_error_code code = descriptor ? lttng_create_session_ext(descriptor) : LTTNG_ERR_INVALID;
    lttng_session_descriptor_destroy(descriptor);
    if (code != LTTNG_OK) {
        gw_lttng_fail(err, (int)code);
        return GW_FAIL(err, "cannot create the session \"%s\"", plan->name);
    }
    recording->exists = true;
    recording->created_s = gw_query_created_s(plan->name);
    memcpy(recording->name, plan->name, sizeof recording->name);
    return 0;
}

static int end(struct gw_recording_session *recording, struct gw_error *err)
{
    const char *name = recording->name;
    recording->was_there = recording->exists && gw_query_created_s(name) == recording->created_s;
    recording->is_daemon_gone = recording->exists && !recording->was_there && lttng_session_daemon_alive() <= 0;
    recording->exists = false;
    if (!recording->was_there)
        return 0;
    /* The calls that wait by themselves do so for ever if the relay or the disk has stalled. */
    lttng_stop_tracing_no_wait(name);
    for (int waited_ms = 0; waited_ms < FLUSH_PATIENCE_MS && lttng_data_pending(name) > 0; waited_ms += FLUSH_PERIOD_MS)
        usleep(FLUSH_PERIOD_MS * 1000);
    recording->is_unflushed = lttng_data_pending(name) > 0;
    const int rc = gw_session_destroy(name, DESTROY_PATIENCE_MS);
    if (rc == 0)
        return 0;
    gw_lttng_fail(err, rc);
    return GW_FAIL(err, "cannot destroy the session \"%s\"", name);
}

static int start(const char *name, struct gw_error *err)
{
    const int rc = lttng_start_tracing(name);
    if (rc >= 0)
        return 0;
    gw_lttng_fail(err, rc);
    return GW_FAIL(err, "cannot start the session \"%s\"", name);
}

static int set_up(struct gw_recording_session *recording, const struct create_request *request, struct gw_error *err)
{
    const struct gw_recording_plan *plan = &request->plan;
    if (create(recording, plan, err) < 0)
        return -1;
    if ((!plan->has_kernel || add_kernel(recording, plan, err) == 0) &&
        (!plan->user_event_count || add_user_space(request, err) == 0) &&
        (plan->is_started_later || start(plan->name, err) == 0))
        return 0;
    end(recording, &(struct gw_error){ 0 });
    return -1;
}

int gw_serve_create(const void *request, size_t len, struct gw_text *reply, struct gw_error *err)
{
    (void)len;
    made.plan = ((const struct create_request *)request)->plan;
    const int rc = set_up(&made.recording, request, err);
    gw_text_add(reply, (const char *)&made.recording, sizeof made.recording);
    return rc;
}

int gw_serve_start(const void *request, size_t len, struct gw_text *reply, struct gw_error *err)
{
    (void)len, (void)reply;
    return start(((const struct gw_recording_session *)request)->name, err);
}

int gw_serve_end(const void *request, size_t len, struct gw_text *reply, struct gw_error *err)
{
    (void)len;
    /* Of a resize that this process has made, it knows best what took the session's place. */
    gw_resize_settle();
    if (!made.recording.exists || gw_query_created_s(made.recording.name) != made.recording.created_s)
        made.recording = *(const struct gw_recording_session *)request;
    const int rc = end(&made.recording, err);
    gw_text_add(reply, (const char *)&made.recording, sizeof made.recording);
    return rc;
}

void gw_recording_replace(const char *name, int64_t created_s, const char *new_name, int64_t new_created_s)
{
    if (made.recording.created_s != created_s || strcmp(made.recording.name, name) != 0)
        return;
    snprintf(made.recording.name, sizeof made.recording.name, "%s", new_name);
    made.recording.created_s = new_created_s;
}

void gw_recording_abandon(void)
{
    end(&made.recording, &(struct gw_error){ 0 });
    if (made.plan.is_folder_temporary)
        gw_folder_remove(made.plan.folder);
}

int gw_recording_create(struct gw_recording_session *recording, const struct gw_recording_plan *plan,
                        const char *const *user_events, struct gw_error *err)
{
    const size_t len = sizeof(struct create_request) + plan->user_event_count * GW_LTTNG_NAME_BYTES;
    struct create_request *request = gw_alloc(1, len);
    request->plan = *plan;
    for (size_t i = 0; i < plan->user_event_count; i++)
        snprintf(request->user_events[i], GW_LTTNG_NAME_BYTES, "%s", user_events[i]);
    const int rc = gw_helper_ask(GW_CALL_CREATE, request, len, recording, sizeof *recording, err);
    free(request);
    return rc;
}

int gw_recording_start(struct gw_recording_session *recording, struct gw_error *err)
{
    return gw_helper_call(GW_CALL_START, recording, sizeof *recording, NULL, err);
}

int gw_recording_end(struct gw_recording_session *recording, struct gw_error *err)
{
    return gw_helper_ask(GW_CALL_END, recording, sizeof *recording, recording, sizeof *recording, err);
}
