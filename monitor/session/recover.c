#include "monitor/session/recover.h"

#include "core/file.h"
#include "monitor/session/domain.h"
#include "transport/control/flight.h"
#include "transport/control/queries.h"
#include "transport/status.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define REST_MS 200   /* Between snapshots, once the session has ended. */
#define LOOK_MS 10    /* While a request waits for its proof. */
#define EAGER_MS 3000 /* After that the tick will do. */
#define UNWATCHED_MS 3000

struct gw_recover {
    struct gw_job job;
    struct gw_control_service *service;
    uv_timer_t look;
    GW_VECTOR(struct gw_domain *) domains;
    GW_VECTOR(char *) cleared; /* The latest survey can still list them. */
    char *kept_folder;
    uint64_t started_ms, waiting_ms, turn, snapshots;
    bool is_busy, is_stopped, has_abandoned;

    /* The request under way. All but the first three are the worker's meanwhile. */
    struct gw_domain *domain; /* NULL for an orphan. */
    struct gw_flight_recorder plan;
    uint64_t sent_ms;
    struct gw_flight_request request;
    bool has_request;
    GW_VECTOR(struct gw_spent) spent;
    struct gw_error err;
};

static const struct gw_control_settings *settings_of(const struct gw_recover *recover)
{
    return recover->service->opts.settings;
}

static struct gw_domain *domain_of(const struct gw_recover *recover, const struct gw_follower *follower)
{
    for (size_t i = 0; i < recover->domains.len; i++) {
        struct gw_domain *domain = recover->domains.at[i];
        if (domain->source == follower->source && domain->is_kernel == gw_trace_may_be_kernel(follower->info))
            return domain;
    }
    return NULL;
}

static uint64_t room_for(const struct gw_recover *recover, const struct gw_domain *domain)
{
    uint64_t taken = 0, sharers = 1;
    for (size_t i = 0; i < recover->domains.len; i++) {
        const struct gw_domain *other = recover->domains.at[i];
        taken += other == domain ? 0 : other->current.ring_bytes * other->current.ring_count;
        sharers += other != domain && !other->current.name[0] && other->proof.has_streams && !other->has_told_fault &&
                   gw_domain_is_recovered(other);
    }
    const uint64_t cap = settings_of(recover)->recover_bytes;
    return (cap - GW_MIN(cap, taken)) / sharers;
}

static bool ask(struct gw_recover *recover, enum gw_flight_action action, const struct gw_flight_recorder *recorder)
{
    recover->request.action = action;
    memcpy(recover->request.name, recorder->name, sizeof recover->request.name);
    return true;
}

/* Fills in the action and the name of the domain's next request, if it has one. */
static bool choose_request(struct gw_recover *recover, struct gw_domain *domain, uint64_t now_ms)
{
    struct gw_flight_recorder *both[] = { &domain->old, &domain->current };
    for (size_t i = 0; i < GW_COUNT(both); i++) {
        if (both[i]->name[0] && both[i]->is_in_doubt != domain->is_in_doubt)
            return ask(recover, domain->is_in_doubt ? GW_FLIGHT_DOUBT : GW_FLIGHT_TRUST, both[i]);
        if (both[i]->name[0] && !domain->source && !domain->is_in_doubt)
            return ask(recover, GW_FLIGHT_DESTROY, both[i]);
    }
    if (!domain->source)
        return false;
    const bool is_wanted = domain->snapshots.are_wanted && gw_domain_is_waiting(domain);
    if (domain->old.name[0] && now_ms >= domain->overlap_end_ms)
        return ask(recover, domain->has_old_snapshot ? GW_FLIGHT_DESTROY : GW_FLIGHT_SNAPSHOT, &domain->old);
    /* A session that has ended leaves the consumer free, and its last sign of life would not outlast a long wait. */
    const bool is_due =
        now_ms >= domain->next_snapshot_ms || (!domain->proof.is_open && now_ms >= domain->last_snapshot_ms + REST_MS);
    if (is_wanted && domain->current.name[0] && is_due)
        return ask(recover, GW_FLIGHT_SNAPSHOT, domain->old.name[0] ? &domain->old : &domain->current);
    return gw_domain_wants_recorder(domain, room_for(recover, domain), &recover->plan, now_ms) &&
           ask(recover, GW_FLIGHT_MAKE, &recover->plan);
}

