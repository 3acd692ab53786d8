/* An explanation as a record. docs/late.md describes it. */
#include "monitor/format/json.h"

#include "monitor/answers/why/why.h"
#include "monitor/format/words.h"

#include <stdlib.h>

static const char *const cause_names[] = {
#define X(id, name) name,
    GW_PART_CAUSES(X)
#undef X
};

static void put_priority(struct gw_text *out, int32_t priority)
{
    if (priority == GW_NO_PRIORITY)
        gw_json_raw(out, GW_KEY("priority"), NULL);
    else
        gw_json_int(out, GW_KEY("priority"), priority);
}

static void put_waker(struct gw_text *out, const struct gw_why_waker *woken_by)
{
    const struct gw_waker *waker = &woken_by->waker;
    if (!waker->kind) {
        gw_json_raw(out, GW_KEY("waker"), NULL);
        return;
    }
    gw_json_name(out, GW_KEY("waker") "{\"kind\":", gw_waker_kind_name(waker->kind));
    gw_json_unless_negative(out, GW_KEY("tid"), waker->kind == GW_WAKER_THREAD ? waker->tid : GW_NO_TID);
    gw_json_name(out, GW_KEY("comm"), woken_by->comm);
    gw_json_name(out, GW_KEY("name"), waker->name);
    gw_json_name(out, GW_KEY("device"), gw_device_name(waker->device));
    gw_json_cpu(out, waker->cpu);
    gw_json_name(out, GW_KEY("certainty"), gw_certainty_name(waker->certainty));
    gw_text_put(out, "}");
}

/* What a part of a path comes down to. */
static const char *awaited_in(const struct gw_part_of_span *part)
{
    const struct gw_waker *waker = &part->woken_by.waker;
    if (part->cause != GW_PART_BLOCKED || waker->kind == GW_WAKER_THREAD)
        return "thread";
    if (waker->kind == GW_WAKER_NONE || waker->kind == GW_WAKER_UNKNOWN)
        return part->chain_len ? "thread" : "unknown";
    return waker->kind == GW_WAKER_TIMER ? "timer" : waker->device ? gw_device_name(waker->device) : "interrupt";
}

static void put_chain(struct gw_text *out, const struct gw_part_of_span *part)
{
    gw_json_name(out, GW_KEY("awaited"), part->cause == GW_PART_OTHER && !part->chain_len ? NULL : awaited_in(part));
    gw_text_put(out, GW_KEY("chain") "[");
    for (size_t i = 0; i < part->chain_len; i++) {
        gw_json_int(out, i ? ",{\"tid\":" : "{\"tid\":", part->chain[i].tid);
        gw_json_name(out, GW_KEY("comm"), part->chain[i].comm);
        gw_json_name(out, GW_KEY("call"), part->chain[i].call);
        gw_text_put(out, "}");
    }
    gw_text_put(out, "]");
}

static void open_part(struct gw_text *out, const struct gw_part_of_span *part, bool is_first)
{
    struct gw_text words = { 0 };
    gw_part_words(&words, part);
    gw_json_name(out, is_first ? "{\"cause\":" : ",{\"cause\":", cause_names[part->cause]);
    gw_json_int(out, GW_KEY("duration_ns"), part->duration_ns);
    gw_json_name(out, GW_KEY("certainty"), gw_certainty_name(part->certainty));
    gw_json_name(out, GW_KEY("text"), gw_text_string(&words));
    free(words.at);
    gw_json_cpu(out, part->cpu);
    if (part->cause == GW_PART_THREAD) {
        gw_json_int(out, GW_KEY("tid"), part->tid);
        gw_json_name(out, GW_KEY("comm"), part->comm);
        put_priority(out, part->priority);
    } else if (part->cause == GW_PART_IRQ) {
        gw_json_name(out, GW_KEY("name"), part->name);
        gw_json_unless_negative(out, GW_KEY("irq"), part->number);
    } else if (part->cause == GW_PART_SOFTIRQ) {
        gw_json_name(out, GW_KEY("name"), part->number < 0 ? NULL : gw_words_softirq((uint64_t)part->number).text);
        gw_json_unless_negative(out, GW_KEY("vec"), part->number);
    } else if (part->cause == GW_PART_BLOCKED) {
        gw_json_name(out, GW_KEY("call"), part->call);
        put_waker(out, &part->woken_by);
    }
}

static void put_part(struct gw_text *out, const struct gw_part_of_span *part, bool is_first)
{
    open_part(out, part, is_first);
    if (part->path_len)
        put_chain(out, &part->path[0]);
    for (size_t i = 0; i < part->path_len; i++) {
        gw_text_put(out, i ? "" : GW_KEY("path") "[");
        open_part(out, &part->path[i], !i);
        put_chain(out, &part->path[i]);
        gw_text_put(out, i + 1 < part->path_len ? "}" : "}]");
    }
    gw_text_put(out, "}");
}

static void put_gap(struct gw_text *out, const struct gw_gap *gap, bool is_first)
{
    gw_json_id(out, is_first ? "{\"id\":" : ",{\"id\":", gap->id);
    gw_json_cpu(out, gap->cpu);
    gw_json_int(out, GW_KEY("begin_ns"), gap->begin_ns);
    gw_json_int(out, GW_KEY("end_ns"), gap->end_ns);
    gw_json_count(out, GW_KEY("events_lost"), gap->events_lost, gap->events_lost != GW_COUNT_UNKNOWN);
    gw_text_put(out, "}");
}

void gw_explanation_json(struct gw_text *out, const struct gw_explanation *explanation)
{
    struct gw_text line = { 0 };
    gw_explanation_line(&line, explanation);
    gw_json_name(out, "{\"type\":\"explanation\"" GW_KEY("source"), explanation->source);
    gw_json_name(out, GW_KEY("trace"), explanation->trace);
    gw_json_unless_negative(out, GW_KEY("tid"), explanation->tid);
    gw_json_name(out, GW_KEY("comm"), explanation->comm);
    put_priority(out, explanation->priority);
    gw_json_name(out, GW_KEY("of"), explanation->of);
    gw_json_name(out, GW_KEY("state"), explanation->state);
    gw_json_name(out, GW_KEY("name"), explanation->name);
    gw_json_int(out, GW_KEY("begin_ns"), explanation->begin_ns);
    gw_json_int(out, GW_KEY("end_ns"), explanation->end_ns);
    gw_json_int(out, GW_KEY("duration_ns"), explanation->end_ns - explanation->begin_ns);
    gw_json_int(out, GW_KEY("least_ns"), explanation->end_ns - explanation->begin_ns - explanation->doubted_ns);
    gw_json_count(out, GW_KEY("possible_ns"), (uint64_t)explanation->possible_ns, explanation->possible_ns);
    gw_json_name(out, GW_KEY("certainty"), gw_certainty_name(explanation->certainty));
    gw_json_name(out, GW_KEY("summary"), gw_text_string(&line));
    free(line.at);
    put_waker(out, &explanation->woken_by);
    gw_text_put(out, GW_KEY("parts") "[");
    for (size_t i = 0; i < explanation->part_count; i++)
        put_part(out, &explanation->parts[i], !i);
    gw_text_put(out, "]" GW_KEY("gaps") "[");
    for (size_t i = 0; i < GW_MIN(explanation->gap_count, GW_WHY_GAPS_MAX); i++)
        put_gap(out, &explanation->gaps[i], !i);
    gw_json_count(out, "]" GW_KEY("gap_count"), explanation->gap_count, true);
    gw_json_bool(out, GW_KEY("abridged"), explanation->is_abridged);
    gw_text_put(out, "}");
}
