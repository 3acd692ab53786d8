#include "monitor/answers/table.h"

#include <stdlib.h>

static size_t column_count(const struct gw_table *table)
{
    size_t count = 1;
    while (table->headings[count])
        count++;
    return count;
}

static size_t width_of(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

void gw_table_cell(struct gw_table *table, const char *text)
{
    const size_t start = table->cells.len, column = table->cell_count++ % column_count(table);
    gw_text_printable(&table->cells, text, SIZE_MAX);
    gw_text_add(&table->cells, "", 1);
    table->widths[column] = GW_MAX(table->widths[column], width_of(table->cells.at + start));
}

static void put_cell(const struct gw_table *table, size_t column, const char *text, struct gw_text *out)
{
    const bool is_right = table->headings[column][0] == '>';
    if (table->widths[column]) {
        const int padding =
            (int)(GW_MAX(table->widths[column], strlen(table->headings[column]) - is_right) - width_of(text));
        gw_text_printf(out, "%*s%s%*s  ", is_right ? padding : 0, "", text, is_right ? 0 : padding, "");
    }
    if (table->headings[column + 1])
        return;
    while (out->len && out->at[out->len - 1] == ' ')
        out->len--;
    gw_text_put(out, "\n");
}

void gw_table_close(struct gw_table *table, struct gw_text *out)
{
    const size_t columns = column_count(table);
    for (size_t i = 0; table->cell_count && i < columns; i++)
        put_cell(table, i, table->headings[i] + (table->headings[i][0] == '>'), out);
    const char *cell = table->cells.at;
    for (size_t i = 0, column = 0; i < table->cell_count; i++, cell += strlen(cell) + 1) {
        put_cell(table, column, cell, out);
        column = table->headings[column + 1] ? column + 1 : 0;
    }
    free(table->cells.at);
}
