#include "monitor/answers/why/events.h"

#include "monitor/answers/why/host.h"
#include "monitor/format/json.h"
#include "monitor/format/words.h"
#include "monitor/records/patterns.h"
#include "transport/folder/folder.h"

#include <math.h>
#include <stdlib.h>

#define EVENTS_PER_TURN 4096
#define LINES_MAX 200       /* For a person: half from each end of the span. */
#define RECORDS_MAX 1000000 /* In JSON. */

struct listed_class {
    const char *name;
    struct gw_field fields[GW_SLOTS_MAX];
    size_t field_count;
};

struct line {
    int64_t time_ns;
    uint64_t number;
    char *text;
};

struct listing {
    const char *source;
    bool is_json;
    int64_t from_ns, to_ns; /* Both included. */
    bool has_cpus, is_past;
    bool cpus[GW_CPUS_MAX];
    GW_VECTOR(struct listed_class) classes;
    GW_VECTOR(struct line) lines;
    uint64_t count;
    struct gw_arena names;
    struct gw_error fault;
};

static void note_cpu(struct listing *listing, uint32_t cpu)
{
    if (cpu < GW_CPUS_MAX)
        listing->has_cpus = listing->cpus[cpu] = true;
}

static void note_part(struct listing *listing, const struct gw_part_of_span *part)
{
    note_cpu(listing, part->cpu);
    if (part->woken_by.waker.kind)
        note_cpu(listing, part->woken_by.waker.cpu);
}

static void bind_all(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    struct listing *listing = ctx;
    *binding = (struct gw_binding){ .wanted = true, .handler = (uint32_t)listing->classes.len };
    struct listed_class *listed = GW_PUSH(listing->classes);
    *listed = (struct listed_class){ .name = cls->name };
    for (uint32_t i = 0; i < cls->field_count && listed->field_count < GW_SLOTS_MAX; i++) {
        if (cls->fields[i].kind > GW_FIELD_TEXT)
            continue;
        binding->field_of_slot[binding->slot_count++] = i;
        listed->fields[listed->field_count++] =
            (struct gw_field){ gw_arena_strdup(&listing->names, cls->fields[i].name), cls->fields[i].kind,
                               cls->fields[i].is_context };
    }
}

static void put_value(struct gw_text *out, enum gw_field_kind kind, const struct gw_value *value, bool is_json)
{
    if (kind == GW_FIELD_UNSIGNED)
        gw_text_unsigned(out, value->u);
    else if (kind == GW_FIELD_SIGNED)
        gw_text_signed(out, value->i);
    else if (kind == GW_FIELD_TEXT)
        (is_json ? gw_text_json_string : gw_text_printable)(out, value->text, (size_t)value->len);
    else if (isfinite(value->real) || !is_json)
        gw_text_printf(out, "%.17g", value->real);
    else
        gw_text_put(out, "null");
}

static void put_record(struct gw_text *out, const struct listing *listing, const struct gw_event *event)
{
    const struct listed_class *cls = &listing->classes.at[event->handler];
    gw_json_name(out, "{\"type\":\"event\"" GW_KEY("source"), listing->source);
    gw_json_int(out, GW_KEY("time_ns"), event->time_ns);
    gw_json_cpu(out, event->cpu);
    gw_json_name(out, GW_KEY("name"), cls->name);
    for (int is_context = 0; is_context < 2; is_context++) {
        gw_text_put(out, is_context ? "}" GW_KEY("context") "{" : GW_KEY("fields") "{");
        for (size_t i = 0, count = 0; i < cls->field_count; i++) {
            if (cls->fields[i].is_context != is_context)
                continue;
            gw_json_name(out, count++ ? "," : "", cls->fields[i].name);
            gw_text_put(out, ":");
            put_value(out, cls->fields[i].kind, &event->slots[i], true);
        }
    }
    gw_text_put(out, "}}");
}

static void put_line(struct gw_text *out, const struct listing *listing, const struct gw_event *event)
{
    const struct listed_class *cls = &listing->classes.at[event->handler];
    gw_text_printf(out, event->cpu == GW_NONE ? "%s  " : "%s  CPU %u  ", gw_words_clock(event->time_ns).text,
                   event->cpu);
    gw_text_printable(out, cls->name, SIZE_MAX);
    for (size_t i = 0; i < cls->field_count; i++) {
        gw_text_put(out, " ");
        gw_text_printable(out, cls->fields[i].name, SIZE_MAX);
        gw_text_put(out, "=");
        put_value(out, cls->fields[i].kind, &event->slots[i], false);
    }
}

static int by_time(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    return a->time_ns != b->time_ns ? GW_ORDER(a->time_ns, b->time_ns) : GW_ORDER(a->number, b->number);
}

