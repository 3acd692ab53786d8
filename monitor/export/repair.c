/* `repair` reads each trace twice: to find what is missing, and to copy it. */
#include "monitor/analysis/source.h"
#include "monitor/export/export.h"
#include "monitor/format/words.h"
#include "transport/copy/copy.h"
#include "transport/folder/append.h"
#include "transport/folder/folder.h"
#include "transport/folder/timer_mark.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* One trace's repair. */
struct repair {
    const struct gw_export_settings *settings;
    const struct gw_found_trace *found;
    struct gw_snapshots *snapshots; /* NULL without a recorder. */
    struct gw_healing healing;
    GW_VECTOR(struct gw_insertion) insertions;
    GW_VECTOR(const char *) names;
    struct gw_map index_of_name;
    struct gw_arena arena;
    uint64_t left_out;
    struct gw_error *err;
};

/* The names of events and fields are the trace's, which is closed before the copy is written. */
static const char *keep_name(struct repair *repair, const char *name)
{
    const uint64_t key = gw_hash_text(1, name);
    if (gw_map_get(&repair->index_of_name, key) == GW_NONE) {
        gw_map_put(&repair->index_of_name, key, (uint32_t)repair->names.len);
        *GW_PUSH(repair->names) = gw_arena_strdup(&repair->arena, name);
    }
    return repair->names.at[gw_map_get(&repair->index_of_name, key)];
}

static void on_inferred(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    (void)type, (void)origin;
    struct repair *repair = ctx;
    const struct gw_inferred *inferred = record;
    const struct gw_guess *guess = &inferred->guess;
    const float confidence = (float)gw_confidence_thousandths(guess->confidence) / 1000;
    if (confidence < (float)repair->settings->confidence_min) {
        repair->left_out++;
        return;
    }
    struct gw_known_field *fields = gw_arena_alloc(&repair->arena, inferred->field_count, sizeof *fields);
    size_t count = 0;
    for (const struct gw_datum *datum = inferred->fields; datum < inferred->fields + inferred->field_count; datum++) {
        if (datum->kind > GW_FIELD_TEXT)
            continue;
        struct gw_known_field *field = &fields[count++];
        *field = (struct gw_known_field){ keep_name(repair, datum->name), datum->kind, datum->value };
        if (datum->kind == GW_FIELD_TEXT)
            field->value.text = gw_arena_strndup(&repair->arena, datum->value.text, gw_value_text_len(&datum->value));
    }
    *GW_PUSH(repair->insertions) = (struct gw_insertion){ .name = keep_name(repair, inferred->name),
                                                          .time_ns = guess->time_ns,
                                                          .earliest_ns = guess->earliest_ns,
                                                          .latest_ns = guess->latest_ns,
                                                          .tid = inferred->tid,
                                                          .cpu = guess->cpu,
                                                          .confidence = confidence,
                                                          .fields = fields,
                                                          .field_count = count };
}

static void on_spliced(void *ctx, struct gw_source *source, const struct gw_spliced *spliced)
{
    (void)source;
    gw_healing_take(&((struct repair *)ctx)->healing, spliced);
}

static void on_withdrawn(void *ctx, struct gw_follower *follower, const char *model)
{
    (void)ctx, (void)follower;
    gw_say("the model \"%s\" misses events that no gap explains; if the session has filters or trackers, what "
           "it infers may never have been meant to be recorded",
           model);
}

static void on_trace_open(void *ctx, struct gw_follower *follower)
{
    struct repair *repair = ctx;
    if (follower->info->repaired_by && !repair->err->text[0])
        gw_error_add(repair->err, "it is a repaired copy; repair the original instead");
}

static void on_failure(void *ctx, struct gw_source *source, const struct gw_error *err)
{
    (void)source;
    struct repair *repair = ctx;
    if (!repair->err->text[0])
        *repair->err = *err;
}

/* Collects what is inferred and what is recovered. Returns whether the trace has any packet. */
static bool analyse(struct repair *repair, const struct gw_analysis_settings *settings)
{
    struct gw_subscribers subscribers = { 0 };
    struct gw_analysis analysis = { .settings = settings, .subscribers = &subscribers, .is_quiet = true };
    gw_subscribe(&subscribers, &(struct gw_subscriber){ 1U << GW_OUT_INFERRED, repair, on_inferred });
    *GW_PUSH(analysis.observers) = (struct gw_observer){ .ctx = repair,
                                                         .on_trace_open = on_trace_open,
                                                         .on_spliced = on_spliced,
                                                         .on_failure = on_failure,
                                                         .on_withdrawn = on_withdrawn };
    struct gw_source *source = gw_source_new(&analysis, repair->found->source);
    source->snapshots = repair->snapshots;
    struct gw_trace *trace = gw_source_open_finished_trace(source, 0);
    repair->healing.trace = trace;
    struct gw_folder *files = gw_folder_open(repair->found, trace);
    while (!repair->err->text[0] && gw_trace_run(trace, GW_EVENTS_PER_TURN) == GW_TRACE_BUSY)
        continue;
    const bool has_packets = gw_trace_stats(trace)->packets;
    gw_source_close_trace(source, trace);
    gw_folder_free(files);
    gw_source_finish(source);
    gw_analysis_fini(&analysis);
    gw_subscribers_fini(&subscribers);
    gw_healing_close(&repair->healing);
    return has_packets;
}