static bool may_send(const struct gw_recover *recover, const struct gw_domain *domain, uint64_t now_ms)
{
    const enum gw_flight_action action = recover->request.action;
    if (action == GW_FLIGHT_DOUBT || action == GW_FLIGHT_TRUST || !domain->source)
        return true;
    /* `record` has just made its session. And a session with no buffers yet has no program to make any for. */
    const bool is_own = recover->service->opts.command == GW_FOR_RECORD && !domain->has_tried;
    const bool has_no_buffers = !domain->is_kernel && !domain->proof.has_streams && domain->source->live->is_caught_up;
    return gw_proof_holds(&domain->proof, now_ms) || (action != GW_FLIGHT_SNAPSHOT && (is_own || has_no_buffers));
}

static void run_job(struct gw_job *job)
{
    struct gw_recover *recover = (struct gw_recover *)job;
    if (recover->has_request)
        gw_flight_call(&recover->request, &recover->err);
    for (size_t i = 0; i < recover->spent.len; i++) {
        const struct gw_spent *spent = &recover->spent.at[i];
        if (spent->keep_bytes)
            (void)!truncate(spent->path, (off_t)spent->keep_bytes);
        else
            gw_folder_remove(spent->path);
        free(spent->path);
    }
    recover->spent.len = 0;
}

static void act(struct gw_recover *recover, uint64_t now_ms);

static void on_job_done(struct gw_job *job)
{
    struct gw_recover *recover = (struct gw_recover *)job;
    struct gw_domain *domain = recover->domain;
    const enum gw_flight_action action = recover->request.action;
    const uint64_t now_ms = uv_now(recover->service->opts.loop);
    recover->is_busy = false;
    if (recover->is_stopped)
        return;
    if (domain && recover->has_request) {
        struct gw_flight_recorder *recorder =
            strcmp(domain->old.name, recover->request.name) ? &domain->current : &domain->old;
        if (action == GW_FLIGHT_MAKE)
            gw_domain_note_made(domain, &recover->plan, &recover->err, now_ms);
        else if (action == GW_FLIGHT_SNAPSHOT)
            gw_domain_note_snapshot(domain, recorder, recover->request.folder, &recover->err, recover->sent_ms, now_ms);
        else if (action == GW_FLIGHT_DESTROY)
            *recorder = (struct gw_flight_recorder){ 0 };
        else
            recorder->is_in_doubt = action == GW_FLIGHT_DOUBT;
        if (domain->source)
            gw_proof_look(&domain->proof, domain->source, domain->is_kernel, now_ms);
        if (action == GW_FLIGHT_SNAPSHOT && !recover->err.text[0])
            gw_proof_spend(&domain->proof, now_ms);
        domain->proof.is_fresh = false;
        domain->snapshots.are_coming = domain->current.name[0] || domain->old.name[0];
    }
    act(recover, now_ms);
}

static void submit(struct gw_recover *recover, struct gw_domain *domain, bool has_request, uint64_t now_ms)
{
    recover->domain = domain;
    recover->has_request = has_request;
    recover->sent_ms = now_ms;
    recover->is_busy = true;
    recover->waiting_ms = 0;
    recover->err.text[0] = '\0';
    gw_worker_submit(recover->service->worker, &recover->job);
}

