#include "transport/control/resizing.h"

#include "core/clock.h"
#include "core/file.h"
#include "transport/control/consumers.h"
#include "transport/control/helper.h"
#include "transport/control/load.h"
#include "transport/control/queries.h"
#include "transport/control/recording.h"
#include "transport/control/resizing_xml.h"
#include "transport/control/saved.h"
#include "transport/succession.h"

#include <inttypes.h>
#include <lttng/lttng.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* Both sessions run for this long, and for two ticks of the timer that flushes them, so that a reader finds the new
 * one and gets events that both hold. */
#define OVERLAP_MS 1500
#define OVERLAP_MS_MAX 10000
#define DESTROY_PATIENCE_MS 1500 /* For its memory. Its name is free at once. */
#define IDS_SKIPPED 6
#define PAUSED_POLL_MS 200

enum step { OVER, LOAD, START, RETIRE };

/* The helper's. Each hand-over goes from `old` to `new`. */
static struct {
    enum step step;
    struct gw_resize_plan plan;
    struct gw_resize_status status;
    char *xml;
    size_t xml_len;
    struct gw_local_session settings;
    struct gw_session_row old, new;
} resize;

static bool is_there(const struct gw_session_row *session)
{
    return session->created_s && gw_query_created_s(session->name) == session->created_s;
}

static int destroy(const struct gw_session_row *session, struct gw_error *err)
{
    const int rc = is_there(session) ? gw_session_destroy(session->name, DESTROY_PATIENCE_MS) : 0;
    return rc < 0 ? gw_lttng_fail(err, rc) : 0;
}

uint64_t gw_resize_channel_bytes(const struct gw_resize_plan *plan, const struct gw_local_channel *channel)
{
    const double sets = channel->is_kernel ? 1 : (double)GW_MAX(plan->user_sets, 1);
    return (uint64_t)GW_MIN(sets * (double)gw_local_channel_bytes(channel), 0x1p62);
}

static uint64_t bytes_of(const struct gw_local_session *session, bool with_kernel)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < session->channels.len; i++)
        if (with_kernel || !session->channels.at[i].is_kernel)
            bytes = gw_add_saturated(bytes, gw_resize_channel_bytes(&resize.plan, &session->channels.at[i]));
    return bytes;
}

/* The daemon lists the events of one program after another. */
static size_t count_programs(void)
{
    struct lttng_handle *handle =
        gw_checked(lttng_create_handle(NULL, &(struct lttng_domain){ .type = LTTNG_DOMAIN_UST }));
    struct lttng_event *events = NULL;
    size_t count = 0;
    for (int i = 0, len = lttng_list_tracepoints(handle, &events); i < len; i++)
        count += !i || events[i].pid != events[i - 1].pid;
    free(events);
    lttng_destroy_handle(handle);
    return count;
}

static uint64_t available_bytes(void)
{
    char *text = gw_file_load("/proc/meminfo", 1 << 16, &(size_t){ 0 }, &(struct gw_error){ 0 });
    const char *line = text ? strstr(text, "MemAvailable:") : NULL;
    const uint64_t bytes = line ? strtoull(strchr(line, ' '), NULL, 10) << 10 : UINT64_MAX;
    free(text);
    return bytes;
}

/* LTTng starts a session without a word even if it can give a program no buffers. */
static int check_memory(uint64_t old_bytes, uint64_t old_user_bytes, struct gw_error *err)
{
    struct statvfs shared;
    const uint64_t halves[] = { bytes_of(&resize.settings, true), bytes_of(&resize.settings, false) };
    const uint64_t rooms[] = {
        gw_add_saturated(available_bytes(), old_bytes),
        statvfs("/dev/shm", &shared) < 0 ? UINT64_MAX : (uint64_t)shared.f_bavail * shared.f_frsize + old_user_bytes,
    };
    for (size_t i = 0; i < GW_COUNT(rooms); i++)
        if (halves[i] > rooms[i] / 2)
            return GW_FAIL(err,
                           "two copies of %" PRIu64 " MiB must run side by side, and %s has room for %" PRIu64 " MiB",
                           halves[i] >> 20, i ? "/dev/shm" : "the memory", rooms[i] >> 20);
    return 0;
}

