#include "transport/folder/scanner.h"

#include "transport/folder/find.h"
#include "transport/folder/tail.h"
#include "transport/folder/tree.h"
#include "transport/handover/handover.h"
#include "transport/position.h"

#include <stdlib.h>

#define POLL_MS 100
#define QUIET_POLL_MS 400
#define QUIET_MS 10000
#define PASS_MS_MIN 200
#define FOLDERS_PER_MS 2 /* Of the pause between passes, which then take about 1% of a CPU. */
#define PROBE_MS 500
#define SETTLE_MS 3000    /* For files that were last written before they were found. */
#define CLOSED_MS 500     /* After a writer has been seen to close them. */
#define APPENDED_MS 10000 /* For files that grow though nothing keeps them open, as in a copy. */
#define ORPHAN_PASSES 10  /* A trace whose folder has only moved is found again by then. */
#define CALM_PASSES 3     /* Before all is called over: a pass can miss a chunk that a rotation is moving. */
#define LATE_METADATA_MS 3000
#define ELDER_METADATA_MS 12000 /* A session's may come only as it is destroyed, after that of its stand-in. */
#define CATCH_UP_TURNS_MAX 128
#define BUSY_MAX 4 /* While so many traces have a backlog, no more are opened. */

struct entry {
    uint64_t key;
    char *uuid;
    struct gw_succession succession;
    void *owner; /* NULL if the trace is not wanted. */
    GW_VECTOR(const struct gw_tree_folder *) folders;
    int64_t changed_ns, read_ns; /* The last change that the tree saw, and that had been read at the last close. */
    bool is_due, has_backlog, has_given_way;
    unsigned orphaned_passes;
    uint64_t found_ms;
    void *position;
    size_t position_len;
    struct gw_map backlog;

    /* While it is open. */
    struct gw_trace *trace;
    struct gw_tail *tail;
    bool is_busy, has_grown, had_writer, is_finishing;
    int64_t seen_ns;
    uint64_t changed_ms, polled_ms, probed_ms, fed_ms, worked_ms;
    uint64_t closing_pass; /* 0 while it has a writer. */
};

struct gw_scanner {
    struct gw_scanner_opts opts;
    struct gw_scanner_status status;
    struct gw_tree *tree;
    GW_VECTOR(struct entry *) entries;
    GW_VECTOR(struct entry *) active; /* Open, or due to be. */
    struct gw_map entry_of_key;
    size_t awaited, turn;
    uint64_t now_ms, next_pass_ms, passes;
    uint64_t calm_pass;  /* From which on nothing can still be on its way. */
    uint64_t final_pass; /* By which the last files will have been found. 0 while more can be written. */
    int64_t wall_ns;
    bool has_stand_in; /* Some session has been resized. */
};

static void make_due(struct gw_scanner *scanner, struct entry *entry)
{
    if (entry->has_given_way)
        return;
    if (entry->owner && !entry->tail && !entry->is_due)
        *GW_PUSH(scanner->active) = entry;
    entry->is_due = entry->owner != NULL;
}

static void set_awaited(struct gw_scanner *scanner, struct gw_tree_folder *folder, bool is_awaited)
{
    scanner->awaited = scanner->awaited + is_awaited - folder->is_awaited;
    folder->is_awaited = is_awaited;
}

static void on_gone(void *ctx, struct gw_tree_folder *folder)
{
    struct gw_scanner *scanner = ctx;
    struct entry *entry = folder->owner;
    set_awaited(scanner, folder, false);
    folder->owner = NULL;
    for (size_t i = entry ? entry->folders.len : 0; i--;)
        if (entry->folders.at[i] == folder)
            entry->folders.at[i] = entry->folders.at[--entry->folders.len];
}