static bool prepare_request(struct gw_recover *recover, struct gw_domain *domain, uint64_t now_ms)
{
    struct gw_flight_request *request = &recover->request;
    struct gw_error err = { 0 };
    if (request->action == GW_FLIGHT_MAKE) {
        gw_flight_name(recover->plan.name);
        memcpy(request->name, recover->plan.name, sizeof request->name);
        if (!domain->folder)
            domain->folder =
                recover->kept_folder ? gw_strdup(recover->kept_folder) : gw_shared_folder_make(request->name, &err);
        if (!domain->folder) {
            gw_domain_note_made(domain, &recover->plan, &err, now_ms);
            return false;
        }
        snprintf(request->folder, sizeof request->folder, "%s", recover->kept_folder ? "" : domain->folder);
        memcpy(request->session, gw_domain_session(domain)->name, sizeof request->session);
        request->is_kernel = domain->is_kernel;
        request->has_only_scheduler = settings_of(recover)->recover == GW_RECOVER_SCHEDULER;
        request->ring_bytes = recover->plan.ring_bytes;
    } else if (request->action == GW_FLIGHT_SNAPSHOT) {
        snprintf(request->folder, sizeof request->folder, "%s/%" PRIu64, domain->folder, ++recover->snapshots);
        domain->snapshots.are_wanted = false;
        if (recover->kept_folder && mkdir(recover->kept_folder, S_IRWXU) == 0)
            gw_say("keeping the flight recorder's snapshots in %s", recover->kept_folder);
    }
    return true;
}

static bool is_in_use(const struct gw_recover *recover, const char *name)
{
    bool is_used = false;
    for (size_t i = 0; i < recover->domains.len; i++)
        is_used |= strcmp(recover->domains.at[i]->current.name, name) == 0 ||
                   strcmp(recover->domains.at[i]->old.name, name) == 0;
    for (size_t i = 0; i < recover->cleared.len; i++)
        is_used |= strcmp(recover->cleared.at[i], name) == 0;
    return is_used;
}

static void note_cleared(struct gw_recover *recover, const char *name)
{
    for (size_t i = recover->cleared.len; i--;) {
        if (!gw_local_survey_lists(&recover->service->survey, recover->cleared.at[i])) {
            free(recover->cleared.at[i]);
            recover->cleared.at[i] = recover->cleared.at[--recover->cleared.len];
        }
    }
    *GW_PUSH(recover->cleared) = gw_strdup(name);
}

static const char *find_orphan(const struct gw_recover *recover)
{
    const struct gw_local_survey *survey = &recover->service->survey;
    for (size_t i = 0; i < survey->sessions.len; i++) {
        const char *name = survey->sessions.at[i].name;
        if (gw_flight_is_ours_or_orphan(name) && !is_in_use(recover, name))
            return name;
    }
    return NULL;
}

/* Any consumer's sign of life will do. With no stream to give one, there is no reason to doubt it. */
static bool may_clear(const struct gw_recover *recover, uint64_t now_ms)
{
    bool has_proof = false, has_streams = false, is_settled = now_ms - recover->started_ms >= UNWATCHED_MS;
    for (size_t i = 0; i < recover->domains.len; i++) {
        const struct gw_domain *domain = recover->domains.at[i];
        has_proof |= domain->source && gw_proof_holds(&domain->proof, now_ms);
        has_streams |= domain->proof.has_streams;
        is_settled |= domain->source && domain->source->live->is_caught_up;
    }
    return has_proof || (is_settled && !has_streams && !recover->has_abandoned);
}

static void take_spent(struct gw_recover *recover, struct gw_domain *domain)
{
    int64_t needed_ns = GW_TIME_MAX;
    for (size_t i = 0; domain->source && i < domain->source->followers.len; i++) {
        const struct gw_follower *follower = domain->source->followers.at[i];
        if (follower->snapshots == &domain->snapshots)
            needed_ns = GW_MIN(needed_ns, gw_splice_needs_from_ns(follower->splice));
    }
    gw_snapshots_forget(&domain->snapshots, needed_ns, recover->kept_folder ? settings_of(recover)->disk_bytes : 0);
    for (size_t i = 0; i < domain->snapshots.spent.len; i++)
        *GW_PUSH(recover->spent) = domain->snapshots.spent.at[i];
    domain->snapshots.spent.len = 0;
}

