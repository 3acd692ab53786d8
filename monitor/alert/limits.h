/* Holds every source to the limits: raises `late` and `maybe_late`, and keeps a histogram for each limit. */
#pragma once

#include "monitor/alert/service.h"
#include "monitor/records/exit_status.h"
#include "monitor/stays/limit.h"

struct gw_models;
struct gw_limit_watch;

/* Refuses a limit on a model or a state that there is not. */
int gw_limits_check(const struct gw_limits *limits, const struct gw_models *models, struct gw_error *err);

/* Before any source is opened. The limits must outlive the service, which does the rest. */
void gw_alerts_watch_limits(struct gw_alert_service *service, const struct gw_limits *limits);

/* Once all the input has been read: whether a limit was or may have been broken. One that matched nothing is an error,
 * which it says. */
enum gw_exit_status gw_limits_conclude(const struct gw_alert_service *service);

/* For the service. Both accept NULL. */
void gw_limit_watch_tick(struct gw_limit_watch *watch, uint64_t now_ms);
void gw_limit_watch_free(struct gw_limit_watch *watch);