static struct entry *find_entry(struct gw_scanner *scanner, const struct gw_identity *identity, const char *folder)
{
    const char *name = identity->uuid ? identity->uuid : folder;
    const uint64_t key = gw_hash_bytes(name, strlen(name));
    const uint32_t index = gw_map_get(&scanner->entry_of_key, key);
    if (index != GW_NONE)
        return scanner->entries.at[index];
    gw_map_put(&scanner->entry_of_key, key, (uint32_t)scanner->entries.len);
    struct entry *entry = *GW_PUSH(scanner->entries) = GW_NEW(struct entry);
    *entry = (struct entry){ .key = key,
                             .uuid = identity->uuid ? gw_strdup(identity->uuid) : NULL,
                             .owner = scanner->opts.on_found(scanner->opts.ctx, identity->source, identity->uuid),
                             .succession = identity->succession,
                             .found_ms = scanner->now_ms,
                             .has_backlog = !scanner->passes };
    scanner->has_stand_in |= identity->succession.is_stand_in;
    for (size_t i = 0; scanner->has_stand_in && i < scanner->active.len; i++) {
        const struct entry *other = scanner->active.at[i];
        if (other->tail && other->owner == entry->owner && gw_may_succeed(&other->succession, &entry->succession))
            gw_trace_expect_heir(other->trace);
    }
    return entry;
}

static uint64_t age_ms(const struct gw_scanner *scanner, int64_t changed_ns)
{
    return (uint64_t)(GW_MAX(scanner->wall_ns - changed_ns, 0) / GW_NS_PER_MS);
}

/* For metadata that does not say yet what its trace is. */
static void await(struct gw_scanner *scanner, struct gw_tree_folder *folder, const char *path, int64_t changed_ns,
                  struct gw_error *fault)
{
    const enum gw_file_writer writer = gw_file_writer_of(path);
    const uint64_t age = age_ms(scanner, changed_ns);
    set_awaited(scanner, folder,
                !scanner->opts.is_final &&
                    (writer == GW_FILE_WRITER_OPEN ||
                     age < (writer == GW_FILE_WRITER_NONE ? APPENDED_MS : 1000 * GW_SCANNER_SILENCE_S)));
    if (folder->is_awaited && age >= LATE_METADATA_MS)
        scanner->opts.on_notice(scanner->opts.ctx, GW_SCANNER_LATE_METADATA, folder->path);
    if (!folder->is_awaited && fault->text[0]) {
        gw_error_add(fault, "cannot load the metadata \"%s\"", path);
        scanner->opts.on_error(scanner->opts.ctx, fault);
    }
}

static void on_metadata(void *ctx, struct gw_tree_folder *folder, const struct stat *status)
{
    struct gw_scanner *scanner = ctx;
    char *path = gw_format("%s/metadata", folder->path);
    struct gw_identity identity;
    gw_identity_read(&identity, path, (uint64_t)status->st_size);
    struct entry *entry = identity.is_known ? find_entry(scanner, &identity, folder->path) : NULL;
    if (!entry) {
        await(scanner, folder, path, gw_changed_ns(status), &identity.fault);
    } else if (entry != folder->owner) {
        on_gone(scanner, folder);
        folder->owner = entry;
        *GW_PUSH(entry->folders) = folder;
        if (entry->tail && !entry->is_finishing)
            gw_tail_add_folder(entry->tail, folder->path);
        else
            make_due(scanner, entry);
        entry->closing_pass = 0;
    } else {
        set_awaited(scanner, folder, false);
    }
    gw_identity_fini(&identity);
    free(path);
}

static void on_file(void *ctx, struct gw_tree_folder *folder, const char *path, const struct stat *status)
{
    struct entry *entry = folder->owner;
    entry->changed_ns = GW_MAX(entry->changed_ns, gw_changed_ns(status));
    if (entry->tail)
        gw_tail_add_file(entry->tail, path);
    else if (gw_changed_ns(status) > entry->read_ns)
        make_due(ctx, entry);
}

static void on_error(void *ctx, const struct gw_error *err)
{
    const struct gw_scanner *scanner = ctx;
    scanner->opts.on_error(scanner->opts.ctx, err);
}

