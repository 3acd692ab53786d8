#pragma once

#include "monitor/part.h"

enum gw_exit_status gw_record(struct gw_options *options);
enum gw_exit_status gw_watch_counters(struct gw_options *options);
