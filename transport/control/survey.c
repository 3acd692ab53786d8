#include "transport/control/survey.h"

#include "transport/control/saved.h"

#include <fnmatch.h>
#include <lttng/lttng.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define JOIN_GROUP "run as root, or join the group \"tracing\" (\"sudo usermod -aG tracing $USER\", then log in again)"

int gw_lttng_fail(struct gw_error *err, int code)
{
    switch (abs(code)) {
    case LTTNG_ERR_NO_SESSIOND:
        return GW_FAIL(err,
                       "no session daemon answers; install lttng-tools and start one with \"lttng-sessiond "
                       "--daemonize\"%s",
                       geteuid() ? ", or to use root's, " JOIN_GROUP : "");
    case LTTNG_ERR_NEED_ROOT_SESSIOND:
        return GW_FAIL(err, "only root's session daemon can trace the kernel; start it, and " JOIN_GROUP);
    case LTTNG_ERR_EPERM:
        return GW_FAIL(err, "permission denied; " JOIN_GROUP);
    case LTTNG_ERR_KERN_NA:
    case LTTNG_ERR_KERN_VERSION:
        return GW_FAIL(err, "the session daemon has no kernel tracer that it can use; install lttng-modules-dkms and "
                            "this kernel's headers, then restart lttng-sessiond without --no-kernel");
    default:
        return GW_FAIL(err, "%s", lttng_strerror(-abs(code)));
    }
}

static bool has_trackers(const char *session, enum lttng_domain_type domain)
{
    /* User space has only the virtual ones, which come first. */
    static const enum lttng_process_attr attributes[] = {
        LTTNG_PROCESS_ATTR_VIRTUAL_PROCESS_ID, LTTNG_PROCESS_ATTR_VIRTUAL_USER_ID, LTTNG_PROCESS_ATTR_VIRTUAL_GROUP_ID,
        LTTNG_PROCESS_ATTR_PROCESS_ID,         LTTNG_PROCESS_ATTR_USER_ID,         LTTNG_PROCESS_ATTR_GROUP_ID,
    };
    enum lttng_tracking_policy policy = LTTNG_TRACKING_POLICY_INCLUDE_ALL;
    const size_t count = GW_COUNT(attributes) / (domain == LTTNG_DOMAIN_KERNEL ? 1 : 2);
    for (size_t i = 0; i < count && policy == LTTNG_TRACKING_POLICY_INCLUDE_ALL; i++) {
        struct lttng_process_attr_tracker_handle *tracker = NULL;
        if (lttng_session_get_tracker_handle(session, domain, attributes[i], &tracker) != LTTNG_OK)
            continue;
        lttng_process_attr_tracker_handle_get_tracking_policy(tracker, &policy);
        lttng_process_attr_tracker_handle_destroy(tracker);
    }
    return policy != LTTNG_TRACKING_POLICY_INCLUDE_ALL;
}

/* Never for user space: see saved.h. */
static bool read_kernel_rules(struct lttng_handle *handle, struct gw_local_channel *channel)
{
    struct lttng_event *events = NULL;
    const int count = lttng_list_events(handle, channel->name, &events);
    for (int i = 0; i < count; i++) {
        struct gw_event_rule *rule = GW_PUSH(channel->rules);
        *rule = (struct gw_event_rule){ .is_syscall = events[i].type == LTTNG_EVENT_SYSCALL,
                                        .is_enabled = events[i].enabled,
                                        .has_filter = events[i].filter };
        snprintf(rule->pattern, sizeof rule->pattern, "%s", events[i].name);
    }
    free(events);
    return count >= 0;
}

static bool read_domain(struct gw_local_session *session, struct lttng_domain *domain, bool with_rules)
{
    struct lttng_handle *handle = lttng_create_handle(session->name, domain);
    struct lttng_channel *channels = NULL;
    const int count = handle ? lttng_list_channels(handle, &channels) : -1;
    const bool is_tracked = with_rules && has_trackers(session->name, domain->type);
    bool is_whole = count >= 0;
    for (int i = 0; i < count; i++) {
        const struct lttng_channel_attr *attr = &channels[i].attr;
        struct gw_local_channel *channel = GW_PUSH(session->channels);
        *channel = (struct gw_local_channel){ .is_kernel = domain->type == LTTNG_DOMAIN_KERNEL,
                                              .is_overwrite = attr->overwrite == 1,
                                              .has_trackers = is_tracked,
                                              .subbuf_bytes = attr->subbuf_size,
                                              .subbuf_count = attr->num_subbuf,
                                              .read_timer_us = attr->read_timer_interval,
                                              .tracefile_count = attr->tracefile_size ? attr->tracefile_count : 0 };
        snprintf(channel->name, sizeof channel->name, "%s", channels[i].name);
        lttng_channel_get_discarded_event_count(&channels[i], &channel->events_discarded);
        lttng_channel_get_lost_packet_count(&channels[i], &channel->packets_lost);
        /* The consumer takes a counter that is falsely 0 for one that wrapped, and adds 2^63. */
        channel->events_discarded &= GW_BIT(63) - 1;
        is_whole &= !with_rules || !channel->is_kernel || read_kernel_rules(handle, channel);
    }
    free(channels);
    lttng_destroy_handle(handle);
    return is_whole;
}

