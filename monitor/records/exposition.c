#include "monitor/records/exposition.h"

void gw_metric_family(struct gw_text *out, const char *name, const char *help)
{
    const char *last_word = strrchr(name, '_');
    gw_text_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                   last_word && strcmp(last_word, "_total") == 0 ? "counter" : "gauge");
}

void gw_metric_histogram(struct gw_text *out, const char *name, const char *help)
{
    gw_text_printf(out, "# HELP %s %s\n# TYPE %s histogram\n", name, help, name);
}

static void put_label_value(struct gw_text *out, const char *value)
{
    for (const char *end = value + strlen(value); value < end;) {
        const size_t len = (unsigned char)*value < 0x80 ? 1 : gw_utf8_len(value, (size_t)(end - value));
        if (*value == '\\' || *value == '"' || *value == '\n')
            gw_text_add(out, (const char[]){ '\\', (char)(*value == '\n' ? 'n' : *value) }, 2);
        else if (len)
            gw_text_add(out, value, len);
        else
            gw_text_put(out, "\xef\xbf\xbd");
        value += GW_MAX(len, 1);
    }
}

static void put_series(struct gw_text *out, const char *name, const char *const *labels)
{
    bool has_labels = false;
    gw_text_put(out, name);
    for (; labels && labels[0]; labels += 2) {
        if (!labels[1])
            continue;
        gw_text_put(out, has_labels ? "\"," : "{");
        gw_text_put(out, labels[0]);
        gw_text_put(out, "=\"");
        put_label_value(out, labels[1]);
        has_labels = true;
    }
    gw_text_put(out, has_labels ? "\"} " : " ");
}

void gw_metric_count(struct gw_text *out, const char *name, const char *const *labels, uint64_t count)
{
    put_series(out, name, labels);
    gw_text_unsigned(out, count);
    gw_text_put(out, "\n");
}

void gw_metric_real(struct gw_text *out, const char *name, const char *const *labels, double value)
{
    put_series(out, name, labels);
    gw_text_printf(out, "%.15g\n", value);
}