bool gw_channel_size_apply(const struct gw_channel_size *size, struct gw_local_channel *channel)
{
    if ((size->name[0] && strcmp(size->name, channel->name) != 0) ||
        (channel->is_kernel ? size->is_user_only : size->is_kernel_only))
        return false;
    channel->subbuf_bytes = GW_MAX(channel->subbuf_bytes << size->doubles, size->subbuf_bytes);
    channel->subbuf_count = GW_MAX(channel->subbuf_count, size->subbuf_count);
    channel->read_timer_us = size->read_timer_us ? size->read_timer_us : channel->read_timer_us;
    return true;
}

static uint64_t hash_of(const struct gw_local_session *session)
{
    uint64_t hash = session->live_timer_us;
    for (size_t i = 0; i < session->channels.len; i++) {
        const struct gw_local_channel *channel = &session->channels.at[i];
        hash = gw_hash(gw_hash(gw_hash(hash, channel->subbuf_bytes), channel->subbuf_count), channel->read_timer_us);
    }
    return hash;
}

/* Returns whether anything is to change. */
static int apply_plan(struct gw_error *err)
{
    struct gw_local_session *settings = &resize.settings;
    const uint64_t before = hash_of(settings), user_bytes = bytes_of(settings, false);
    resize.status.bytes_before = bytes_of(settings, true);
    if (!settings->channels.len)
        return GW_FAIL(err, "it has no channel");
    for (const struct gw_channel_size *size = resize.plan.channels;
         size < resize.plan.channels + resize.plan.channel_count; size++) {
        bool is_found = false;
        for (size_t i = 0; i < settings->channels.len; i++)
            is_found |= gw_channel_size_apply(size, &settings->channels.at[i]);
        if (!is_found)
            return GW_FAIL(err, "it has no channel \"%s\"; \"lttng list\" names them", size->name);
    }
    if (resize.plan.live_timer_us && !settings->live_timer_us)
        return GW_FAIL(err, "it is not a live session, so --live does not apply");
    settings->live_timer_us = resize.plan.live_timer_us ? resize.plan.live_timer_us : settings->live_timer_us;
    resize.status.bytes_after = bytes_of(settings, true);
    return hash_of(settings) == before ? 0 : check_memory(resize.status.bytes_before, user_bytes, err) < 0 ? -1 : 1;
}

static void forget(void)
{
    free(resize.xml);
    gw_local_session_fini(&resize.settings);
    memset(&resize, 0, sizeof resize);
}

/* A stand-in that is alone is what a failure left, and gets its name back. */
static int find_sessions(struct gw_error *err)
{
    struct gw_session_row named = { 0 }, stand_in = { 0 };
    const int len = (int)gw_lasting_name_len(resize.plan.session);
    snprintf(named.name, sizeof named.name, "%.*s", len, resize.plan.session);
    if (snprintf(stand_in.name, sizeof stand_in.name, "%.*s" GW_STAND_IN_SUFFIX, len, resize.plan.session) >= NAME_MAX)
        return GW_FAIL(err, "its name is too long to add \"" GW_STAND_IN_SUFFIX "\" to");
    if (gw_query_session(&named, err) < 0 || gw_query_session(&stand_in, err) < 0)
        return -1;
    if (named.created_s && stand_in.created_s)
        return GW_FAIL(err, "it is being resized already; if it is not, destroy the session \"%s\"", stand_in.name);
    resize.old = stand_in.created_s ? stand_in : named;
    resize.new = stand_in.created_s ? named : stand_in;
    if (!resize.old.created_s || (resize.plan.created_s && resize.plan.created_s != resize.old.created_s))
        return GW_FAIL(err, "the session daemon lists no such session, and shows one only to its owner and to root");
    return resize.old.is_snapshot ? GW_FAIL(err, "it is in snapshot mode, and a copy would not hold its past") : 0;
}