static void describe(struct gw_local_session *session, const struct gw_local_survey_opts *opts)
{
    struct lttng_domain *domains = NULL;
    const int count = lttng_list_domains(session->name, &domains);
    session->is_described = count >= 0;
    for (int i = 0; i < count; i++) {
        if (domains[i].type == LTTNG_DOMAIN_KERNEL) {
            session->is_described &= read_domain(session, &domains[i], opts->with_kernel_rules);
        } else if (domains[i].type == LTTNG_DOMAIN_UST) {
            session->is_described &= read_domain(session, &domains[i], opts->with_user_rules);
            /* Unless it was merely destroyed meanwhile, the rest is still worth having. */
            if (opts->with_user_rules && gw_saved_rules_read(session, &session->without_rules) < 0)
                session->is_described &= gw_local_session_created_s(session->name) == session->created_s;
        }
    }
    free(domains);
}

void gw_local_survey_take(struct gw_local_survey *survey, const struct gw_local_survey_opts *opts)
{
    struct lttng_session *sessions = NULL;
    const int count = lttng_list_sessions(&sessions);
    *survey = (struct gw_local_survey){ .has_daemon = count >= 0 };
    if (count < 0)
        gw_lttng_fail(&survey->err, count);
    for (int i = 0; i < count; i++) {
        uint64_t created_s = 0;
        lttng_session_get_creation_time(&sessions[i], &created_s);
        struct gw_local_session *session = GW_PUSH(survey->sessions);
        *session = (struct gw_local_session){ .created_s = (int64_t)created_s,
                                              .live_timer_us = sessions[i].live_timer_interval,
                                              .is_active = sessions[i].enabled,
                                              .is_snapshot = sessions[i].snapshot_mode };
        snprintf(session->name, sizeof session->name, "%s", sessions[i].name);
        if (!opts->wants || opts->wants(opts->ctx, session))
            describe(session, opts);
    }
    free(sessions);
}

static void free_rules(struct gw_local_channel *channel)
{
    for (size_t i = 0; i < channel->rules.len; i++) {
        struct gw_event_rule *rule = &channel->rules.at[i];
        for (size_t k = 0; k < rule->exclusions.len; k++)
            free(rule->exclusions.at[k]);
        free(rule->exclusions.at);
    }
    free(channel->rules.at);
}

void gw_local_survey_fini(struct gw_local_survey *survey)
{
    for (size_t i = 0; i < survey->sessions.len; i++) {
        struct gw_local_session *session = &survey->sessions.at[i];
        for (size_t k = 0; k < session->channels.len; k++)
            free_rules(&session->channels.at[k]);
        free(session->channels.at);
    }
    free(survey->sessions.at);
    *survey = (struct gw_local_survey){ 0 };
}

bool gw_event_rule_matches(const struct gw_event_rule *rule, const char *event)
{
    bool matches = !rule->is_syscall && fnmatch(rule->pattern, event, 0) == 0;
    for (size_t i = 0; matches && i < rule->exclusions.len; i++)
        matches = fnmatch(rule->exclusions.at[i], event, 0) != 0;
    return matches;
}

const struct gw_local_session *gw_local_survey_find(const struct gw_local_survey *survey, const char *name,
                                                    int64_t created_s)
{
    for (size_t i = 0; i < survey->sessions.len; i++)
        if (survey->sessions.at[i].created_s == created_s && strcmp(survey->sessions.at[i].name, name) == 0)
            return &survey->sessions.at[i];
    return NULL;
}

const struct gw_local_channel *gw_local_channel_find(const struct gw_local_session *session, bool is_kernel,
                                                     const char *name)
{
    for (size_t i = 0; session && i < session->channels.len; i++)
        if (session->channels.at[i].is_kernel == is_kernel && strcmp(session->channels.at[i].name, name) == 0)
            return &session->channels.at[i];
    return NULL;
}

int64_t gw_local_session_created_s(const char *name)
{
    struct lttng_session *sessions = NULL;
    const int count = lttng_list_sessions(&sessions);
    uint64_t created_s = 0;
    for (int i = 0; i < count; i++)
        if (strcmp(sessions[i].name, name) == 0)
            lttng_session_get_creation_time(&sessions[i], &created_s);
    free(sessions);
    return (int64_t)created_s;
}

int gw_regenerate_statedump(const char *name, int64_t created_s, struct gw_error *err)
{
    const int rc =
        gw_local_session_created_s(name) == created_s ? lttng_regenerate_statedump(name) : -LTTNG_ERR_SESS_NOT_FOUND;
    return rc < 0 ? gw_lttng_fail(err, rc) : 0;
}
