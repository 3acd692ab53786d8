/* An explanation for a person. */
#include "monitor/format/words.h"
#include "monitor/answers/table.h"
#include "monitor/answers/why/why.h"

#include <stdlib.h>

#define ROWS_MAX 8
#define PATH_ROWS_MAX 3
#define PATH_SHARE_MIN 0.05 /* Of the span, for a part of a path to have a row. */
#define GAP_LINES_MAX 3
#define NAME_BYTES_MAX 100
#define REAL_TIME_PRIORITY_MAX 99

static void put_name(struct gw_text *out, const char *before, const char *name)
{
    gw_text_put(out, before);
    gw_text_printable(out, name, NAME_BYTES_MAX);
}

static void put_thread(struct gw_text *out, int64_t tid, const char *comm)
{
    put_name(out, "", gw_words_subject("thread", tid, comm, "").text);
}

static void put_cpu(struct gw_text *out, const char *before, uint32_t cpu)
{
    if (cpu != GW_NONE)
        gw_text_printf(out, "%s CPU %u", before, cpu);
}

/* The priority is as chrt shows it. */
static void put_thread_with_priority(struct gw_text *out, int64_t tid, const char *comm, int32_t priority)
{
    put_thread(out, tid, comm);
    if (priority >= 0 || priority < -1 - REAL_TIME_PRIORITY_MAX)
        return;
    const bool has_bracket = comm && comm[0];
    out->len -= has_bracket;
    gw_text_printf(out, "%sreal-time priority %d)", has_bracket ? ", " : " (", -1 - priority);
}

static void put_waker(struct gw_text *out, const struct gw_why_waker *woken_by)
{
    const struct gw_waker *waker = &woken_by->waker;
    if (waker->kind == GW_WAKER_THREAD) {
        put_thread(out, waker->tid, woken_by->comm);
    } else if (waker->kind == GW_WAKER_TIMER) {
        gw_text_put(out, "a timer");
    } else if (waker->device) {
        gw_text_printf(out, "the %s", gw_device_name(waker->device));
        if (waker->name) {
            put_name(out, " (", waker->name);
            gw_text_put(out, ")");
        }
    } else if (waker->name) {
        put_name(out, waker->kind == GW_WAKER_IRQ ? "the interrupt " : "the soft interrupt ", waker->name);
    } else {
        gw_text_put(out, waker->kind == GW_WAKER_IRQ ? "an interrupt" : "a soft interrupt");
    }
}

static bool is_told(const struct gw_waker *waker)
{
    return waker->kind && waker->kind != GW_WAKER_UNKNOWN;
}

static void put_sleep(struct gw_text *out, const struct gw_part_of_span *part)
{
    gw_text_put(out, "blocked");
    if (part->call)
        put_name(out, " in ", part->call);
    if (is_told(&part->woken_by.waker)) {
        gw_text_put(out, gw_is_known(part->woken_by.waker.certainty) ? ", waiting for " : ", probably waiting for ");
        put_waker(out, &part->woken_by);
    }
}

static void put_cause(struct gw_text *out, const struct gw_part_of_span *part)
{
    switch (part->cause) {
    case GW_PART_RUNNING:
        gw_text_put(out, "running");
        put_cpu(out, " on", part->cpu);
        break;
    case GW_PART_THREAD:
        gw_text_put(out, "behind ");
        put_thread_with_priority(out, part->tid, part->comm, part->priority);
        put_cpu(out, " on", part->cpu);
        break;
    case GW_PART_IDLE:
        gw_text_printf(out, "waiting for CPU %u to leave idle", part->cpu);
        break;
    case GW_PART_IRQ:
        if (part->name)
            put_name(out, "behind the interrupt ", part->name);
        else if (part->number >= 0)
            gw_text_printf(out, "behind interrupt %lld", (long long)part->number);
        else
            gw_text_put(out, "behind an interrupt");
        put_cpu(out, " on", part->cpu);
        break;
    case GW_PART_SOFTIRQ:
        put_name(out, part->number < 0 ? "behind a soft interrupt" : "behind the soft interrupt ",
                 part->number < 0 ? "" : gw_words_softirq((uint64_t)part->number).text);
        put_cpu(out, " on", part->cpu);
        break;
    case GW_PART_RUNNABLE:
        gw_text_put(out, part->cpu == GW_NONE ? "waiting for a CPU" : "waiting for");
        put_cpu(out, "", part->cpu);
        break;
    case GW_PART_BLOCKED:
        put_sleep(out, part);
        break;
    case GW_PART_WAKING:
        gw_text_put(out, "making the wake-up");
        break;
    case GW_PART_OTHER:
        gw_text_put(out, "shorter parts");
        break;
    case GW_PART_UNKNOWN:
        gw_text_put(out, "not in the trace");
        break;
    }
}