static int begin(struct gw_error *err)
{
    struct gw_text xml = { 0 };
    const int rc = find_sessions(err) < 0 ? -1 : gw_serve_save(&resize.old, sizeof resize.old, &xml, err);
    resize.xml = xml.at;
    resize.xml_len = xml.len;
    resize.settings.live_timer_us = resize.old.live_timer_us;
    if (rc < 0 || gw_saved_read(&resize.settings, resize.xml, resize.xml_len, err) < 0)
        return -1;
    for (size_t i = 0; !resize.plan.user_sets && i < resize.settings.channels.len; i++)
        resize.plan.user_sets = resize.settings.channels.at[i].is_per_process ? count_programs() : 0;
    const int changes = apply_plan(err);
    resize.step = changes > 0 || (changes == 0 && gw_is_stand_in(resize.old.name)) ? LOAD : OVER;
    resize.status.created_s = resize.old.created_s;
    return changes < 0 ? -1 : 0;
}

/* What loading does not restore. */
static int complete(void)
{
    int rc = 0;
    for (size_t i = 0; rc >= 0 && i < resize.settings.channels.len; i++) {
        const struct gw_local_channel *channel = &resize.settings.channels.at[i];
        if (channel->is_kernel)
            continue;
        struct lttng_domain domain = { .type = LTTNG_DOMAIN_UST,
                                       .buf_type =
                                           channel->is_per_process ? LTTNG_BUFFER_PER_PID : LTTNG_BUFFER_PER_UID };
        struct lttng_handle *handle = gw_checked(lttng_create_handle(resize.new.name, &domain));
        if (!resize.settings.live_timer_us)
            gw_flush_metadata(handle, channel->switch_timer_us ? channel->switch_timer_us : UINT64_MAX);
        rc = channel->is_disabled ? lttng_disable_channel(handle, channel->name) : 0;
        lttng_destroy_handle(handle);
    }
    return rc;
}

/* lttng-relayd 2.13 looks a session up under the relay's own number for it, as if that were the session daemon's. So it
 * lets no session go while the one with that number records, which is most often the next one made. */
static void skip_ids(void)
{
    char name[32];
    snprintf(name, sizeof name, "gapwatch-spacer-%d", getpid());
    for (int i = 0; i < IDS_SKIPPED; i++) {
        struct lttng_session_descriptor *descriptor = gw_checked(lttng_session_descriptor_create(name));
        if (lttng_create_session_ext(descriptor) == LTTNG_OK)
            lttng_destroy_session_no_wait(name);
        lttng_session_descriptor_destroy(descriptor);
    }
}

static int load(struct gw_error *err)
{
    /* A session is known by its name and the second of its creation, and a relay names its folder after both. */
    while (!gw_is_stand_in(resize.new.name) && gw_wall_clock_ns() / GW_NS_PER_S == resize.old.created_s)
        usleep(1000 * PAUSED_POLL_MS);
    skip_ids();
    xmlDoc *saved = gw_checked(gw_xml_read(resize.xml, resize.xml_len, err));
    memcpy(resize.settings.name, resize.new.name, sizeof resize.settings.name);
    gw_resizing_edit(saved, &resize.settings);
    int rc = gw_saved_load(saved, err);
    xmlFreeDoc(saved);
    if (rc < 0)
        return -1;
    resize.new.created_s = gw_query_created_s(resize.new.name);
    resize.new.is_active = resize.old.is_active;
    resize.step = resize.old.is_active ? START : RETIRE;
    return (rc = complete()) < 0 ? gw_lttng_fail(err, rc) : 0;
}

static int start(struct gw_error *err)
{
    const int rc = lttng_start_tracing(resize.new.name);
    uint64_t flush_us = resize.settings.live_timer_us;
    for (size_t i = 0; !resize.settings.live_timer_us && i < resize.settings.channels.len; i++)
        flush_us = GW_MAX(flush_us, resize.settings.channels.at[i].switch_timer_us);
    resize.status.wait_ms = GW_MIN(OVERLAP_MS + 2 * flush_us / 1000, OVERLAP_MS_MAX);
    resize.step = RETIRE;
    return rc < 0 ? gw_lttng_fail(err, rc) : 0;
}

