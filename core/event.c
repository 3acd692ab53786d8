#include "core/event.h"

#include <string.h>

uint32_t gw_event_class_find(const struct gw_event_class *cls, const char *name, bool is_context)
{
    for (uint32_t i = 0; i < cls->field_count; i++)
        if (cls->fields[i].is_context == is_context && strcmp(cls->fields[i].name, name) == 0)
            return i;
    return GW_NONE;
}

size_t gw_value_text_len(const struct gw_value *value)
{
    return strnlen(value->text, (size_t)value->len);
}

bool gw_trace_is_lttng(const struct gw_trace_info *info)
{
    return info->tracer_name && strncmp(info->tracer_name, "lttng", strlen("lttng")) == 0;
}

bool gw_trace_is_perf(const struct gw_trace_info *info)
{
    return info->tracer_name && strcmp(info->tracer_name, "perf") == 0;
}

bool gw_trace_may_be_kernel(const struct gw_trace_info *info)
{
    return !info->domain || strcmp(info->domain, "kernel") == 0;
}
