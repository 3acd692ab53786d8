#include "monitor/session/domain.h"

#include "core/text.h"
#include "transport/control/flight.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define RETRY_MS 30000   /* After a recorder could not be made. */
#define OVERLAP_MS 2000  /* Of a recorder and a larger one, so that one of them spans each gap. */
#define GROWTH_MS 10000  /* A recorder is at least this old before a larger one replaces it. */
#define STOPPED_MS 60000 /* A session that stays stopped for longer has no recorder meanwhile. */

bool gw_domain_is_recovered(const struct gw_domain *domain)
{
    return domain->service->opts.settings->recover == GW_RECOVER_ALL ||
           (domain->service->opts.settings->recover == GW_RECOVER_SCHEDULER && domain->is_kernel);
}

const struct gw_local_session *gw_domain_session(const struct gw_domain *domain)
{
    const struct gw_local_survey *survey = &domain->service->survey;
    const struct gw_controlled *controlled = gw_controlled_of(domain->service, domain->source);
    const char *name = controlled->session[0] ? controlled->session : gw_local_name_of(domain->source);
    for (const struct gw_local_session *session = survey->sessions.at;
         session && session < survey->sessions.at + survey->sessions.len; session++)
        if (strcmp(session->name, name) == 0 && session->is_described && !session->is_destroyed &&
            (!controlled->created_s || controlled->created_s == session->created_s))
            return session;
    return NULL;
}

static GW_PRINTF(2, 3) void tell_fault(struct gw_domain *domain, const char *format, ...)
{
    struct gw_error text;
    va_list args;
    va_start(args, format);
    vsnprintf(text.text, sizeof text.text, format, args);
    va_end(args);
    if (!domain->has_told_fault)
        gw_say("%s: %s", domain->name, text.text);
    domain->has_told_fault = domain->has_tried = true;
}

/* What its recorder should be now. It has no rings if there should be none. */
static struct gw_flight_recorder plan_for(struct gw_domain *domain, const struct gw_local_session *session)
{
    const bool has_only_scheduler = domain->service->opts.settings->recover == GW_RECOVER_SCHEDULER;
    struct gw_flight_recorder plan = { 0 };
    for (const struct gw_local_channel *channel = session->channels.at;
         channel && channel < session->channels.at + session->channels.len; channel++) {
        if (!gw_flight_records(channel, domain->is_kernel, has_only_scheduler))
            continue;
        if (channel->is_per_process) {
            tell_fault(domain, "no flight recorder for buffers per process, which go when their process does");
            return (struct gw_flight_recorder){ 0 };
        }
        plan.ring_count += (uint64_t)GW_MAX(sysconf(_SC_NPROCESSORS_CONF), 1);
        for (size_t i = 0; i < channel->rules.len; i++)
            if (channel->rules.at[i].is_enabled && !channel->is_disabled)
                plan.rules += gw_hash_bytes(channel->rules.at[i].pattern, strlen(channel->rules.at[i].pattern));
    }
    uint64_t users = 0; /* Each has buffers of their own. */
    for (size_t i = 0; i < domain->source->followers.len; i++)
        users += domain->source->followers.at[i]->snapshots == &domain->snapshots;
    plan.ring_count *= GW_MAX(users, 1);
    return plan;
}

