/* Records as a Perfetto trace. Its scheduler tracks cannot say how sure they are, so tracks beside them do. */
#include "monitor/answers/filter.h"
#include "monitor/export/protobuf.h"
#include "monitor/export/schedule.h"
#include "monitor/format/models.h"
#include "monitor/format/words.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define OVERLAPS_MAX 32 /* Tracks of one name. */

/* Field numbers, from Perfetto's protos/perfetto/trace and its folder track_event. */
enum { TRACE_PACKET = 1 };
enum { PACKET_TIMESTAMP = 8, PACKET_SEQUENCE_ID = 10, PACKET_TRACK_EVENT = 11, PACKET_TRACK_DESCRIPTOR = 60 };
enum { TRACK_UUID = 1, TRACK_NAME = 2, TRACK_PROCESS = 3, TRACK_THREAD = 4, TRACK_PARENT_UUID = 5 };
enum { PROCESS_PID = 1, PROCESS_NAME = 6 };
enum { THREAD_PID = 1, THREAD_TID = 2 };
enum { EVENT_ANNOTATION = 4, EVENT_TYPE = 9, EVENT_TRACK_UUID = 11, EVENT_NAME = 23 };
enum { ANNOTATION_UINT = 3, ANNOTATION_DOUBLE = 5, ANNOTATION_STRING = 6, ANNOTATION_NAME = 10 };
enum event_type { SLICE_BEGIN = 1, SLICE_END, INSTANT };

struct track {
    int64_t end_ns;
    uint32_t overflow; /* The track of the same name for slices that overlap this one's. 0 if there is none. */
    int64_t tid;       /* Of a thread's own track, and else 0. */
    char comm[GW_COMM_BYTES];
};

struct perfetto {
    struct gw_export_job *job;
    int64_t from_ns, to_ns;
    GW_VECTOR(struct track) tracks; /* A track's uuid is its index plus one. */
    struct gw_map uuid_of_key;
    struct gw_text name;
    size_t packet, message; /* Those that are open. */
    struct gw_schedule schedule;
    char *scheduled_source;
    struct gw_error *err;
};

static void begin_packet(struct perfetto *perfetto, unsigned field, int64_t time_ns)
{
    struct gw_text *out = &perfetto->job->out;
    perfetto->packet = gw_proto_begin(out, TRACE_PACKET);
    if (field == PACKET_TRACK_EVENT)
        gw_proto_number(out, PACKET_TIMESTAMP, (uint64_t)time_ns);
    gw_proto_number(out, PACKET_SEQUENCE_ID, 1);
    perfetto->message = gw_proto_begin(out, field);
}

static void end_packet(struct perfetto *perfetto)
{
    gw_proto_end(&perfetto->job->out, perfetto->message);
    gw_proto_end(&perfetto->job->out, perfetto->packet);
}

static uint32_t begin_track(struct perfetto *perfetto)
{
    *GW_PUSH(perfetto->tracks) = (struct track){ 0 };
    begin_packet(perfetto, PACKET_TRACK_DESCRIPTOR, 0);
    gw_proto_number(&perfetto->job->out, TRACK_UUID, perfetto->tracks.len);
    return (uint32_t)perfetto->tracks.len;
}

static uint32_t add_track(struct perfetto *perfetto, uint32_t parent, const char *name)
{
    const uint32_t uuid = begin_track(perfetto);
    gw_proto_text(&perfetto->job->out, TRACK_NAME, name, SIZE_MAX);
    if (parent)
        gw_proto_number(&perfetto->job->out, TRACK_PARENT_UUID, parent);
    end_packet(perfetto);
    return uuid;
}

static uint32_t find_track(struct perfetto *perfetto, uint32_t parent, const char *name)
{
    const uint64_t key = gw_hash(gw_hash_bytes(name, strlen(name)), parent);
    if (gw_map_get(&perfetto->uuid_of_key, key) == GW_NONE)
        gw_map_put(&perfetto->uuid_of_key, key, add_track(perfetto, parent, name));
    return gw_map_get(&perfetto->uuid_of_key, key);
}

static uint32_t find_thread(struct perfetto *perfetto, const struct gw_subject *subject)
{
    struct gw_text *out = &perfetto->job->out;
    if (gw_map_get(&perfetto->uuid_of_key, (uint64_t)subject->tid) == GW_NONE) {
        gw_map_put(&perfetto->uuid_of_key, (uint64_t)subject->tid, begin_track(perfetto));
        const size_t thread = gw_proto_begin(out, TRACK_THREAD);
        gw_proto_number(out, THREAD_PID, (uint64_t)subject->tid);
        gw_proto_number(out, THREAD_TID, (uint64_t)subject->tid);
        gw_proto_end(out, thread);
        end_packet(perfetto);
    }
    const uint32_t uuid = gw_map_get(&perfetto->uuid_of_key, (uint64_t)subject->tid);
    struct track *track = &perfetto->tracks.at[uuid - 1];
    track->tid = subject->tid;
    if (subject->comm)
        memcpy(track->comm, subject->comm, GW_MIN(strnlen(subject->comm, GW_COMM_BYTES) + 1, GW_COMM_BYTES));
    return uuid;
}

