#include "monitor/output/log_tail.h"

#include "monitor/format/json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define TAIL_BYTES (64 << 20) /* More than is written between two commits. */
#define STARTS(line, type) (strncmp(line, "{\"type\":\"" type "\"", sizeof "{\"type\":\"" type "\"" - 1) == 0)

/* A model may name a field as it likes, but the record's own comes after it. */
static const char *find_last(const char *line, const char *key)
{
    const char *last = NULL;
    for (const char *at = line; (at = strstr(at, key)); at++)
        last = at;
    return last;
}

/* A hash of the part of a line that tells its lane, its thread or its record from every other. */
static uint64_t key_of(const char *line)
{
    const char *end = STARTS(line, "interval") ? find_last(line, GW_KEY("state"))
                      : STARTS(line, "thread") ? strstr(line, GW_KEY("comm"))
                      : STARTS(line, "alert")  ? strstr(line, GW_KEY("time"))
                                               : NULL;
    return gw_hash_bytes(line, end ? (size_t)(end - line) : strlen(line));
}

static uint64_t id_in(const char *line)
{
    const char *id = strstr(line, GW_KEY("id") "\"");
    return id ? strtoull(strchr(id, ':') + 2, NULL, 16) : 0;
}

/* One trace's ids can recur in another. */
static uint64_t key_of_id(const char *line, uint64_t id)
{
    const char *origin = strstr(line, GW_KEY("source")), *end = origin ? strstr(origin, GW_KEY("id")) : NULL;
    return gw_hash(end ? gw_hash_bytes(origin, (size_t)(end - origin)) : 0, id);
}

static void note_line(struct gw_log_tail *tail, const char *line)
{
    const bool is_instant = STARTS(line, "inferred") || STARTS(line, "incoherence");
    const char *time = find_last(line, is_instant ? GW_KEY("time_ns") : GW_KEY("end_ns"));
    const int64_t end_ns = time ? strtoll(strchr(time, ':') + 1, NULL, 10) : 0;
    tail->last_ns = GW_MAX(tail->last_ns, end_ns);
    gw_ends_note(&tail->marks, key_of(line), end_ns);
    if (STARTS(line, "incoherence"))
        gw_ends_note(&tail->marks, key_of_id(line, id_in(line)), 0);
}

/* Returns how many bytes that took: all that were allowed, if there is no such file. */
static off_t read_end(struct gw_log_tail *tail, const char *path, off_t bytes)
{
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return bytes;
    bytes = GW_MIN(bytes, status.st_size);
    char *line = NULL;
    size_t room = 0;
    fseeko(file, status.st_size - bytes, SEEK_SET);
    for (ssize_t len; (len = getline(&line, &room, file)) > 0;)
        if (len > 2 && strcmp(line + len - 2, "}\n") == 0)
            note_line(tail, line);
    free(line);
    fclose(file);
    return bytes;
}

static bool is_later(const struct gw_log_tail *tail, enum gw_record_type type, const void *record)
{
    if (type == GW_OUT_INTERVAL)
        return ((const struct gw_interval *)record)->begin_ns >= tail->last_ns;
    if (type == GW_OUT_INFERRED)
        return ((const struct gw_inferred *)record)->guess.time_ns > tail->last_ns;
    return type == GW_OUT_SUMMARY;
}

/* Two runs can repair one incoherence with different guesses. The log keeps the first repair. */
static bool is_rival(struct gw_log_tail *tail, enum gw_record_type type, const void *record, const char *line)
{
    if ((type != GW_OUT_INCOHERENCE && type != GW_OUT_INFERRED) ||
        gw_ends_get(&tail->marks, key_of_id(line, id_in(line))) == GW_TIME_MIN)
        return false;
    const struct gw_links *links = type == GW_OUT_INCOHERENCE ? &((const struct gw_incoherence *)record)->links : NULL;
    for (size_t i = 0; links && i < links->count; i++)
        gw_ends_note(&tail->marks, key_of_id(line, links->ids[i]), 0);
    return true;
}

static const void *admit(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct gw_log_tail *tail = ctx;
    if (is_later(tail, type, record))
        return record;
    tail->line.len = 0;
    gw_format_json(&tail->line, type, origin, record);
    const int64_t mark_ns = gw_ends_get(&tail->marks, key_of(gw_text_string(&tail->line)));
    if (type == GW_OUT_INTERVAL)
        return gw_interval_from(record, mark_ns, &tail->part.interval);
    if (type == GW_OUT_THREAD)
        return gw_thread_from(record, mark_ns, &tail->part.thread);
    return mark_ns == GW_TIME_MIN && !is_rival(tail, type, record, gw_text_string(&tail->line)) ? record : NULL;
}

void gw_log_tail_attach(struct gw_log_tail *tail, struct gw_output *output)
{
    const char *path = output->opts.log_path;
    off_t left = path ? TAIL_BYTES - read_end(tail, path, TAIL_BYTES) : 0;
    for (uint64_t age = 1; left && age <= output->opts.rotation.files_kept; age++) {
        char *older = gw_format("%s.%" PRIu64, path, age);
        left -= read_end(tail, older, left);
        free(older);
    }
    if (tail->marks.ends_ns.len)
        output->log_filter = (struct gw_log_filter){ tail, admit };
}

void gw_log_tail_detach(struct gw_log_tail *tail, struct gw_output *output)
{
    output->log_filter = (struct gw_log_filter){ 0 };
    gw_ends_fini(&tail->marks);
    free(tail->line.at);
}
