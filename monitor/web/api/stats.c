/* The answer of `gapwatch stats`, with the row of each of the slowest. */
#include "monitor/answers/stats/stats.h"
#include "monitor/format/models.h"
#include "monitor/format/words.h"
#include "monitor/web/api/rows.h"

#include <stdlib.h>

#define SLOWEST_MAX 100
#define GROUPS_MAX 1000

struct row_search {
    struct gw_text *out;
    const struct gw_stats_label *label;
    bool is_found;
};

static bool put_row_if_its(void *ctx, const struct gw_stored *stored)
{
    struct row_search *search = ctx;
    const struct gw_subject *subject = gw_stored_subject(stored);
    const struct gw_stats_label *label = search->label;
    const struct gw_words key = gw_words_datum(&subject->key);
    /* A long key is cut in words. */
    if (gw_model_is_per_cpu(gw_model_number(subject->model))
            ? subject->cpu != label->cpu
            : label->key && strncmp(label->key, key.text, strlen(key.text) < 128 ? sizeof key.text : 128) != 0)
        return true;
    gw_row_open(search->out, GW_KEY("row"), stored->origin, subject);
    gw_text_put(search->out, "}");
    search->is_found = true;
    return false;
}

static int put_row(struct gw_call *call, const char *model, const struct gw_slow_stay *stay)
{
    const struct gw_stats_label *label = &stay->label;
    struct row_search search = { &call->out, label };
    struct gw_filter filter = { .records = 1U << GW_OUT_INTERVAL,
                                .from_ns = stay->begin_ns,
                                .to_ns = stay->begin_ns + 1,
                                .trace = label->trace,
                                .model = model,
                                .tids = &label->tid,
                                .tid_count = label->tid != GW_NO_TID };
    gw_call_source(call, &filter);
    const bool has_row = label->tid != GW_NO_TID || label->key || label->cpu != GW_NONE;
    if (has_row && gw_store_read(call->reader, &filter, put_row_if_its, &search, &call->err) < 0)
        return -1;
    if (!search.is_found)
        gw_json_raw(&call->out, GW_KEY("row"), NULL);
    return 0;
}

/* Adds the next of some JSON Lines, and leaves its object open. */
static void open_line(struct gw_text *out, bool is_first, const char **lines)
{
    const size_t len = strcspn(*lines, "\n");
    gw_text_put(out, is_first ? "" : ",");
    gw_text_add(out, *lines, len - 1);
    *lines += len + 1;
}

static int put_stats(struct gw_call *call, const struct gw_stats *stats)
{
    struct gw_text *out = &call->out, json = { 0 };
    gw_stats_json(&json, stats);
    const char *lines = gw_text_string(&json);
    int rc = 0;
    gw_json_bool(out, GW_KEY("cut"), stats->group_count > stats->groups.len);
    gw_text_put(out, GW_KEY("stats") "[");
    for (size_t i = 0; i < stats->groups.len; i++) {
        open_line(out, !i, &lines);
        gw_text_put(out, "}");
    }
    gw_text_put(out, "]" GW_KEY("slowest") "[");
    for (size_t i = 0; rc == 0 && i < stats->slowest.len; i++) {
        open_line(out, !i, &lines);
        rc = put_row(call, stats->measure.model, &stats->slowest.at[i]);
        gw_text_put(out, "}");
    }
    gw_text_put(out, "]" GW_KEY("notes") "[");
    for (size_t i = 0; i < stats->notes.len; i++)
        gw_json_name(out, i ? "," : "", stats->notes.at[i]);
    gw_text_put(out, "]}");
    free(json.at);
    return rc;
}

int gw_api_stats(struct gw_call *call)
{
    const char *of = gw_call_text(call, "of");
    struct gw_stats_question question = { of ? of : "wakeup" };
    uint64_t slowest = 10, groups = 100, tid = UINT64_MAX;
    struct gw_filter range = { 0 };
    if (gw_call_range(call, &range) < 0 || gw_call_count(call, "slowest", 0, SLOWEST_MAX, &slowest) < 0 ||
        gw_call_count(call, "limit", 1, GROUPS_MAX, &groups) < 0 || gw_call_count(call, "tid", 0, INT32_MAX, &tid) < 0)
        return -1;
    const int64_t thread = (int64_t)tid;
    question.filter = range;
    if (!gw_call_text(call, "from") && !gw_call_text(call, "to") && !gw_call_text(call, "last"))
        question.filter.from_ns = question.filter.to_ns = 0;
    question.filter.tids = &thread;
    question.filter.tid_count = tid != UINT64_MAX;
    question.who = (struct gw_who){ gw_call_pattern(call, "name"), gw_call_pattern(call, "instance") };
    question.slowest = (size_t)slowest;
    question.groups_max = (size_t)groups;
    struct gw_stats stats = { 0 };
    int rc = gw_stats_ask(call->reader, &question, &stats, &call->err);
    gw_call_put_range(call, &range);
    if (rc == 0) {
        rc = put_stats(call, &stats);
    } else if (stats.is_absent) {
        gw_text_put(&call->out, GW_KEY("cut") "false" GW_KEY("stats") "[]" GW_KEY("slowest") "[]");
        gw_json_name(&call->out, GW_KEY("notes") "[", call->err.text);
        gw_text_put(&call->out, "]}");
        rc = 0;
    }
    gw_stats_fini(&stats);
    return rc;
}