static int retire(struct gw_error *err)
{
    struct gw_session_row found = resize.new;
    if (gw_query_session(&found, err) < 0)
        return -1;
    if (found.created_s != resize.new.created_s || found.is_active != resize.new.is_active)
        return GW_FAIL(err, "something else has stopped or destroyed the copy");
    if (destroy(&resize.old, err) < 0)
        return -1;
    gw_recording_replace(resize.old.name, resize.old.created_s, resize.new.name, resize.new.created_s);
    const struct gw_session_row gone = resize.old;
    resize.old = resize.new;
    resize.new = gone;
    resize.new.created_s = 0;
    resize.status.is_changed = true;
    resize.step = gw_is_stand_in(resize.old.name) ? LOAD : OVER;
    if (resize.step == OVER)
        resize.status.created_s = resize.old.created_s;
    return 0;
}

static int step(struct gw_error *err)
{
    const enum step taken = resize.step;
    resize.status.wait_ms = 0;
    /* Whoever has stopped or destroyed the session wants no copy to go on. */
    struct gw_session_row found = resize.old;
    const bool is_intact = gw_query_session(&found, err) == 0 && found.created_s == resize.old.created_s &&
                           found.is_active == resize.old.is_active;
    if (is_intact && (taken == LOAD ? load(err) : taken == START ? start(err) : retire(err)) == 0)
        return 0;
    destroy(&resize.new, &(struct gw_error){ 0 });
    resize.step = OVER;
    if (!is_intact)
        return err->text[0] ? -1 : GW_FAIL(err, "something else has stopped, started or destroyed it meanwhile");
    gw_error_add(err, "%s",
                 taken == LOAD    ? "cannot make a copy"
                 : taken == START ? "cannot start the copy"
                                  : "cannot hand over");
    if (!gw_is_stand_in(resize.old.name))
        return GW_FAIL(err, "it runs on as it was");
    return GW_FAIL(err, "it runs on under the name \"%s\", until it is resized again", resize.old.name);
}

static int answer(int rc, struct gw_text *reply)
{
    resize.status.is_over = resize.step == OVER;
    gw_text_add(reply, (const char *)&resize.status, sizeof resize.status);
    if (resize.status.is_over)
        forget();
    return rc;
}

int gw_serve_resize(const void *request, size_t len, struct gw_text *reply, struct gw_error *err)
{
    if (len) {
        resize.plan = *(const struct gw_resize_plan *)request;
        return answer(begin(err), reply);
    }
    if (resize.step == OVER)
        return answer(GW_FAIL(err, "it was broken off"), reply);
    if (!gw_consumers_read().is_paused)
        return answer(step(err), reply);
    resize.status.wait_ms = PAUSED_POLL_MS;
    return answer(0, reply);
}

void gw_resize_settle(void)
{
    while (resize.step != OVER) {
        if (gw_consumers_read().is_paused) {
            usleep(1000 * PAUSED_POLL_MS);
        } else if (gw_is_stand_in(resize.old.name)) {
            usleep((useconds_t)(1000 * resize.status.wait_ms));
            step(&(struct gw_error){ 0 });
        } else {
            destroy(&resize.new, &(struct gw_error){ 0 });
            resize.step = OVER;
        }
    }
    forget();
}

static int call(const void *request, size_t len, struct gw_resize_status *status, struct gw_error *err)
{
    const int rc = gw_helper_ask(GW_CALL_RESIZE, request, len, status, sizeof *status, err);
    status->is_over |= rc < 0;
    return rc;
}

int gw_resize_begin(const struct gw_resize_plan *plan, struct gw_resize_status *status, struct gw_error *err)
{
    *status = (struct gw_resize_status){ 0 };
    return call(plan, sizeof *plan, status, err);
}

int gw_resize_step(struct gw_resize_status *status, struct gw_error *err)
{
    return call(NULL, 0, status, err);
}