struct gw_scanner *gw_scanner_new(const struct gw_scanner_opts *opts, const char *root)
{
    struct gw_scanner *scanner = GW_NEW(struct gw_scanner);
    scanner->opts = *opts;
    scanner->tree = gw_tree_new(&(struct gw_tree_opts){ scanner, on_metadata, on_file, on_gone, on_error }, root);
    return scanner;
}

static void notify(const struct gw_scanner *scanner, const struct entry *entry, enum gw_scanner_notice notice)
{
    if (entry->folders.len)
        scanner->opts.on_notice(scanner->opts.ctx, notice, entry->folders.at[0]->path);
}

/* Finishes a trace that nothing writes. Where the writer had only just gone, a new chunk gets time to be found. */
static void probe(struct gw_scanner *scanner, struct entry *entry)
{
    const enum gw_file_writer writer = scanner->opts.is_final ? GW_FILE_WRITER_NONE : gw_tail_writer(entry->tail);
    const uint64_t quiet_ms =
        scanner->now_ms - entry->changed_ms + (entry->has_grown ? 0 : age_ms(scanner, entry->seen_ns));
    const uint64_t needed_ms = scanner->opts.is_final             ? 0
                               : writer == GW_FILE_WRITER_UNKNOWN ? 1000 * GW_SCANNER_SILENCE_S
                               : entry->had_writer                ? CLOSED_MS
                               : entry->has_grown                 ? APPENDED_MS
                                                                  : SETTLE_MS;
    entry->probed_ms = scanner->now_ms;
    entry->had_writer |= writer == GW_FILE_WRITER_OPEN;
    if (writer == GW_FILE_WRITER_OPEN || quiet_ms < needed_ms) {
        entry->closing_pass = 0;
        if (writer == GW_FILE_WRITER_UNKNOWN)
            notify(scanner, entry, GW_SCANNER_WRITER_UNKNOWN);
        return;
    }
    if (!entry->closing_pass)
        entry->closing_pass = scanner->passes + (entry->had_writer || entry->has_grown ? 2 : 0);
    entry->is_finishing = scanner->passes >= entry->closing_pass;
    if (entry->is_finishing)
        gw_tail_finish(entry->tail);
}

/* Whether some active entry is the elder, or else the heir, and has not yet said what it is. */
static bool has_unopened(const struct gw_scanner *scanner, const struct entry *entry, bool is_elder)
{
    if (is_elder && entry->succession.is_stand_in && scanner->awaited &&
        scanner->now_ms - entry->found_ms < ELDER_METADATA_MS)
        return true;
    for (size_t i = 0; scanner->has_stand_in && i < scanner->active.len; i++) {
        const struct entry *other = scanner->active.at[i], *elder = is_elder ? other : entry,
                           *heir = is_elder ? entry : other;
        if (other->owner == entry->owner && gw_may_succeed(&elder->succession, &heir->succession) &&
            (other->tail ? !gw_trace_decoder(other->trace)->channels.len : other->is_due))
            return true;
    }
    return false;
}

static void open_entry(struct gw_scanner *scanner, struct entry *entry)
{
    entry->trace = scanner->opts.open_trace(entry->owner, entry->position, entry->position_len);
    if (has_unopened(scanner, entry, false))
        gw_trace_expect_heir(entry->trace);
    entry->tail = gw_tail_new(&(struct gw_tail_opts){ entry->trace, entry->uuid, &entry->backlog, entry->has_backlog,
                                                      scanner->opts.from_now, scanner->opts.flush_ns });
    for (size_t i = 0; i < entry->folders.len; i++)
        gw_tail_add_folder(entry->tail, entry->folders.at[i]->path);
    entry->is_due = entry->has_backlog = entry->has_grown = entry->had_writer = entry->is_finishing = false;
    entry->closing_pass = entry->polled_ms = 0;
    entry->seen_ns = entry->changed_ns;
    entry->changed_ms = entry->fed_ms = scanner->now_ms;
    probe(scanner, entry);
}