/* From one link of its chain on: "a (1) waited for b (2), which was running on CPU 0". */
static void put_chain(struct gw_text *out, const struct gw_part_of_span *part, size_t from)
{
    for (size_t i = from; i < part->chain_len; i++) {
        gw_text_put(out, !i ? "" : i == 1 && !from ? " waited for " : ", which waited for ");
        put_thread(out, part->chain[i].tid, part->chain[i].comm);
    }
    if (part->chain_len && part->cause == GW_PART_OTHER) {
        gw_text_put(out, ", which is not followed further");
        return;
    }
    gw_text_put(out, !part->chain_len ? "" : part->chain_len == 1 && !from ? " was " : ", which was ");
    put_cause(out, part);
}

void gw_part_words(struct gw_text *out, const struct gw_part_of_span *part)
{
    put_chain(out, part, 0);
}

static const struct gw_part_of_span *main_chain(const struct gw_part_of_span *part)
{
    return part->path_len && part->path[0].chain_len ? &part->path[0] : NULL;
}

void gw_explanation_line(struct gw_text *out, const struct gw_explanation *explanation)
{
    const struct gw_part_of_span *part = explanation->parts;
    if (!explanation->part_count || !explanation->trace) {
        gw_text_put(out, "the cause is unknown, since no trace shows the thread's scheduling then");
        return;
    }
    gw_text_printf(out, "%s ", gw_words_duration(part->duration_ns).text);
    put_cause(out, part);
    if (main_chain(part))
        put_chain(out, main_chain(part), 1);
    const enum gw_certainty certainty = part->path_len ? part->path[0].certainty : part->certainty;
    if (!gw_is_known(certainty) && part->cause != GW_PART_UNKNOWN)
        gw_text_printf(out, " (%s)", gw_certainty_name(certainty));
}

static void add_row(struct gw_table *table, const struct gw_part_of_span *part, const char *indent, int64_t span_ns)
{
    struct gw_text words = { 0 };
    gw_text_put(&words, indent);
    gw_part_words(&words, part);
    gw_table_cell(table, gw_words_duration(part->duration_ns).text);
    gw_table_cell(table, gw_words_percent((double)part->duration_ns / (double)span_ns).text);
    gw_table_cell(table, gw_certainty_name(part->certainty));
    gw_table_cell(table, gw_text_string(&words));
    free(words.at);
}

static void put_table(struct gw_text *out, const struct gw_explanation *explanation)
{
    struct gw_table table = { { ">TIME", ">SHARE", "CERTAINTY", "CAUSE" } };
    const int64_t span_ns = explanation->end_ns - explanation->begin_ns;
    struct gw_part_of_span rest = { GW_PART_OTHER };
    for (size_t i = 0; i < explanation->part_count; i++) {
        const struct gw_part_of_span part = explanation->parts[i];
        if (i >= ROWS_MAX - 1 && explanation->part_count > ROWS_MAX) {
            rest.duration_ns += part.duration_ns;
            rest.certainty = gw_least_certain(rest.certainty, part.certainty);
            continue;
        }
        add_row(&table, &part, "", span_ns);
        for (size_t k = 0; k < GW_MIN(part.path_len, PATH_ROWS_MAX); k++)
            if (part.path[k].chain_len &&
                (!(i + k) || (double)part.path[k].duration_ns >= PATH_SHARE_MIN * (double)span_ns))
                add_row(&table, &part.path[k], "  ", span_ns);
    }
    if (rest.duration_ns)
        add_row(&table, &rest, "", span_ns);
    gw_table_close(&table, out);
}

