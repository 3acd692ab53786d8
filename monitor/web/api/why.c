/* The answer of `gapwatch why`, with the row of the waker. */
#include "monitor/answers/why/why.h"

#include "monitor/format/models.h"
#include "monitor/format/words.h"
#include "monitor/web/api/rows.h"

static void put_waker(struct gw_text *out, const struct gw_explanation *explanation)
{
    const struct gw_why_waker *by = &explanation->woken_by;
    if (by->waker.kind == GW_WAKER_NONE || by->waker.kind == GW_WAKER_UNKNOWN || !explanation->trace) {
        gw_json_raw(out, GW_KEY("waker"), NULL);
        return;
    }
    const struct gw_subject subject = gw_waker_subject(&by->waker);
    gw_json_name(out, GW_KEY("waker") "{\"words\":", gw_words_waker(&by->waker, by->comm).text);
    gw_json_int(out, GW_KEY("time_ns"), by->waker.time_ns);
    gw_json_name(out, GW_KEY("certainty"), gw_certainty_name(by->waker.certainty));
    gw_row_open(out, GW_KEY("row"), &(struct gw_origin){ explanation->source, explanation->trace }, &subject);
    gw_text_put(out, "}}");
}

int gw_api_why(struct gw_call *call)
{
    const char *model = gw_call_text(call, "model");
    struct gw_why_span span = { gw_call_text(call, "source"), gw_call_text(call, "trace"),
                                .model = model && gw_model_number(model) == GW_MODEL_OF_USER ? model : NULL };
    uint64_t tid = 0;
    if (!span.source || !gw_call_text(call, "from") || !gw_call_text(call, "to") ||
        (!span.model && !gw_call_text(call, "tid")))
        return GW_REFUSE(call, "an explanation needs source, tid, from and to");
    struct gw_filter range = { 0 };
    if (gw_call_range(call, &range) < 0 || gw_call_count(call, "tid", 1, INT32_MAX, &tid) < 0)
        return -1;
    span.tid = tid ? (int64_t)tid : GW_NO_TID;
    span.begin_ns = range.from_ns;
    span.end_ns = range.to_ns;
    struct gw_why_input input = gw_why_store(call->reader);
    struct gw_explanation explanation = { 0 };
    const int rc = gw_explain(&input, &span, &explanation, &call->err);
    if (rc == 0) {
        gw_text_put(&call->out, "{\"explanation\":");
        gw_explanation_json(&call->out, &explanation);
        put_waker(&call->out, &explanation);
        gw_text_put(&call->out, "}");
    }
    gw_explanation_fini(&explanation);
    return rc;
}