/* The store does not know a thread's process, so each stands as its own, under its last name. */
static void name_processes(struct perfetto *perfetto)
{
    struct gw_text *out = &perfetto->job->out;
    for (size_t i = 0, count = perfetto->tracks.len; i < count && gw_export_spill(perfetto->job); i++) {
        const struct track thread = perfetto->tracks.at[i];
        if (!thread.tid)
            continue;
        begin_track(perfetto);
        const size_t process = gw_proto_begin(out, TRACK_PROCESS);
        gw_proto_number(out, PROCESS_PID, (uint64_t)thread.tid);
        gw_proto_text(out, PROCESS_NAME, thread.comm, GW_COMM_BYTES);
        gw_proto_end(out, process);
        end_packet(perfetto);
    }
}

static uint32_t find_cpu(struct perfetto *perfetto, const struct gw_origin *origin, uint32_t cpu)
{
    char name[32] = "no CPU";
    if (cpu != GW_NONE)
        snprintf(name, sizeof name, "CPU %" PRIu32, cpu);
    return find_track(perfetto, find_track(perfetto, 0, origin->source), name);
}

/* The slices of one track must not cross. Perfetto shows tracks of one name and parent as one. */
static uint32_t find_room(struct perfetto *perfetto, uint32_t parent, const char *name, int64_t begin_ns,
                          int64_t end_ns)
{
    uint32_t uuid = find_track(perfetto, parent, name);
    for (size_t i = 1; i < OVERLAPS_MAX && perfetto->tracks.at[uuid - 1].end_ns > begin_ns; i++) {
        if (!perfetto->tracks.at[uuid - 1].overflow) {
            const uint32_t added = add_track(perfetto, parent, name);
            perfetto->tracks.at[uuid - 1].overflow = added;
        }
        uuid = perfetto->tracks.at[uuid - 1].overflow;
    }
    perfetto->tracks.at[uuid - 1].end_ns = GW_MAX(perfetto->tracks.at[uuid - 1].end_ns, end_ns);
    return uuid;
}

/* It is named perfetto->name, and left open for annotations. */
static void begin_event(struct perfetto *perfetto, enum event_type type, uint32_t track, int64_t time_ns)
{
    struct gw_text *out = &perfetto->job->out;
    begin_packet(perfetto, PACKET_TRACK_EVENT, GW_CLAMP(time_ns, perfetto->from_ns, perfetto->to_ns));
    gw_proto_number(out, EVENT_TYPE, type);
    gw_proto_number(out, EVENT_TRACK_UUID, track);
    if (type != SLICE_END)
        gw_proto_text(out, EVENT_NAME, gw_text_string(&perfetto->name), SIZE_MAX);
    perfetto->name.len = 0;
}

static void end_slice(struct perfetto *perfetto, uint32_t track, int64_t end_ns)
{
    end_packet(perfetto);
    begin_event(perfetto, SLICE_END, track, end_ns);
    end_packet(perfetto);
}

static size_t begin_note(struct gw_text *out, const char *name)
{
    const size_t note = gw_proto_begin(out, EVENT_ANNOTATION);
    gw_proto_text(out, ANNOTATION_NAME, name, SIZE_MAX);
    return note;
}

static void note_text(struct gw_text *out, const char *name, const char *text)
{
    if (!text || !text[0])
        return;
    const size_t note = begin_note(out, name);
    gw_proto_text(out, ANNOTATION_STRING, text, SIZE_MAX);
    gw_proto_end(out, note);
}

static void note_count(struct gw_text *out, const char *name, uint64_t count)
{
    if (count == GW_COUNT_UNKNOWN)
        return;
    const size_t note = begin_note(out, name);
    gw_proto_number(out, ANNOTATION_UINT, count);
    gw_proto_end(out, note);
}

static void note_confidence(struct gw_text *out, float confidence)
{
    const size_t note = begin_note(out, "confidence");
    gw_proto_real(out, ANNOTATION_DOUBLE, gw_confidence_thousandths(confidence) / 1000.0);
    gw_proto_end(out, note);
}

static void note_gap(struct gw_text *out, uint64_t gap)
{
    char id[17];
    snprintf(id, sizeof id, "%016" PRIx64, gap);
    note_text(out, "gap", gap ? id : NULL);
}