static void move_file(DIR *from, const char *name, const char *to, struct gw_error *err)
{
    char *path = gw_format("%s/%s", to, name);
    if (!err->text[0] && renameat(dirfd(from), name, AT_FDCWD, path) < 0)
        gw_error_add(err, "cannot write \"%s\": %s", path, strerror(errno));
    if (err->text[0])
        unlinkat(dirfd(from), name, 0);
    free(path);
}

/* Empties and removes a folder: its files move, or after an error are deleted. The metadata goes last, because it is
 * what makes a folder a trace. */
static void move_files(const char *from, const char *to, struct gw_error *err)
{
    DIR *dir = opendir(from);
    if (!dir)
        return;
    for (const struct dirent *entry; (entry = readdir(dir));)
        if (entry->d_name[0] != '.' && strcmp(entry->d_name, "metadata") != 0)
            move_file(dir, entry->d_name, to, err);
    move_file(dir, "metadata", to, err);
    closedir(dir);
    rmdir(from);
}

static void report(const struct repair *repair, const char *folder, const struct gw_copy_totals *totals)
{
    struct gw_text line = { 0 };
    gw_text_printable(&line, folder, SIZE_MAX);
    gw_text_printf(&line, ": %s", gw_words_counted(totals->recorded, "recorded event").text);
    if (repair->snapshots)
        gw_text_printf(&line, ", %s recovered", gw_words_count(totals->recovered).text);
    gw_text_printf(&line, " and %s inferred", gw_words_count(totals->inferred).text);
    if (repair->snapshots && totals->events_lost)
        gw_text_printf(&line, "; %s still counted as lost", gw_words_count(totals->events_lost).text);
    if (repair->snapshots && totals->packets_lost)
        gw_text_printf(&line, "; %s still missing", gw_words_counted(totals->packets_lost, "packet").text);
    if (repair->left_out)
        gw_text_printf(&line, "; %s below --min-confidence left out", gw_words_count(repair->left_out).text);
    if (totals->unplaced)
        gw_text_printf(&line, "; %s left out for want of a stream", gw_words_count(totals->unplaced).text);
    if (totals->moved)
        gw_text_printf(&line, "; %s moved up to keep time from running backwards", gw_words_count(totals->moved).text);
    if (totals->chain_breaks)
        gw_text_printf(&line, "; %s in the chains of switches", gw_words_counted(totals->chain_breaks, "break").text);
    puts(gw_text_string(&line));
    fflush(stdout);
    free(line.at);
}

/* Adds to *inferred. A trace keeps its place under the operand. */
static int repair_trace(const struct gw_export_settings *settings, const struct gw_analysis_settings *analysis,
                        struct gw_snapshots *snapshots, const char *operand, const struct gw_found_trace *found,
                        uint64_t *inferred, struct gw_error *err)
{
    const char *first = found->folders.at[0];
    const char *below = strncmp(first, operand, strlen(operand)) == 0 ? first + strlen(operand) : "";
    below += strspn(below, "/");
    char *folder = gw_format("%s%s%s", settings->output, below[0] ? "/" : "", below);
    char *staging = gw_format("%s/.unfinished", settings->output);
    char *spool = gw_format("%s/.recovered", settings->output);
    struct repair repair = { .settings = settings,
                             .found = found,
                             .snapshots = snapshots->traces.len ? snapshots : NULL,
                             .healing = { .path = spool, .err = err },
                             .err = err };
    struct gw_copy_totals totals = { 0 };
    if (!analyse(&repair, analysis) && !err->text[0]) {
        gw_say("skipping \"%s\", which has no packets", first);
    } else if (!err->text[0]) {
        const struct gw_copy_opts copy = { found, staging, repair.insertions.at, repair.insertions.len,
                                           &repair.healing };
        if (gw_folder_make(staging, err) == 0 && gw_copy_write(&copy, &totals, err) == 0)
            gw_folder_make(folder, err);
        move_files(staging, folder, err);
        if (!err->text[0] && gw_timer_mark_covers(first))
            gw_timer_mark_leave(folder, err);
        if (!err->text[0])
            report(&repair, folder, &totals);
    }
    *inferred += err->text[0] ? 0 : totals.inferred;
    gw_healing_fini(&repair.healing);
    gw_arena_fini(&repair.arena);
    gw_map_fini(&repair.index_of_name);
    free(repair.names.at);
    free(repair.insertions.at);
    free(spool);
    free(staging);
    free(folder);
    return err->text[0] ? GW_FAIL(err, "cannot repair \"%s\"", first) : 0;
}

