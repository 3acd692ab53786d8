/* Reads the settings of alerts, from the configuration file and from flags. */
#pragma once

#include "monitor/cli/options.h"

int gw_alert_read_rules(struct gw_options *options, struct gw_yaml *yaml, const yaml_node_t *node);
int gw_alert_add_rule_flag(struct gw_options *options, const char *flag, struct gw_error *err); /* RULE.KEY=VALUE */

int gw_alert_read_labels(struct gw_options *options, struct gw_yaml *yaml, const yaml_node_t *node);
int gw_alert_read_destinations(struct gw_options *options, struct gw_yaml *yaml, const yaml_node_t *node);

/* The first flag of a type takes the place of the file's destinations of that type. target may be NULL. */
int gw_alert_add_destination_flag(struct gw_options *options, enum gw_destination_type type, const char *target,
                                  struct gw_error *err);
void gw_alert_name_destinations(struct gw_alert_settings *settings);

/* A duration of at most a week, or a bare 0. */
int gw_alert_parse_ms(const char *text, uint64_t min_ms, uint64_t *ms, struct gw_error *err);
int gw_alert_parse_severity(const char *text, enum gw_severity *severity, struct gw_error *err);
