#pragma once

#include "monitor/records/rules.h"
#include "monitor/settings/declaration.h"

struct gw_alert_settings {
    struct gw_rules rules;
    bool has_program_flag;
    struct gw_arena texts;
};

extern const struct gw_declaration gw_alert_declaration;