static size_t lines_max(const struct listing *listing)
{
    return listing->is_json ? RECORDS_MAX : LINES_MAX;
}

/* Sorts the lines, and drops those in the middle if there are too many. */
static void settle(struct listing *listing)
{
    struct line *lines = listing->lines.at;
    const size_t len = listing->lines.len, half = lines_max(listing) / 2;
    if (len)
        qsort(lines, len, sizeof *lines, by_time);
    if (len <= 2 * half)
        return;
    for (size_t i = half; i < len - half; i++)
        free(lines[i].text);
    memmove(lines + half, lines + len - half, half * sizeof *lines);
    listing->lines.len = 2 * half;
}

static void on_events(void *ctx, const struct gw_event *events, size_t count)
{
    struct listing *listing = ctx;
    for (const struct gw_event *event = events; event < events + count; event++) {
        listing->is_past |= event->time_ns > listing->to_ns;
        if (event->time_ns < listing->from_ns || event->time_ns > listing->to_ns ||
            (listing->has_cpus && event->cpu < GW_CPUS_MAX && !listing->cpus[event->cpu]))
            continue;
        struct gw_text text = { 0 };
        (listing->is_json ? put_record : put_line)(&text, listing, event);
        gw_text_string(&text);
        *GW_PUSH(listing->lines) = (struct line){ event->time_ns, listing->count++, text.at };
        if (listing->lines.len >= 2 * lines_max(listing))
            settle(listing);
    }
}

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    (void)info;
    *sink = (struct gw_sink){ ctx, bind_all, on_events };
}

static void on_error(void *ctx, const struct gw_error *err)
{
    struct listing *listing = ctx;
    listing->fault = listing->fault.text[0] ? listing->fault : *err;
}

static void read_trace(struct listing *listing, const struct gw_found_trace *found)
{
    struct gw_trace *trace =
        gw_trace_new(&(struct gw_trace_opts){ .ctx = listing, .on_open = on_open, .on_error = on_error });
    listing->source = found->source;
    listing->is_past = false;
    listing->classes.len = 0;
    struct gw_folder *folder = gw_folder_open(found, trace);
    while (!listing->is_past && gw_trace_run(trace, EVENTS_PER_TURN) == GW_TRACE_BUSY)
        continue;
    gw_trace_free(trace);
    gw_folder_free(folder);
}

static void put_lines(struct gw_text *out, struct listing *listing)
{
    settle(listing);
    const uint64_t left_out = listing->count - listing->lines.len;
    if (!listing->count)
        gw_say("the trace folder has no event of that host in the span");
    else if (left_out && listing->is_json)
        gw_say("%s in the middle of the span are left out", gw_words_counted(left_out, "event").text);
    for (size_t i = 0; i < listing->lines.len; i++) {
        if (!listing->is_json && left_out && i == LINES_MAX / 2)
            gw_text_printf(out, "... %s more; --json lists them\n", gw_words_count(left_out).text);
        gw_text_printf(out, !i && !listing->is_json ? "\n%s\n" : "%s\n", listing->lines.at[i].text);
        free(listing->lines.at[i].text);
    }
}

int gw_why_events(struct gw_text *out, const struct gw_finder *traces, const struct gw_explanation *explanation,
                  bool is_json, struct gw_error *err)
{
    struct listing *listing = GW_NEW(struct listing);
    const struct gw_waker *waker = &explanation->woken_by.waker;
    listing->is_json = is_json;
    listing->from_ns = waker->kind ? GW_MIN(waker->time_ns, explanation->begin_ns) : explanation->begin_ns;
    listing->to_ns = explanation->end_ns;
    note_cpu(listing, waker->kind ? waker->cpu : GW_NONE);
    for (const struct gw_part_of_span *part = explanation->parts; part < explanation->parts + explanation->part_count;
         part++) {
        note_part(listing, part);
        for (size_t i = 0; i < part->path_len; i++)
            note_part(listing, &part->path[i]);
    }
    char *host = gw_host_pattern(explanation->source);
    for (size_t i = 0; i < traces->traces.len; i++) {
        const struct gw_found_trace *found = &traces->traces.at[i];
        if (strcmp(found->source, explanation->source) == 0 || gw_name_matches(host, found->source))
            read_trace(listing, found);
    }
    put_lines(out, listing);
    const int rc = listing->fault.text[0] ? GW_FAIL(err, "some events could not be read: %s", listing->fault.text) : 0;
    free(host);
    free(listing->lines.at);
    free(listing->classes.at);
    gw_arena_fini(&listing->names);
    free(listing);
    return rc;
}
