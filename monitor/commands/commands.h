/* The program's commands. Each says on standard error what went wrong, and returns the exit status. */
#pragma once

#include "monitor/app/options.h"
#include "monitor/records/exit_status.h"

enum gw_exit_status gw_analyze(struct gw_options *options);
enum gw_exit_status gw_watch(struct gw_options *options);
enum gw_exit_status gw_why(struct gw_options *options);
enum gw_exit_status gw_eval(struct gw_options *options);
enum gw_exit_status gw_list(struct gw_options *options);
enum gw_exit_status gw_watch_counters(struct gw_options *options);
enum gw_exit_status gw_record(struct gw_options *options);
enum gw_exit_status gw_resize_session(struct gw_options *options);
enum gw_exit_status gw_collect(struct gw_options *options);
enum gw_exit_status gw_check_config(struct gw_options *options);
enum gw_exit_status gw_stats(struct gw_options *options);
enum gw_exit_status gw_check(struct gw_options *options);
enum gw_exit_status gw_test_alert(struct gw_options *options);

#define GW_RELAY_HINT                                                                                    \
    "check the host and the live port, and that lttng-relayd is running; from another machine it needs " \
    "--live-port=tcp://0.0.0.0:5344"
#define GW_NO_SUCH_HOST "cannot find the host \"%s\": %s; check its spelling, or give its address"