static void put_gap(struct perfetto *perfetto, const struct gw_origin *origin, const struct gw_gap *gap)
{
    struct gw_text *out = &perfetto->job->out;
    const uint32_t track =
        find_room(perfetto, find_cpu(perfetto, origin, gap->cpu), "gaps", gap->begin_ns, gap->end_ns);
    gw_text_printf(&perfetto->name, "gap: %s", gw_cause_name(gap->cause));
    begin_event(perfetto, SLICE_BEGIN, track, gap->begin_ns);
    note_gap(out, gap->id);
    note_text(out, "channel", gap->channel);
    note_count(out, "events_lost", gap->events_lost);
    note_count(out, "packets_lost", gap->packets_lost);
    end_slice(perfetto, track, gap->end_ns);
}

static void put_recovery(struct perfetto *perfetto, const struct gw_origin *origin, const struct gw_recovery *it)
{
    struct gw_text *out = &perfetto->job->out;
    const uint32_t track =
        find_room(perfetto, find_cpu(perfetto, origin, it->cpu), "recoveries", it->begin_ns, it->end_ns);
    gw_text_put(&perfetto->name, gw_words_recovery(it->result));
    begin_event(perfetto, SLICE_BEGIN, track, it->begin_ns);
    note_gap(out, it->gap);
    note_text(out, "result", gw_recovery_result_name(it->result));
    note_count(out, "events_recovered", it->events_recovered);
    end_slice(perfetto, track, it->end_ns);
}

static void put_incoherence(struct perfetto *perfetto, const struct gw_origin *origin, const struct gw_incoherence *it)
{
    struct gw_text *out = &perfetto->job->out;
    const uint32_t track = find_track(perfetto, find_cpu(perfetto, origin, it->cpu), "incoherences");
    gw_text_printf(&perfetto->name, "incoherence: %s", it->event);
    begin_event(perfetto, INSTANT, track, it->time_ns);
    gw_words_incoherence(&perfetto->name, it);
    note_text(out, "meaning", gw_text_string(&perfetto->name));
    perfetto->name.len = 0;
    note_text(out, "model", it->subject.model);
    note_count(out, "tid", (uint64_t)it->subject.tid);
    note_text(out, "believed", gw_words_state(it->state, &it->detail).text);
    note_gap(out, it->gap);
    end_packet(perfetto);
}

static void put_inferred(struct perfetto *perfetto, const struct gw_origin *origin, const struct gw_inferred *it)
{
    struct gw_text *out = &perfetto->job->out;
    const uint32_t track = find_track(perfetto, find_cpu(perfetto, origin, it->guess.cpu), "inferred events");
    gw_text_printf(&perfetto->name, "inferred: %s", it->name);
    begin_event(perfetto, INSTANT, track, it->guess.time_ns);
    note_confidence(out, it->guess.confidence);
    note_count(out, "tid", (uint64_t)it->tid);
    gw_export_fields(&perfetto->name, it->fields, it->field_count);
    note_text(out, "fields", gw_text_string(&perfetto->name));
    perfetto->name.len = 0;
    note_gap(out, it->guess.gap);
    end_packet(perfetto);
}

/* Perfetto draws these two from the schedule. */
static bool is_scheduled(enum gw_kernel_model model)
{
    return model == GW_MODEL_THREAD || model == GW_MODEL_CPU;
}

static uint32_t find_lane(struct perfetto *perfetto, const struct gw_origin *origin, const struct gw_interval *interval,
                          enum gw_kernel_model model)
{
    const struct gw_subject *subject = &interval->subject;
    const char *name = is_scheduled(model) ? "certainty" : subject->model;
    uint32_t parent;
    if (model == GW_MODEL_THREAD || model == GW_MODEL_SYSCALL) {
        parent = find_thread(perfetto, subject);
    } else if (gw_model_is_per_cpu(model)) {
        parent = find_cpu(perfetto, origin, subject->cpu);
    } else {
        parent = find_track(perfetto, find_track(perfetto, 0, origin->source), subject->model);
        gw_text_printf(&perfetto->name, "%s ", origin->trace);
        gw_export_value(&perfetto->name, &subject->key);
        name = gw_text_string(&perfetto->name);
    }
    const uint32_t track = find_room(perfetto, parent, name, interval->begin_ns, interval->end_ns);
    perfetto->name.len = 0;
    return track;
}

static bool is_plain(const struct gw_interval *interval, enum gw_kernel_model model)
{
    if (is_scheduled(model))
        return interval->certainty == GW_CERTAIN;
    return gw_is_known(interval->certainty) && gw_model_is_activity(model) && strcmp(interval->state, "none") == 0;
}

