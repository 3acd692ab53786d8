/* Names from a trace, made safe for the commands that advice prints. */
#pragma once

#include "monitor/advice/advice.h"

/* Whether a name can be printed in a command: it has no control character, and cannot be taken for an option. */
bool gw_shell_can_name(const char *name);

/* Adds a word, in quotes if it needs them. */
void gw_shell_word(struct gw_text *out, const char *word);

/* Adds them as options, each after a space. */
void gw_shell_settings(struct gw_text *out, const struct gw_buffer_settings *settings);
