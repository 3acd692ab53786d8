#include "transport/control/survey.h"

#include "transport/control/helper.h"
#include "transport/control/queries.h"
#include "transport/control/saved.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Fails only for a session that has been destroyed meanwhile. Of any other, the cause is what there is to know. */
static int read_settings(struct gw_local_session *session, const struct gw_session_row *row)
{
    struct gw_text xml = { 0 };
    const int rc = gw_helper_call(GW_CALL_SAVE, row, sizeof *row, &xml, &session->without_rules);
    const bool has_gone = rc == 0 && !xml.len;
    if (rc == 0 && !has_gone)
        gw_saved_read(session, xml.at, xml.len, &session->without_rules);
    free(xml.at);
    return has_gone ? -1 : 0;
}

static int read_counters(struct gw_local_session *session, const struct gw_session_row *row)
{
    struct gw_text reply = { 0 };
    const int rc = gw_helper_call(GW_CALL_COUNT, row, sizeof *row, &reply, &(struct gw_error){ 0 });
    for (size_t i = 0; i < reply.len / sizeof(struct gw_channel_row); i++) {
        const struct gw_channel_row *found = (const struct gw_channel_row *)reply.at + i;
        struct gw_local_channel *channel =
            (struct gw_local_channel *)gw_local_channel_find(session, found->is_kernel, found->name);
        if (!channel) {
            *(channel = GW_PUSH(session->channels)) = (struct gw_local_channel){
                .is_kernel = found->is_kernel,
                .is_overwrite = found->is_overwrite,
                .subbuf_bytes = found->subbuf_bytes,
                .subbuf_count = found->subbuf_count,
                .read_timer_us = found->read_timer_us,
                .tracefile_count = found->tracefile_count,
            };
            memcpy(channel->name, found->name, sizeof channel->name);
        }
        channel->events_discarded = found->events_discarded;
        channel->packets_lost = found->packets_lost;
    }
    free(reply.at);
    return rc;
}

static void describe(struct gw_local_session *session, const struct gw_session_row *row,
                     const struct gw_local_survey_opts *opts)
{
    session->is_described = !opts->with_settings || read_settings(session, row) == 0;
    session->is_described &= !opts->with_counters || read_counters(session, row) == 0;
}

void gw_local_survey_take(struct gw_local_survey *survey, const struct gw_local_survey_opts *opts)
{
    struct gw_text reply = { 0 };
    *survey = (struct gw_local_survey){ 0 };
    /* A helper that has been killed says nothing of the daemon. The second try starts another. */
    for (int tries = 0; tries < 2 && !reply.len; tries++) {
        survey->err.text[0] = '\0';
        survey->has_daemon = gw_helper_call(GW_CALL_LIST, NULL, 0, &reply, &survey->err) == 0;
    }
    const struct gw_list_header *header = reply.len ? (const struct gw_list_header *)reply.at : NULL;
    survey->has_daemon_ended = header && header->has_daemon_ended;
    survey->has_new_helper = !header || header->is_first;
    for (size_t at = sizeof *header; header && at < reply.len; at += sizeof(struct gw_session_row)) {
        const struct gw_session_row *row = (const struct gw_session_row *)(reply.at + at);
        struct gw_local_session *session = GW_PUSH(survey->sessions);
        *session = (struct gw_local_session){ .created_s = row->created_s,
                                              .live_timer_us = row->live_timer_us,
                                              .is_active = row->is_active,
                                              .is_snapshot = row->is_snapshot };
        memcpy(session->name, row->name, sizeof session->name);
        if (!opts->wants || opts->wants(opts->ctx, session))
            describe(session, row, opts);
    }
    free(reply.at);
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

void gw_local_session_fini(struct gw_local_session *session)
{
    for (size_t i = 0; i < session->channels.len; i++)
        free_rules(&session->channels.at[i]);
    free(session->channels.at);
}

uint64_t gw_local_channel_bytes(const struct gw_local_channel *channel)
{
    const double cpus = (double)GW_MAX(sysconf(_SC_NPROCESSORS_CONF), 1);
    return (uint64_t)GW_MIN((double)channel->subbuf_bytes * (double)channel->subbuf_count * cpus, 0x1p62);
}

void gw_local_survey_fini(struct gw_local_survey *survey)
{
    for (size_t i = 0; i < survey->sessions.len; i++)
        gw_local_session_fini(&survey->sessions.at[i]);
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

bool gw_local_survey_lists(const struct gw_local_survey *survey, const char *name)
{
    for (size_t i = 0; i < survey->sessions.len; i++)
        if (strcmp(survey->sessions.at[i].name, name) == 0)
            return true;
    return false;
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

int gw_regenerate_statedump(const char *name, int64_t created_s, struct gw_error *err)
{
    struct gw_session_row row = { .created_s = created_s };
    snprintf(row.name, sizeof row.name, "%s", name);
    return gw_helper_call(GW_CALL_DUMP, &row, sizeof row, NULL, err);
}