static void schedule(struct perfetto *perfetto, const struct gw_origin *origin, struct gw_interval interval)
{
    if (!perfetto->scheduled_source)
        perfetto->scheduled_source = gw_strdup(origin->source);
    interval.begin_ns = GW_MAX(interval.begin_ns, perfetto->from_ns);
    interval.end_ns = GW_MIN(interval.end_ns, perfetto->to_ns);
    const uint64_t key = gw_hash(gw_hash_bytes(origin->trace, strlen(origin->trace)), (uint64_t)interval.subject.tid);
    if (strcmp(perfetto->scheduled_source, origin->source) != 0)
        gw_error_add(perfetto->err,
                     "a Perfetto trace has one schedule, and both \"%s\" and \"%s\" have one; choose with --source",
                     perfetto->scheduled_source, origin->source);
    else if (interval.begin_ns < interval.end_ns && !gw_schedule_add(&perfetto->schedule, key, &interval))
        gw_error_add(
            perfetto->err,
            "the threads change state more than %s times, which is the limit; choose a part with --from and --to",
            gw_words_count(GW_SCHEDULE_CHANGES_MAX).text);
}

/* The schedule can name a waker only if it is a thread. */
static void put_wakeup(struct perfetto *perfetto, uint32_t thread, const struct gw_interval *interval)
{
    const struct gw_waker *waker = interval->causes ? &interval->causes->waker : NULL;
    if (!waker || waker->kind == GW_WAKER_NONE || waker->kind == GW_WAKER_THREAD ||
        interval->begin_ns < perfetto->from_ns)
        return;
    const uint32_t track = find_track(perfetto, thread, "wake-ups");
    gw_text_printf(&perfetto->name, "woken by %s", gw_words_waker(waker, NULL).text);
    begin_event(perfetto, INSTANT, track, interval->begin_ns);
    note_text(&perfetto->job->out, "certainty", gw_certainty_name(waker->certainty));
    end_packet(perfetto);
}

static void put_interval(struct perfetto *perfetto, const struct gw_origin *origin, const struct gw_interval *interval)
{
    const enum gw_kernel_model model = gw_model_number(interval->subject.model);
    if (model == GW_MODEL_THREAD) {
        put_wakeup(perfetto, find_thread(perfetto, &interval->subject), interval);
        schedule(perfetto, origin, *interval);
    }
    if (is_plain(interval, model))
        return;
    const uint32_t track = find_lane(perfetto, origin, interval, model);
    if (interval->certainty == GW_INFERRED || interval->certainty == GW_RECOVERED)
        gw_text_printf(&perfetto->name, "%s: ", gw_certainty_name(interval->certainty));
    gw_text_put(&perfetto->name, gw_words_doing(interval->subject.model, interval->state, &interval->detail).text);
    begin_event(perfetto, SLICE_BEGIN, track, interval->begin_ns);
    if (interval->certainty == GW_INFERRED)
        note_confidence(&perfetto->job->out, interval->confidence);
    end_slice(perfetto, track, interval->end_ns);
}

static bool on_record(void *ctx, const struct gw_stored *stored)
{
    struct perfetto *perfetto = ctx;
    if (stored->type == GW_OUT_INTERVAL)
        put_interval(perfetto, stored->origin, stored->record);
    else if (stored->type == GW_OUT_INFERRED)
        put_inferred(perfetto, stored->origin, stored->record);
    else if (stored->type == GW_OUT_INCOHERENCE)
        put_incoherence(perfetto, stored->origin, stored->record);
    else if (stored->type == GW_OUT_GAP)
        put_gap(perfetto, stored->origin, stored->record);
    else if (stored->type == GW_OUT_RECOVERY)
        put_recovery(perfetto, stored->origin, stored->record);
    perfetto->job->records++;
    return gw_export_spill(perfetto->job) && !perfetto->err->text[0];
}

int gw_export_perfetto(struct gw_export_job *job, struct gw_error *err)
{
    const struct gw_filter *filter = &job->filter;
    /* Its times have no sign. */
    struct perfetto perfetto = { job, GW_MAX(filter->from_ns, 0),
                                 gw_filter_has_window(filter) ? GW_MAX(filter->to_ns, 0) : GW_TIME_MAX, .err = err };
    if (gw_store_read(job->store, filter, on_record, &perfetto, err) == 0 && !err->text[0]) {
        name_processes(&perfetto);
        gw_schedule_write(&perfetto.schedule, job);
        if (perfetto.scheduled_source &&
            (filter->tid_count || filter->comm_count || filter->cpu_count || filter->certainties))
            gw_say("where the filter left something out, a CPU looks idle and a thread asleep");
    }
    gw_schedule_fini(&perfetto.schedule);
    gw_map_fini(&perfetto.uuid_of_key);
    free(perfetto.tracks.at);
    free(perfetto.name.at);
    free(perfetto.scheduled_source);
    return err->text[0] ? -1 : 0;
}
