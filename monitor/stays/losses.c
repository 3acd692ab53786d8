#include "monitor/stays/losses.h"

#include <stdlib.h>
#include <string.h>

#define EVENTS_MAX (UINT64_C(1) << 36) /* Of one loss. More counts as unknown, so that no sum can overflow. */

/* The windows of one rise share a count, so they make one entry. */
struct gw_loss_entry {
    int64_t begin_ns, end_ns;
    uint64_t events;
    uint32_t cpu;
    uint32_t windows, worked, whole; /* How many it has, and how many of them came back at all and in full. */
};

/* Nothing was lost between two windows of an entry. */
struct gw_loss_window {
    int64_t begin_ns, end_ns;
    uint32_t entry;
};

struct step {
    int64_t begin_ns;
    int64_t reach_ns;                        /* The latest end, of this entry and those before it. */
    uint64_t events, uncounted, unrecovered; /* Summed over the same. */
};

struct steps {
    struct step *at;
    size_t len, cap;
};

/* One CPU's losses in order of time. The entries tell how many events, and the windows when. */
/* The last step whose reach is no later than one time, and the last whose begin is no later than another. */
struct bracket {
    const struct step *before, *last;
};

struct gw_loss_index {
    struct steps entries, windows;
    uint64_t changes;
    int64_t asked_begin_ns, asked_end_ns; /* The last stretch, and what was found for it. */
    struct bracket of_windows, of_entries;
};

static void fold_older_half(struct gw_losses *losses)
{
    struct gw_loss_entry *entries = losses->entries.at;
    const size_t folded = losses->entries.len / 2;
    struct gw_loss_entry sum = { GW_TIME_MAX, GW_TIME_MIN, 0, GW_NONE };
    for (const struct gw_loss_entry *entry = entries; entry <= entries + folded; entry++)
        if (entry->whole < entry->windows)
            sum = (struct gw_loss_entry){ GW_MIN(sum.begin_ns, entry->begin_ns), GW_MAX(sum.end_ns, entry->end_ns),
                                          gw_add_saturated(sum.events, entry->events), GW_NONE, 1 };
    entries[folded] = sum;
    memmove(entries, entries + folded, (losses->entries.len -= folded) * sizeof *entries);
    size_t kept = 0;
    for (const struct gw_loss_window *at = losses->windows.at; at < losses->windows.at + losses->windows.len; at++)
        if (at->entry > folded)
            losses->windows.at[kept++] =
                (struct gw_loss_window){ at->begin_ns, at->end_ns, at->entry - (uint32_t)folded };
    losses->windows.len = kept;
    *GW_PUSH(losses->windows) = (struct gw_loss_window){ sum.begin_ns, sum.end_ns, 0 };
    struct gw_map old = losses->entry_of_id;
    losses->entry_of_id = (struct gw_map){ 0 };
    for (size_t i = 0; old.slots && i <= old.mask; i++)
        if (old.slots[i].value != GW_NONE && old.slots[i].value > folded)
            gw_map_put(&losses->entry_of_id, old.slots[i].key, old.slots[i].value - (uint32_t)folded);
    gw_map_fini(&old);
}

static uint32_t add_entry(struct gw_losses *losses, int64_t begin_ns, int64_t end_ns, uint64_t events, uint32_t cpu)
{
    if (losses->entries_max && losses->entries.len == losses->entries_max)
        fold_older_half(losses);
    *GW_PUSH(losses->windows) = (struct gw_loss_window){ begin_ns, end_ns, (uint32_t)losses->entries.len };
    *GW_PUSH(losses->entries) = (struct gw_loss_entry){ begin_ns, end_ns, events, cpu, 1 };
    losses->changes++;
    return (uint32_t)losses->entries.len - 1;
}

void gw_losses_add_gap(struct gw_losses *losses, const struct gw_gap *gap)
{
    const int64_t begin_ns = losses->is_scheduler ? gap->begin_ns : GW_MIN(gap->begin_ns, gap->outer_begin_ns);
    const int64_t end_ns = losses->is_scheduler ? gap->end_ns : GW_MAX(gap->end_ns, gap->outer_end_ns);
    uint32_t at = gap->rise ? gw_map_get(&losses->entry_of_id, ~gap->rise) : GW_NONE;
    if (gw_map_get(&losses->entry_of_id, gap->id) != GW_NONE)
        return;
    if (at == GW_NONE) {
        at = add_entry(losses, begin_ns, end_ns, gap->events_lost, gap->cpu);
        if (gap->rise)
            gw_map_put(&losses->entry_of_id, ~gap->rise, at);
    } else {
        struct gw_loss_entry *entry = &losses->entries.at[at];
        entry->begin_ns = GW_MIN(entry->begin_ns, begin_ns);
        entry->end_ns = GW_MAX(entry->end_ns, end_ns);
        entry->events = GW_MIN(entry->events, gap->events_lost);
        entry->windows++;
        *GW_PUSH(losses->windows) = (struct gw_loss_window){ begin_ns, end_ns, at };
        losses->changes++;
    }
    gw_map_put(&losses->entry_of_id, gap->id, at);
}

void gw_losses_add_recovery(struct gw_losses *losses, const struct gw_recovery *recovery)
{
    const uint32_t at = gw_map_get(&losses->entry_of_id, recovery->gap);
    if (at == GW_NONE || !gw_recovery_has_worked(recovery->result))
        return;
    struct gw_loss_entry *entry = &losses->entries.at[at];
    if (entry->events != GW_COUNT_UNKNOWN)
        entry->events -= GW_MIN(entry->events, recovery->events_recovered);
    entry->worked++;
    entry->whole += recovery->result == GW_RECOVERY_WHOLE;
    losses->changes++;
}

