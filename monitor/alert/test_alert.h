/* `gapwatch test-alert`: sends one alert to each destination, once, and prints what each answered. */
#pragma once

#include "monitor/part.h"

enum gw_exit_status gw_test_alert(struct gw_options *options);
