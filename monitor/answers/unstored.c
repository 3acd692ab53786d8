#include "monitor/answers/unstored.h"

#include "monitor/format/words.h"

void gw_unstored_add(struct gw_spans *spans, const struct gw_stored_trace *part)
{
    if (!part->is_unchecked)
        gw_spans_add(spans, part->is_window ? part->window : (struct gw_span){ GW_TIME_MIN, GW_TIME_MAX });
}

void gw_unstored_close(struct gw_spans *spans, struct gw_span asked)
{
    if (!spans->len)
        return;
    gw_spans_settle(spans);
    asked.begin_ns = asked.begin_ns == GW_TIME_MIN ? spans->at[0].begin_ns : asked.begin_ns;
    asked.end_ns = asked.end_ns == GW_TIME_MAX ? spans->at[spans->len - 1].end_ns : asked.end_ns;
    gw_spans_invert(spans, asked);
}

int64_t gw_unstored_ns(const struct gw_spans *spans)
{
    int64_t ns = 0;
    for (size_t i = 0; i < spans->len; i++)
        ns = gw_add_ns(ns, gw_span_ns(spans->at[i]));
    return ns;
}

char *gw_unstored_words(const char *source, const struct gw_spans *spans)
{
    return gw_format("only windows of %s were stored, and they leave out %s of that time, first from %s", source,
                     gw_words_duration(gw_unstored_ns(spans)).text, gw_words_date(spans->at[0].begin_ns).text);
}
