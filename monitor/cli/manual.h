/* The man page and the shell's completion. Both are made from the parts' tables, and go to standard output. */
#pragma once

void gw_manual_print_man(void);
void gw_manual_print_bash(void);