static void close_entry(struct gw_scanner *scanner, struct entry *entry)
{
    void *position = gw_position_save(entry->trace, &entry->position_len);
    entry->has_given_way = gw_trace_has_given_way(entry->trace);
    scanner->opts.close_trace(entry->owner, entry->trace);
    free(entry->position);
    entry->position = position;
    entry->read_ns = gw_tail_status(entry->tail)->changed_ns;
    entry->is_due = !entry->has_given_way && (entry->is_due || entry->changed_ns > entry->read_ns);
    entry->changed_ns = entry->read_ns;
    gw_tail_free(entry->tail);
    entry->tail = NULL;
    entry->is_busy = false;
}

static void work_on(struct gw_scanner *scanner, struct entry *entry)
{
    const struct gw_tail_status *status = gw_tail_status(entry->tail);
    entry->is_busy = gw_tail_work(entry->tail, scanner->now_ms);
    entry->worked_ms = scanner->now_ms;
    if (status->changed_ns > entry->seen_ns) {
        entry->seen_ns = status->changed_ns;
        entry->changed_ms = scanner->now_ms;
        entry->has_grown = true;
    }
    if (!status->awaits_metadata)
        entry->fed_ms = scanner->now_ms;
    else if (scanner->now_ms - entry->fed_ms >= LATE_METADATA_MS)
        notify(scanner, entry, GW_SCANNER_LATE_METADATA);
    if (gw_trace_stats(entry->trace)->counters.of[GW_COUNTER_STREAM_STALLS])
        notify(scanner, entry, GW_SCANNER_SILENT_STREAM);
    if (status->is_done)
        close_entry(scanner, entry);
}

static void poll_if_due(struct gw_scanner *scanner, struct entry *entry)
{
    const uint64_t period_ms =
        scanner->opts.flush_ns || scanner->now_ms - entry->changed_ms < QUIET_MS ? POLL_MS : QUIET_POLL_MS;
    entry->is_busy |= entry->is_finishing && scanner->now_ms - entry->worked_ms >= POLL_MS / 2;
    if (entry->is_finishing || (entry->polled_ms && scanner->now_ms - entry->polled_ms < period_ms - POLL_MS / 10))
        return;
    if (scanner->now_ms - entry->probed_ms >= PROBE_MS || entry->closing_pass)
        probe(scanner, entry);
    gw_tail_poll(entry->tail);
    entry->polled_ms = scanner->now_ms;
    entry->is_busy = true;
}

/* Gives a turn to a few of the traces. Returns whether any has more to do. In the middle of a pass, a trace may have
 * folders that have not been found, so none is opened. */
static bool work_on_traces(struct gw_scanner *scanner, bool can_open)
{
    size_t busy = 0, kept = 0;
    for (size_t i = 0; i < scanner->active.len; i++)
        busy += scanner->active.at[i]->is_busy;
    for (size_t i = 0; i < scanner->active.len; i++) {
        struct entry *entry = scanner->active.at[i];
        if (can_open && !entry->tail && entry->is_due && busy < BUSY_MAX && !has_unopened(scanner, entry, true)) {
            open_entry(scanner, entry);
            entry->is_busy = true;
            busy++;
        }
        if (entry->tail)
            poll_if_due(scanner, entry);
    }
    for (size_t i = 0, turns = 0; i < scanner->active.len && turns < BUSY_MAX; i++) {
        struct entry *entry = scanner->active.at[scanner->turn++ % scanner->active.len];
        turns += entry->is_busy;
        if (entry->is_busy)
            work_on(scanner, entry);
    }
    bool has_more = false;
    for (size_t i = 0; i < scanner->active.len; i++) {
        const struct entry *entry = scanner->active.at[i];
        has_more |= entry->tail ? entry->is_busy : entry->is_due && !has_unopened(scanner, entry, true);
    }
    for (size_t i = 0; i < scanner->active.len; i++) {
        struct entry *entry = scanner->active.at[i];
        if (entry->tail || entry->is_due)
            scanner->active.at[kept++] = entry;
    }
    scanner->active.len = kept;
    return has_more;
}

static void free_entry(struct entry *entry)
{
    free(entry->folders.at);
    gw_map_fini(&entry->backlog);
    free(entry->position);
    free(entry->uuid);
    free(entry);
}

