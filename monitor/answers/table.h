/* Columns of text for a person, each as wide as its widest cell. */
#pragma once

#include "core/text.h"

#define GW_TABLE_COLUMNS_MAX 12

/* Set the headings, and leave the rest zeroed. A heading that starts with '>' aligns its column to the right. */
struct gw_table {
    const char *headings[GW_TABLE_COLUMNS_MAX + 1];
    struct gw_text cells; /* Each ends with a NUL. */
    size_t cell_count, widths[GW_TABLE_COLUMNS_MAX];
};

/* Adds the next cell, row by row. Its text is made printable. */
void gw_table_cell(struct gw_table *table, const char *text);

/* Appends the table, without the columns that have only empty cells, and frees it. With no row it appends nothing. */
void gw_table_close(struct gw_table *table, struct gw_text *out);