/* A recorder whose consumer is in doubt is left as an orphan, for a later proof or a later run. */
static void drop_closed(struct gw_recover *recover)
{
    for (size_t i = recover->domains.len; i--;) {
        struct gw_domain *domain = recover->domains.at[i];
        if (domain->source || choose_request(recover, domain, 0))
            continue;
        recover->has_abandoned |= domain->current.name[0] || domain->old.name[0];
        take_spent(recover, domain);
        if (domain->folder && !recover->kept_folder)
            *GW_PUSH(recover->spent) = (struct gw_spent){ gw_strdup(domain->folder) };
        gw_domain_free(domain);
        recover->domains.at[i] = recover->domains.at[--recover->domains.len];
    }
}

static void on_look(uv_timer_t *timer)
{
    act(timer->data, uv_now(timer->loop));
}

static void act(struct gw_recover *recover, uint64_t now_ms)
{
    if (recover->is_busy)
        return;
    drop_closed(recover);
    const char *orphan = find_orphan(recover);
    bool is_waiting_for_proof = orphan;
    for (size_t i = 0; (orphan || settings_of(recover)->recover) && i < recover->domains.len; i++) {
        struct gw_domain *domain = recover->domains.at[(recover->turn + i) % recover->domains.len];
        if (domain->source) {
            gw_proof_look(&domain->proof, domain->source, domain->is_kernel, now_ms);
            domain->is_in_doubt = gw_proof_is_overdue(&domain->proof, now_ms);
            take_spent(recover, domain);
            is_waiting_for_proof |= domain->snapshots.are_coming && gw_domain_is_waiting(domain);
        }
        if (!choose_request(recover, domain, now_ms))
            continue;
        is_waiting_for_proof = true;
        if (may_send(recover, domain, now_ms) && prepare_request(recover, domain, now_ms)) {
            if (recover->request.action == GW_FLIGHT_DESTROY)
                note_cleared(recover, recover->request.name);
            recover->turn += i + 1;
            submit(recover, domain, true, now_ms);
            return;
        }
    }
    if (orphan && may_clear(recover, now_ms)) {
        recover->request.action = GW_FLIGHT_DESTROY;
        snprintf(recover->request.name, sizeof recover->request.name, "%s", orphan);
        note_cleared(recover, orphan);
        submit(recover, NULL, true, now_ms);
    } else if (recover->spent.len) {
        submit(recover, NULL, false, now_ms);
    } else if (is_waiting_for_proof) {
        recover->waiting_ms = recover->waiting_ms ? recover->waiting_ms : now_ms;
        if (now_ms - recover->waiting_ms < EAGER_MS)
            uv_timer_start(&recover->look, on_look, LOOK_MS, 0);
    } else {
        recover->waiting_ms = 0;
    }
}

void gw_recover_tick(struct gw_recover *recover, uint64_t now_ms)
{
    act(recover, now_ms);
}

static void act_soon(struct gw_recover *recover)
{
    if (!recover->is_stopped)
        uv_timer_start(&recover->look, on_look, 0, 0);
}

static void on_source_open(void *ctx, struct gw_source *source)
{
    struct gw_recover *recover = ctx;
    for (int is_kernel = 0; source->live && gw_local_name_of(source) && is_kernel < 2; is_kernel++) {
        struct gw_domain *domain = *GW_PUSH(recover->domains) = GW_NEW(struct gw_domain);
        *domain = (struct gw_domain){
            .service = recover->service, .source = source, .name = gw_strdup(source->name), .is_kernel = is_kernel
        };
    }
    if (settings_of(recover)->recover && source->live && !gw_local_name_of(source))
        gw_say("%s: no flight recorder, since it is traced on another host", source->name);
}