static void end_pass(struct gw_scanner *scanner)
{
    scanner->passes++;
    scanner->opts.is_final |= scanner->passes == scanner->final_pass;
    if (scanner->passes < scanner->final_pass)
        gw_tree_relist(scanner->tree);
    else
        scanner->next_pass_ms = scanner->now_ms + GW_MAX(PASS_MS_MIN, gw_tree_size(scanner->tree) / FOLDERS_PER_MS);
    for (size_t i = scanner->entries.len; i--;) {
        struct entry *entry = scanner->entries.at[i];
        if (entry->tail)
            gw_tail_note_pass(entry->tail);
        entry->orphaned_passes = entry->folders.len ? 0 : entry->orphaned_passes + 1;
        if (entry->orphaned_passes < ORPHAN_PASSES || entry->tail || entry->is_due)
            continue;
        scanner->entries.at[i] = scanner->entries.at[--scanner->entries.len];
        gw_map_put(&scanner->entry_of_key, scanner->entries.at[i]->key, (uint32_t)i);
        gw_map_remove(&scanner->entry_of_key, entry->key);
        if (entry->owner)
            scanner->opts.on_gone(entry->owner);
        free_entry(entry);
    }
}

uint64_t gw_scanner_work(struct gw_scanner *scanner, uint64_t now_ms, int64_t wall_ns)
{
    scanner->now_ms = now_ms;
    scanner->wall_ns = wall_ns;
    if (now_ms >= scanner->next_pass_ms && gw_tree_step(scanner->tree, now_ms))
        end_pass(scanner);
    const bool is_scanning = now_ms >= scanner->next_pass_ms;
    const bool has_more = scanner->passes && work_on_traces(scanner, !is_scanning);
    const size_t unfinished = scanner->active.len + scanner->awaited;
    if (unfinished && !scanner->opts.is_final)
        scanner->calm_pass = scanner->passes + CALM_PASSES;
    scanner->status = (struct gw_scanner_status){ scanner->passes >= GW_MAX(scanner->final_pass, 1), unfinished,
                                                  scanner->passes >= scanner->calm_pass };
    return has_more || is_scanning ? 0 : POLL_MS;
}

void gw_scanner_catch_up(struct gw_scanner *scanner, uint64_t now_ms, int64_t wall_ns)
{
    unsigned turns = 0;
    /* One round ends the pass that is under way, one finds the new files, and one places them. The last reads them. */
    for (unsigned round = 0; round < 3 + GW_TAIL_PASSES_TO_SETTLE + 1; round++) {
        if (round < 2)
            gw_tree_relist(scanner->tree);
        scanner->next_pass_ms = 0;
        for (size_t i = 0; i < scanner->active.len; i++)
            scanner->active.at[i]->polled_ms = 0;
        while (turns++ < CATCH_UP_TURNS_MAX && !gw_scanner_work(scanner, now_ms, wall_ns))
            continue;
    }
}

void gw_scanner_finish(struct gw_scanner *scanner)
{
    scanner->final_pass = scanner->passes + CALM_PASSES;
    scanner->next_pass_ms = 0;
    scanner->status.is_surveyed = false;
}

const struct gw_scanner_status *gw_scanner_status(const struct gw_scanner *scanner)
{
    return &scanner->status;
}

void gw_scanner_free(struct gw_scanner *scanner)
{
    for (size_t i = 0; i < scanner->entries.len; i++)
        if (scanner->entries.at[i]->tail)
            gw_trace_put_off(scanner->entries.at[i]->trace);
    for (size_t i = 0; i < scanner->entries.len; i++) {
        struct entry *entry = scanner->entries.at[i];
        if (entry->tail) {
            gw_tail_stop(entry->tail);
            close_entry(scanner, entry);
        }
        free_entry(entry);
    }
    gw_tree_free(scanner->tree);
    gw_map_fini(&scanner->entry_of_key);
    free(scanner->entries.at);
    free(scanner->active.at);
    free(scanner);
}