/* Where `..` leads cannot be told until the folders before it have been made. */
static bool climbs_from_nowhere(const char *path)
{
    const char *last = NULL;
    for (const char *at = path; (at = strstr(at, "/..")); at++)
        last = !at[3] || at[3] == '/' ? at : last;
    char *start = last ? gw_strndup(path, (size_t)(last - path) + 1) : NULL;
    const bool is_absent = start && access(start, F_OK) < 0;
    free(start);
    return is_absent;
}

/* Whether a path, which need not exist yet, lies in a folder. */
static bool lies_in(const char *path, const char *folder)
{
    char *outer = realpath(folder, NULL), *rest = gw_format("%s%s", path[0] == '/' ? "/" : "./", path), *inner;
    while (!(inner = realpath(rest, NULL)) && strrchr(rest, '/') > rest)
        *strrchr(rest, '/') = '\0';
    const size_t len = outer ? strlen(outer) : 0;
    const bool is_inside = outer && inner && strncmp(inner, outer, len) == 0 && (!inner[len] || inner[len] == '/');
    free(outer);
    free(rest);
    free(inner);
    return is_inside;
}

static int prepare_output(const char *output, const struct gw_finder *finder, const char *operand, struct gw_error *err)
{
    if (climbs_from_nowhere(output))
        return GW_FAIL(err, "\"%s\" leads through a folder that does not exist", output);
    bool is_inside = lies_in(output, operand);
    for (const struct gw_found_trace *found = finder->traces.at; found < finder->traces.at + finder->traces.len;
         found++)
        for (size_t i = 0; i < found->folders.len; i++)
            is_inside |= lies_in(output, found->folders.at[i]);
    if (is_inside)
        return GW_FAIL(err, "\"%s\" is in the trace, which is never changed; choose a folder outside it", output);
    const int rc = gw_folder_make(output, err);
    DIR *dir = rc < 0 ? NULL : opendir(output);
    if (!dir)
        return rc < 0 ? rc : GW_FAIL(err, "cannot open the folder \"%s\": %s", output, strerror(errno));
    bool is_empty = true;
    for (const struct dirent *entry; is_empty && (entry = readdir(dir));)
        is_empty = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
    closedir(dir);
    return is_empty ? 0 : GW_FAIL(err, "\"%s\" is not empty, and nothing is overwritten; choose a new folder", output);
}

static void on_search_error(void *ctx, const struct gw_error *err)
{
    gw_say("%s", err->text);
    *(enum gw_exit_status *)ctx = GW_EXIT_FAILED;
}

static bool was_resized(const struct gw_finder *finder)
{
    const struct gw_found_trace *traces = finder->traces.at;
    for (size_t i = 0; finder->has_stand_in && i < finder->traces.len; i++)
        for (size_t k = 0; k < finder->traces.len; k++)
            if (gw_may_succeed(&traces[i].succession, &traces[k].succession) &&
                strcmp(traces[i].source, traces[k].source) == 0)
                return true;
    return false;
}

enum gw_exit_status gw_repair(const struct gw_export_settings *settings, const struct gw_analysis_settings *analysis,
                              const char *trace)
{
    enum gw_exit_status status = GW_EXIT_CLEAN;
    struct gw_finder finder = { .ctx = &status, .on_error = on_search_error };
    struct gw_error err = { 0 };
    struct gw_snapshots snapshots = { 0 };
    uint64_t inferred = 0;
    if (!trace || !settings->output)
        gw_error_add(&err, "usage: gapwatch repair TRACE --output DIR");
    else if (gw_finder_search(&finder, trace, &err) == 0 &&
             gw_snapshots_open(&snapshots, analysis->recorder, &finder, &err) == 0)
        prepare_output(settings->output, &finder, trace, &err);
    if (err.text[0])
        on_search_error(&status, &err);
    for (size_t i = 0; !err.text[0] && i < finder.traces.len; i++) {
        struct gw_error cause = { 0 };
        if (repair_trace(settings, analysis, &snapshots, trace, &finder.traces.at[i], &inferred, &cause) < 0)
            on_search_error(&status, &cause);
    }
    if (!err.text[0] && was_resized(&finder))
        puts("The session was resized, so these traces overlap: for a few seconds, each event is in two of them.\n"
             "The counts above include both, and other tools will show both.");
    if (inferred)
        puts("Inferred events are guesses, and other tools will take them for fact. Each is marked with the "
             "fields\n" GW_INFERRED_MARK " and gapwatch_confidence; --min-confidence leaves out the less likely.");
    gw_snapshots_fini(&snapshots);
    gw_finder_fini(&finder);
    return status;
}