static void put_heading(struct gw_text *out, const struct gw_explanation *explanation)
{
    const int64_t most_ns = explanation->end_ns - explanation->begin_ns, least_ns = most_ns - explanation->doubted_ns;
    const bool is_possible = explanation->doubted_ns && !least_ns;
    const struct gw_words length =
        is_possible ? gw_words_format("up to %s", gw_words_duration(most_ns).text) : gw_words_range(least_ns, most_ns);
    put_thread_with_priority(out, explanation->tid, explanation->comm, explanation->priority);
    gw_text_put(out, ": ");
    if (is_possible)
        gw_text_printf(out, "%s may hide ", gw_words_hole(explanation->gap_count));
    if (explanation->what) {
        gw_text_printf(out, "%s, lasting %s", explanation->what, length.text);
    } else if (!explanation->of) {
        gw_text_printf(out, "the %s", length.text);
    } else if (!explanation->state) {
        gw_text_printf(out, "a wake-up latency of %s", length.text);
    } else {
        gw_text_put(out, length.text);
        put_name(out, " in ",
                 strcmp(explanation->of, "syscall") == 0 && explanation->name ? explanation->name : explanation->of);
        if (strcmp(explanation->of, "syscall") != 0)
            put_name(out, ":", explanation->state);
    }
    gw_text_printf(out, " from %s", gw_words_date(explanation->begin_ns).text);
    if (explanation->is_stay_inferred && !explanation->doubted_ns)
        gw_text_put(out, " (inferred)");
    gw_text_put(out, "\n");
    if (is_possible)
        gw_text_put(out, "Whether it happened is not known. This is the likeliest account of that time:\n");
    if (explanation->name && strcmp(explanation->of, "syscall") != 0) {
        put_name(out, "Name: ", explanation->name);
        gw_text_put(out, "\n");
    }
    const struct gw_waker *waker = &explanation->woken_by.waker;
    if (is_told(waker) && waker->time_ns <= explanation->begin_ns) {
        gw_text_put(out, "Woken by ");
        put_waker(out, &explanation->woken_by);
        put_cpu(out, " on", waker->cpu);
        gw_text_printf(out, gw_is_known(waker->certainty) ? "\n" : " (%s)\n", gw_certainty_name(waker->certainty));
    }
}

static void put_gaps(struct gw_text *out, const struct gw_explanation *explanation)
{
    for (size_t i = 0; i < GW_MIN(explanation->gap_count, GW_WHY_GAPS_MAX) && i < GAP_LINES_MAX; i++) {
        const struct gw_gap *gap = &explanation->gaps[i];
        gw_text_printf(out, "Gap %016llx", (unsigned long long)gap->id);
        put_cpu(out, " on", gap->cpu);
        gw_text_printf(out, ": %s from %s", gw_words_duration(gap->end_ns - gap->begin_ns).text,
                       gw_words_clock(gap->begin_ns).text);
        if (gw_known_count(gap->events_lost))
            gw_text_printf(out, ", %s lost", gw_words_counted(gap->events_lost, "event").text);
        gw_text_put(out, "\n");
    }
    if (explanation->gap_count > GAP_LINES_MAX)
        gw_text_printf(out, "It meets %s in all.\n", gw_words_counted(explanation->gap_count, "gap").text);
}

void gw_explanation_report(struct gw_text *out, const struct gw_explanation *explanation)
{
    put_heading(out, explanation);
    put_table(out, explanation);
    put_gaps(out, explanation);
    if (explanation->is_abridged)
        gw_text_put(out, "The span is too long to follow every wait in it. A shorter one gives more detail.\n");
    if (explanation->warning) {
        gw_text_printable(out, explanation->warning, SIZE_MAX);
        gw_text_put(out, "\n");
    }
}