bool gw_domain_wants_recorder(struct gw_domain *domain, uint64_t room_bytes, struct gw_flight_recorder *plan,
                              uint64_t now_ms)
{
    const struct gw_local_session *session = gw_domain_session(domain);
    if (!session || !gw_domain_is_recovered(domain))
        return false;
    if (session->without_rules.text[0])
        tell_fault(domain, "no flight recorder, since its rules cannot be read: %s", session->without_rules.text);
    domain->active_ms = session->is_active || !domain->active_ms ? now_ms : domain->active_ms;
    if (now_ms - domain->active_ms > STOPPED_MS && domain->current.name[0] && !domain->old.name[0]) {
        domain->old = domain->current;
        domain->current = (struct gw_flight_recorder){ 0 };
    }
    if (now_ms - domain->active_ms > STOPPED_MS || now_ms < domain->next_make_ms || domain->old.name[0])
        return false;
    struct gw_flight_recorder *current = &domain->current;
    *plan = plan_for(domain, session);
    if (!plan->ring_count && session->is_active && domain->service->opts.settings->recover == GW_RECOVER_SCHEDULER)
        tell_fault(domain, "no flight recorder, since it traces no scheduler events; --recover all takes any others");
    domain->has_tried |= !plan->ring_count;
    const bool is_stale = !current->name[0] || plan->rules != current->rules || plan->ring_count > current->ring_count;
    const bool may_grow = now_ms - current->made_ms >= GROWTH_MS && domain->gauge.peak_bytes_per_s > current->rate;
    if (!plan->ring_count || !(is_stale || may_grow))
        return false;
    plan->ring_bytes = gw_ring_size(&domain->gauge, domain->is_kernel, plan->ring_count, room_bytes);
    plan->rate = domain->gauge.peak_bytes_per_s;
    if (!plan->ring_bytes)
        tell_fault(domain, "no room for a flight recorder within --recover-memory and a quarter of the free memory");
    const bool wants = plan->ring_bytes > (is_stale ? 0 : current->ring_bytes);
    current->rate = wants ? current->rate : plan->rate;
    return wants;
}

bool gw_domain_is_waiting(const struct gw_domain *domain)
{
    for (size_t i = 0; i < domain->source->followers.len; i++) {
        const struct gw_follower *follower = domain->source->followers.at[i];
        if (follower->snapshots == &domain->snapshots && gw_splice_is_waiting(follower->splice))
            return true;
    }
    return false;
}

void gw_domain_note_made(struct gw_domain *domain, const struct gw_flight_recorder *plan, const struct gw_error *err,
                         uint64_t now_ms)
{
    domain->has_tried = true;
    if (err->text[0]) {
        domain->next_make_ms = now_ms + RETRY_MS;
        if (domain->source)
            tell_fault(domain, "cannot make a flight recorder: %s", err->text);
        return;
    }
    domain->old = domain->current;
    domain->current = *plan;
    domain->current.made_ms = now_ms;
    domain->overlap_end_ms = now_ms + (domain->old.rules == domain->current.rules ? OVERLAP_MS : 0);
    domain->has_old_snapshot = domain->overlap_end_ms == now_ms && !(domain->source && gw_domain_is_waiting(domain));
    domain->has_told_fault = false;
    if (domain->source)
        domain->source->is_recoverable = domain->service->opts.settings->recover == GW_RECOVER_ALL;
    gw_say("%s: a flight recorder of %g MiB now holds %s", domain->name,
           (double)(plan->ring_bytes * plan->ring_count) / (1 << 20),
           !domain->is_kernel                                                ? "its user-space events"
           : domain->service->opts.settings->recover == GW_RECOVER_SCHEDULER ? "the scheduler's events"
                                                                             : "its kernel events");
}

void gw_domain_note_snapshot(struct gw_domain *domain, struct gw_flight_recorder *recorder, const char *folder,
                             const struct gw_error *err, uint64_t sent_ms, uint64_t now_ms)
{
    /* One with no buffers yet leaves no folder. A gap that no snapshot spans is reported as such. */
    gw_snapshots_add(&domain->snapshots, folder, &(struct gw_error){ 0 });
    /* The consumer has the session's own buffers to empty as well, so it gets at least as long for those. */
    const uint64_t took_ms = now_ms - sent_ms;
    domain->last_snapshot_ms = now_ms;
    domain->next_snapshot_ms =
        GW_MAX(sent_ms + gw_ring_snapshot_period_ms(&domain->gauge, recorder->ring_bytes), now_ms + took_ms);
    domain->has_old_snapshot |= recorder == &domain->old && sent_ms >= domain->overlap_end_ms;
    if (!err->text[0])
        return;
    tell_fault(domain, "cannot take a snapshot of its flight recorder: %s", err->text);
    if (!gw_local_survey_lists(&domain->service->survey, recorder->name))
        *recorder = (struct gw_flight_recorder){ 0 };
    domain->next_snapshot_ms = now_ms + RETRY_MS / 10;
}

void gw_domain_free(struct gw_domain *domain)
{
    gw_snapshots_fini(&domain->snapshots);
    gw_ring_gauge_fini(&domain->gauge);
    free(domain->folder);
    free(domain->name);
    free(domain);
}
