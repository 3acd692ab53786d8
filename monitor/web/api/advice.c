/* Each source's advice: the monitor's own while it watches, or else that of the last alert or summary. */
#include "core/map.h"
#include "monitor/web/api/api.h"

#include <stdlib.h>

void gw_api_advice_line(struct gw_text *out, const char *source, const char *advice_json)
{
    gw_json_name(out, "{\"source\":", source);
    gw_json_raw(out, GW_KEY("advice"), advice_json);
    gw_text_put(out, "}\n");
}

struct advice {
    struct gw_text prefix;   /* Of the lines that are wanted. */
    GW_VECTOR(char *) lines; /* One from the store still has the rest of its record after the advice. */
    struct gw_map index_of_source;
};

static bool has_message(const char *line)
{
    return strstr(line, GW_KEY("advice") "{\"message\":\"") != NULL;
}

/* A source's last line counts, unless it has nothing to say of a loss that an earlier run gave advice for. */
static void keep_line(struct advice *advice, const char *line)
{
    const char *rest = strstr(line, GW_KEY("advice"));
    if (!rest || strncmp(line, gw_text_string(&advice->prefix), advice->prefix.len) != 0)
        return;
    const uint64_t key = gw_hash_bytes(line, (size_t)(rest - line));
    uint32_t index = gw_map_get(&advice->index_of_source, key);
    if (index == GW_NONE) {
        index = (uint32_t)advice->lines.len;
        gw_map_put(&advice->index_of_source, key, index);
        *GW_PUSH(advice->lines) = NULL;
    }
    char *fresh = gw_strndup(line, strcspn(line, "\n")), **kept = &advice->lines.at[index];
    const bool replaces = !*kept || has_message(fresh) || !has_message(*kept);
    free(replaces ? *kept : fresh);
    *kept = replaces ? fresh : *kept;
}

static bool keep_stored_advice(void *ctx, const struct gw_stored *stored)
{
    const char *member = strstr(stored->json, GW_KEY("advice") "{");
    if (!member)
        return true;
    struct gw_text line = { 0 };
    gw_api_advice_line(&line, stored->origin->source, strchr(member, '{'));
    keep_line(ctx, gw_text_string(&line));
    free(line.at);
    return true;
}

int gw_api_advice(struct gw_call *call)
{
    struct gw_filter filter = { .records = 1U << GW_OUT_ALERT | 1U << GW_OUT_SUMMARY };
    struct advice advice = { 0 };
    gw_call_source(call, &filter);
    if (filter.source)
        gw_json_name(&advice.prefix, "{\"source\":", gw_call_text(call, "source"));
    const int rc = gw_store_read(call->reader, &filter, keep_stored_advice, &advice, &call->err);
    for (const char *line = call->live_advice; line && *line; line = strchr(line, '\n') + 1)
        keep_line(&advice, line);
    gw_text_put(&call->out, "{\"advice\":[");
    for (size_t i = 0; i < advice.lines.len; i++) {
        char *line = advice.lines.at[i];
        gw_text_printf(&call->out, "%s%.*s", i ? "," : "", (int)(strstr(line, GW_KEY("advice")) - line), line);
        gw_json_raw(&call->out, GW_KEY("advice"), gw_api_member(&call->arena, line, GW_KEY("advice")));
        gw_text_put(&call->out, "}");
        free(line);
    }
    gw_text_put(&call->out, "]}");
    free(advice.lines.at);
    free(advice.prefix.at);
    gw_map_fini(&advice.index_of_source);
    return rc;
}