static void on_source_close(void *ctx, struct gw_source *source)
{
    struct gw_recover *recover = ctx;
    for (size_t i = 0; i < recover->domains.len; i++) {
        struct gw_domain *domain = recover->domains.at[i];
        if (domain->source != source)
            continue;
        domain->source = NULL;
        domain->is_in_doubt &= source->live->state != GW_LIVE_ENDED;
        if (domain->is_in_doubt && domain->current.name[0])
            gw_say(
                "%s: its consumer daemon gives no sign of life, so the session %s is left for later; to destroy it now "
                "would hold up programs that start",
                domain->name, domain->current.name);
    }
    act_soon(recover);
}

static void on_trace_open(void *ctx, struct gw_follower *follower)
{
    struct gw_domain *domain = domain_of(ctx, follower);
    if (domain && gw_domain_is_recovered(domain))
        gw_follower_splice(follower, &domain->snapshots);
}

static void on_packet_in(void *ctx, struct gw_follower *follower, const struct gw_stream_status *stream,
                         struct gw_packet *packet)
{
    struct gw_domain *domain = follower->snapshots ? domain_of(ctx, follower) : NULL;
    if (domain)
        gw_ring_gauge_packet(&domain->gauge, stream, &packet->info, settings_of(ctx)->recover == GW_RECOVER_SCHEDULER);
}

static void on_gaps(void *ctx, struct gw_follower *follower, struct gw_gap *gaps, size_t count)
{
    (void)gaps, (void)count;
    struct gw_recover *recover = ctx;
    recover->waiting_ms = 0;
    if (follower->snapshots && !uv_is_active((uv_handle_t *)&recover->look))
        act_soon(recover);
}

struct gw_recover *gw_recover_new(struct gw_control_service *service)
{
    struct gw_recover *recover = GW_NEW(struct gw_recover);
    recover->job = (struct gw_job){ run_job, on_job_done };
    recover->service = service;
    recover->started_ms = uv_now(service->opts.loop);
    recover->look.data = recover;
    uv_timer_init(service->opts.loop, &recover->look);
    *GW_PUSH(service->opts.analysis->observers) = (struct gw_observer){ .ctx = recover,
                                                                        .on_source_open = on_source_open,
                                                                        .on_source_close = on_source_close,
                                                                        .on_trace_open = on_trace_open,
                                                                        .on_packet_in = on_packet_in,
                                                                        .on_gaps = on_gaps };
    return recover;
}

void gw_recover_keep(struct gw_recover *recover, const char *folder)
{
    recover->kept_folder = gw_format("%s-recorder", folder);
}

void gw_recover_note_flushed(struct gw_recover *recover)
{
    for (size_t i = 0; i < recover->domains.len; i++)
        recover->domains.at[i]->proof.is_flushed = true;
}

bool gw_recover_is_preparing(const struct gw_recover *recover)
{
    for (size_t i = 0; i < recover->domains.len; i++)
        if (gw_domain_is_recovered(recover->domains.at[i]) && !recover->domains.at[i]->has_tried)
            return true;
    return false;
}

bool gw_recover_is_waiting(const struct gw_recover *recover)
{
    for (size_t i = 0; recover && i < recover->domains.len; i++) {
        const struct gw_domain *domain = recover->domains.at[i];
        if (domain->source && domain->snapshots.are_coming && gw_domain_is_waiting(domain))
            return true;
    }
    return false;
}

void gw_recover_stop(struct gw_recover *recover)
{
    recover->is_stopped = true;
    uv_close((uv_handle_t *)&recover->look, NULL);
}

void gw_recover_free(struct gw_recover *recover)
{
    for (size_t i = 0; i < recover->domains.len; i++) {
        struct gw_domain *domain = recover->domains.at[i];
        take_spent(recover, domain);
        if (domain->folder && !recover->kept_folder)
            gw_folder_remove(domain->folder);
        gw_domain_free(domain);
    }
    recover->has_request = false;
    run_job(&recover->job);
    for (size_t i = 0; i < recover->cleared.len; i++)
        free(recover->cleared.at[i]);
    free(recover->cleared.at);
    free(recover->spent.at);
    free(recover->domains.at);
    free(recover->kept_folder);
    free(recover);
}
