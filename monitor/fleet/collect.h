/* The command that writes many hosts' batches into one store. */
#pragma once

#include "monitor/part.h"

enum gw_exit_status gw_collect(struct gw_options *options);
