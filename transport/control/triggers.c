#include "transport/control/triggers.h"

#include <errno.h>
#include <lttng/lttng.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "gapwatch-buffers-"

struct gw_trigger {
    uint64_t key;
    struct lttng_trigger *registered; /* NULL if the daemon refused it. */
    bool is_wanted;
};

/* Process ids mean something only within one. */
static unsigned long pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

static bool has_session(const struct gw_local_survey *survey, const struct lttng_trigger *trigger)
{
    const char *name = "";
    lttng_condition_buffer_usage_get_session_name(lttng_trigger_get_const_condition(trigger), &name);
    for (size_t i = 0; i < survey->sessions.len; i++)
        if (strcmp(survey->sessions.at[i].name, name) == 0)
            return true;
    return false;
}

/* A name is PREFIX, then NAMESPACE-PID-NUMBER. */
static bool is_orphan(const struct gw_local_survey *survey, const struct lttng_trigger *trigger)
{
    const char *name;
    if (lttng_trigger_get_name(trigger, &name) != LTTNG_TRIGGER_STATUS_OK || strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return false;
    char *end;
    const unsigned long space = strtoul(name + strlen(PREFIX), &end, 10);
    const long pid = *end == '-' ? strtol(end + 1, &end, 10) : 0;
    if (pid <= 0 || pid > INT32_MAX || *end != '-')
        return false;
    if (space != pid_namespace())
        return !has_session(survey, trigger);
    return pid == getpid() || (kill((pid_t)pid, 0) < 0 && errno == ESRCH);
}

static void sweep(const struct gw_local_survey *survey)
{
    struct lttng_triggers *all = NULL;
    unsigned count = 0;
    if (lttng_list_triggers(&all) != LTTNG_OK)
        return;
    lttng_triggers_get_count(all, &count);
    for (unsigned i = 0; i < count; i++)
        if (is_orphan(survey, lttng_triggers_get_at_index(all, i)))
            lttng_unregister_trigger(lttng_triggers_get_at_index(all, i));
    lttng_triggers_destroy(all);
}

static struct lttng_trigger *add(struct gw_triggers *triggers, const char *session,
                                 const struct gw_local_channel *channel)
{
    struct lttng_condition *condition = lttng_condition_buffer_usage_high_create();
    /* In 2.13, `lttng list-triggers` aborts on an action that is not in a list. */
    struct lttng_action *action = lttng_action_list_create(), *notify = lttng_action_notify_create();
    lttng_action_list_add_action(action, notify);
    lttng_action_destroy(notify);
    lttng_condition_buffer_usage_set_threshold_ratio(condition, triggers->threshold);
    lttng_condition_buffer_usage_set_session_name(condition, session);
    lttng_condition_buffer_usage_set_channel_name(condition, channel->name);
    lttng_condition_buffer_usage_set_domain_type(condition,
                                                 channel->is_kernel ? LTTNG_DOMAIN_KERNEL : LTTNG_DOMAIN_UST);
    struct lttng_trigger *trigger = lttng_trigger_create(condition, action);
    char name[96];
    snprintf(name, sizeof name, PREFIX "%lu-%d-%u", pid_namespace(), getpid(), ++triggers->named);
    if (trigger && lttng_register_trigger_with_name(trigger, name) == LTTNG_OK) {
        lttng_notification_channel_subscribe(triggers->notifications, condition);
    } else {
        lttng_trigger_destroy(trigger);
        trigger = NULL;
    }
    lttng_action_destroy(action);
    lttng_condition_destroy(condition);
    return trigger;
}

static void remove_unwanted(struct gw_triggers *triggers)
{
    for (size_t i = triggers->set.len; i--;) {
        struct gw_trigger *trigger = &triggers->set.at[i];
        if (trigger->is_wanted) {
            trigger->is_wanted = false;
            continue;
        }
        if (trigger->registered) {
            lttng_notification_channel_unsubscribe(triggers->notifications,
                                                   lttng_trigger_get_const_condition(trigger->registered));
            lttng_unregister_trigger(trigger->registered);
            lttng_trigger_destroy(trigger->registered);
        }
        *trigger = triggers->set.at[--triggers->set.len];
    }
}

/* Conditions go by name, so one trigger also serves a session that is created again. */
static void want(struct gw_triggers *triggers, const char *session, const struct gw_local_channel *channel)
{
    const uint64_t names =
        gw_hash(gw_hash_bytes(session, strlen(session)), gw_hash_bytes(channel->name, strlen(channel->name)));
    const uint64_t key = gw_hash(names, channel->is_kernel);
    for (size_t i = 0; i < triggers->set.len; i++) {
        if (triggers->set.at[i].key == key) {
            triggers->set.at[i].is_wanted = true;
            return;
        }
    }
    if (!triggers->notifications)
        triggers->notifications = lttng_notification_channel_create(lttng_session_daemon_notification_endpoint);
    if (triggers->notifications && triggers->set.len < GW_TRIGGERS_MAX)
        *GW_PUSH(triggers->set) = (struct gw_trigger){ key, add(triggers, session, channel), true };
}

void gw_triggers_update(struct gw_triggers *triggers, const struct gw_local_survey *survey, double threshold,
                        gw_session_test *wants, void *ctx)
{
    if (survey->has_daemon && !triggers->has_swept)
        sweep(survey);
    triggers->has_swept |= survey->has_daemon;
    if (threshold != triggers->threshold)
        remove_unwanted(triggers);
    triggers->threshold = threshold;
    for (size_t i = 0; threshold > 0 && i < survey->sessions.len; i++) {
        const struct gw_local_session *session = &survey->sessions.at[i];
        for (size_t k = 0; k < session->channels.len && wants(ctx, session); k++)
            if (!session->channels.at[k].is_overwrite)
                want(triggers, session->name, &session->channels.at[k]);
    }
    remove_unwanted(triggers);
}

bool gw_triggers_poll(struct gw_triggers *triggers, struct gw_filling *filling)
{
    if (!triggers->notifications)
        return false;
    bool is_pending = false;
    struct lttng_notification *notification = NULL;
    enum lttng_notification_channel_status status =
        lttng_notification_channel_has_pending_notification(triggers->notifications, &is_pending);
    if (status == LTTNG_NOTIFICATION_CHANNEL_STATUS_OK && is_pending)
        status = lttng_notification_channel_get_next_notification(triggers->notifications, &notification);
    if (status < 0)
        gw_triggers_fini(triggers); /* The daemon has gone. The next update starts afresh. */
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

void gw_triggers_fini(struct gw_triggers *triggers)
{
    remove_unwanted(triggers);
    lttng_notification_channel_destroy(triggers->notifications);
    free(triggers->set.at);
    *triggers = (struct gw_triggers){ .named = triggers->named, .has_swept = triggers->has_swept };
}
