#include "monitor/answers/check/check.h"

#include "monitor/format/json.h"

#include <stdio.h>

static const char *result_name(enum gw_result result)
{
    return result == GW_PASS ? "pass" : result == GW_FAILED ? "fail" : "cannot_tell";
}

void gw_check_tell(struct gw_check *check, const char *condition, const char *source, enum gw_result result,
                   const char *members, const char *format, ...)
{
    static const char *const headings[] = {
        [GW_PASS] = "PASS", [GW_CANNOT_TELL] = "CANNOT TELL", [GW_FAILED] = "FAIL"
    };
    struct gw_query *query = check->query;
    struct gw_text *out = &query->out.buffer;
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    check->worst = GW_MAX(check->worst, result);
    if (query->output->is_json) {
        gw_query_open_record(query, "check", source, NULL);
        gw_json_name(out, GW_KEY("condition"), condition);
        gw_json_name(out, GW_KEY("result"), result_name(result));
        gw_json_name(out, GW_KEY("message"), message);
        gw_text_put(out, members);
        gw_query_close_record(query);
        return;
    }
    gw_text_printf(out, "%s: ", headings[result]);
    if (source && query->has_sources) {
        gw_text_printable(out, source, SIZE_MAX);
        gw_text_put(out, ": ");
    }
    gw_text_printable(out, message, SIZE_MAX);
    gw_text_put(out, "\n");
}