void gw_losses_add_unobserved(struct gw_losses *losses, const struct gw_unobserved *stretch)
{
    add_entry(losses, stretch->begin_ns, stretch->end_ns, stretch->cpu == GW_NONE ? 0 : GW_COUNT_UNKNOWN, stretch->cpu);
}

void gw_losses_fini(struct gw_losses *losses)
{
    for (size_t i = 0; i < losses->indexes.len; i++) {
        free(losses->indexes.at[i].entries.at);
        free(losses->indexes.at[i].windows.at);
    }
    free(losses->windows.at);
    free(losses->indexes.at);
    free(losses->entries.at);
    gw_map_fini(&losses->entry_of_id);
    gw_map_fini(&losses->index_of_cpu);
}

static int compare_steps(const void *left, const void *right)
{
    const struct step *a = left, *b = right;
    return GW_ORDER(a->begin_ns, b->begin_ns);
}

static void add_up(struct steps *steps)
{
    qsort(steps->at, steps->len, sizeof *steps->at, compare_steps);
    for (struct step *step = steps->at + 1; step < steps->at + steps->len; step++) {
        step->reach_ns = GW_MAX(step->reach_ns, step[-1].reach_ns);
        step->events += step[-1].events;
        step->uncounted += step[-1].uncounted;
        step->unrecovered += step[-1].unrecovered;
    }
}

static bool concerns(const struct gw_loss_entry *entry, uint32_t cpu)
{
    return entry->whole < entry->windows && (cpu == GW_NONE || entry->cpu == GW_NONE || entry->cpu == cpu);
}

static void build(const struct gw_losses *losses, uint32_t cpu, struct gw_loss_index *index)
{
    index->changes = losses->changes;
    index->asked_begin_ns = INT64_MAX;
    index->asked_end_ns = INT64_MIN;
    index->entries.len = index->windows.len = 0;
    *GW_PUSH(index->entries) = (struct step){ INT64_MIN, INT64_MIN };
    *GW_PUSH(index->windows) = index->entries.at[0];
    for (size_t i = 0; i < losses->entries.len; i++) {
        const struct gw_loss_entry *entry = &losses->entries.at[i];
        const bool is_counted = entry->events < EVENTS_MAX;
        if (concerns(entry, cpu))
            *GW_PUSH(index->entries) = (struct step){ entry->begin_ns, entry->end_ns, is_counted ? entry->events : 0,
                                                      !is_counted, entry->worked < entry->windows };
    }
    for (const struct gw_loss_window *at = losses->windows.at; at < losses->windows.at + losses->windows.len; at++)
        if (concerns(&losses->entries.at[at->entry], cpu))
            *GW_PUSH(index->windows) = (struct step){ at->begin_ns, at->end_ns };
    add_up(&index->entries);
    add_up(&index->windows);
}

static struct gw_loss_index *index_of(struct gw_losses *losses, uint32_t cpu)
{
    uint32_t at = gw_map_get(&losses->index_of_cpu, cpu);
    if (at == GW_NONE) {
        gw_map_put(&losses->index_of_cpu, cpu, at = (uint32_t)losses->indexes.len);
        *GW_PUSH(losses->indexes) = (struct gw_loss_index){ 0 };
    }
    if (losses->indexes.at[at].changes != losses->changes)
        build(losses, cpu, &losses->indexes.at[at]);
    return &losses->indexes.at[at];
}

/* Two searches in one loop take hardly longer than one, which mostly waits for its loads. */
static struct bracket find(const struct steps *steps, int64_t reach_ns, int64_t begin_ns)
{
    struct bracket found = { steps->at, steps->at };
    for (size_t left = steps->len; left > 1;) {
        const size_t half = left / 2;
        found.before += found.before[half].reach_ns <= reach_ns ? half : 0;
        found.last += found.last[half].begin_ns <= begin_ns ? half : 0;
        left -= half;
    }
    return found;
}

struct gw_lost gw_losses_within(struct gw_losses *losses, uint32_t cpu, int64_t begin_ns, int64_t end_ns,
                                int64_t counted_ns)
{
    if (!losses->entries.len || begin_ns > end_ns)
        return (struct gw_lost){ 0 };
    struct gw_loss_index *index = index_of(losses, cpu);
    /* A meter asks about one stretch several times in a row. */
    if (index->asked_begin_ns != begin_ns || index->asked_end_ns != end_ns) {
        index->asked_begin_ns = begin_ns;
        index->asked_end_ns = end_ns;
        /* Windows are half-open, and the event at the end of one is the first that was recorded again. */
        index->of_windows = find(&index->windows, begin_ns, end_ns - 1);
        if (index->of_windows.before < index->of_windows.last)
            index->of_entries = find(&index->entries, begin_ns, end_ns - 1);
    }
    const struct step *first_window = index->of_windows.before + 1, *last_window = index->of_windows.last;
    if (first_window > last_window)
        return (struct gw_lost){ 0 };
    const struct step *before = index->of_entries.before, *last = index->of_entries.last;
    if (before < last && counted_ns >= before[1].begin_ns)
        before = find(&index->entries, counted_ns, counted_ns).last;
    if (before >= last)
        return (struct gw_lost){ 0 };
    return (struct gw_lost){ true, last->unrecovered > before->unrecovered,
                             last->uncounted > before->uncounted ? GW_COUNT_UNKNOWN : last->events - before->events,
                             GW_MAX(begin_ns, first_window->begin_ns), GW_MIN(end_ns, last_window->reach_ns) };
}
