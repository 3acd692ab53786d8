#include "transport/control/triggers.h"

#include "transport/control/helper.h"
#include "transport/control/queries.h"

#include <errno.h>
#include <lttng/lttng.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "gapwatch-buffers-"

struct gw_trigger {
    uint64_t key;
    struct lttng_trigger *registered; /* NULL if the daemon refused it. */
    bool is_wanted;
};

/* The helper's. */
static struct {
    struct lttng_notification_channel *notifications;
    GW_VECTOR(struct gw_trigger) set;
    unsigned named;
    bool has_swept;
} triggers;

static bool has_session(const struct lttng_trigger *trigger)
{
    const char *name = "";
    lttng_condition_buffer_usage_get_session_name(lttng_trigger_get_const_condition(trigger), &name);
    return gw_query_created_s(name) != 0;
}

/* The id in its name is gapwatch's, not its helper's. */
static bool is_orphan(const struct lttng_trigger *trigger)
{
    const char *name = "";
    unsigned long space;
    lttng_trigger_get_name(trigger, &name);
    const long pid = gw_owner_of(name, PREFIX, &space);
    if (!pid)
        return false;
    if (space != gw_pid_namespace())
        return !has_session(trigger);
    return pid == getppid() || (kill((pid_t)pid, 0) < 0 && errno == ESRCH);
}

/* Returns whether the daemon answered. */
static bool sweep(void)
{
    struct lttng_triggers *all = NULL;
    unsigned count = 0;
    if (lttng_list_triggers(&all) != LTTNG_OK)
        return false;
    lttng_triggers_get_count(all, &count);
    for (unsigned i = 0; i < count; i++)
        if (is_orphan(lttng_triggers_get_at_index(all, i)))
            lttng_unregister_trigger(lttng_triggers_get_at_index(all, i));
    lttng_triggers_destroy(all);
    return true;
}

static struct lttng_trigger *add(const struct gw_trigger_target *target)
{
    struct lttng_condition *condition = lttng_condition_buffer_usage_high_create();
    /* In 2.13, `lttng list-triggers` aborts on an action that is not in a list. */
    struct lttng_action *action = lttng_action_list_create(), *notify = lttng_action_notify_create();
    lttng_action_list_add_action(action, notify);
    lttng_action_destroy(notify);
    lttng_condition_buffer_usage_set_threshold_ratio(condition, target->threshold);
    lttng_condition_buffer_usage_set_session_name(condition, target->session);
    lttng_condition_buffer_usage_set_channel_name(condition, target->channel);
    lttng_condition_buffer_usage_set_domain_type(condition, target->is_kernel ? LTTNG_DOMAIN_KERNEL : LTTNG_DOMAIN_UST);
    struct lttng_trigger *trigger = lttng_trigger_create(condition, action);
    char name[96];
    snprintf(name, sizeof name, PREFIX "%lu-%d-%u", gw_pid_namespace(), getppid(), ++triggers.named);
    if (trigger && lttng_register_trigger_with_name(trigger, name) == LTTNG_OK) {
        lttng_notification_channel_subscribe(triggers.notifications, condition);
    } else {
        lttng_trigger_destroy(trigger);
        trigger = NULL;
    }
    lttng_action_destroy(action);
    lttng_condition_destroy(condition);
    return trigger;
}

static void remove_unwanted(void)
{
    for (size_t i = triggers.set.len; i--;) {
        struct gw_trigger *trigger = &triggers.set.at[i];
        if (trigger->is_wanted) {
            trigger->is_wanted = false;
            continue;
        }
        if (trigger->registered) {
            lttng_notification_channel_unsubscribe(triggers.notifications,
                                                   lttng_trigger_get_const_condition(trigger->registered));
            lttng_unregister_trigger(trigger->registered);
            lttng_trigger_destroy(trigger->registered);
        }
        *trigger = triggers.set.at[--triggers.set.len];
    }
}

/* Conditions go by name, so one trigger also serves a session that is created again. */
static void want(const struct gw_trigger_target *target)
{
    const uint64_t names = gw_hash(gw_hash_bytes(target->session, strlen(target->session)),
                                   gw_hash_bytes(target->channel, strlen(target->channel)));
    const uint64_t key = gw_hash(gw_hash(names, target->is_kernel), (uint64_t)(1e9 * target->threshold));
    for (size_t i = 0; i < triggers.set.len; i++) {
        if (triggers.set.at[i].key == key) {
            triggers.set.at[i].is_wanted = true;
            return;
        }
    }
    if (!triggers.notifications)
        triggers.notifications = lttng_notification_channel_create(lttng_session_daemon_notification_endpoint);
    if (triggers.notifications)
        *GW_PUSH(triggers.set) = (struct gw_trigger){ key, add(target), true };
}

int gw_serve_triggers(const void *request, size_t len, struct gw_text *reply, struct gw_error *err)
{
    (void)reply, (void)err;
    const struct gw_trigger_target *targets = request;
    triggers.has_swept = triggers.has_swept || sweep();
    for (size_t i = 0; i < len / sizeof *targets; i++)
        want(&targets[i]);
    remove_unwanted();
    return 0;
}

void gw_triggers_set(const struct gw_trigger_target *targets, size_t count)
{
    gw_helper_call(GW_CALL_TRIGGERS, targets, GW_MIN(count, GW_TRIGGERS_MAX) * sizeof *targets, NULL,
                   &(struct gw_error){ 0 });
}

static bool take_filling(struct gw_filling *filling)
{
    if (!triggers.notifications)
        return false;
    bool is_pending = false;
    struct lttng_notification *notification = NULL;
    enum lttng_notification_channel_status status =
        lttng_notification_channel_has_pending_notification(triggers.notifications, &is_pending);
    if (status == LTTNG_NOTIFICATION_CHANNEL_STATUS_OK && is_pending)
        status = lttng_notification_channel_get_next_notification(triggers.notifications, &notification);
    if (status < 0)
        gw_triggers_remove_all(); /* The daemon has gone. The next update starts afresh. */
    if (!notification)
        return false;
    const struct lttng_condition *condition = lttng_notification_get_condition(notification);
    const char *session = "", *channel = "";
    lttng_condition_buffer_usage_get_session_name(condition, &session);
    lttng_condition_buffer_usage_get_channel_name(condition, &channel);
    *filling = (struct gw_filling){ 0 };
    snprintf(filling->session, sizeof filling->session, "%s", session);
    snprintf(filling->channel, sizeof filling->channel, "%s", channel);
    lttng_evaluation_buffer_usage_get_usage_ratio(lttng_notification_get_evaluation(notification), &filling->share);
    lttng_notification_destroy(notification);
    return true;
}

int gw_serve_fillings(const void *request, size_t len, struct gw_text *reply, struct gw_error *err)
{
    (void)request, (void)len, (void)err;
    struct gw_filling filling;
    for (size_t i = 0; i < GW_FILLINGS_MAX && take_filling(&filling); i++)
        gw_text_add(reply, (const char *)&filling, sizeof filling);
    return 0;
}

size_t gw_triggers_poll(struct gw_filling fillings[GW_FILLINGS_MAX])
{
    struct gw_text reply = { 0 };
    if (gw_helper_call(GW_CALL_FILLINGS, NULL, 0, &reply, &(struct gw_error){ 0 }) == 0)
        memcpy(fillings, reply.at, reply.len);
    free(reply.at);
    return reply.len / sizeof *fillings;
}

void gw_triggers_remove_all(void)
{
    remove_unwanted();
    lttng_notification_channel_destroy(triggers.notifications);
    triggers.notifications = NULL;
}
