#pragma once

enum gw_exit_status { GW_EXIT_CLEAN, GW_EXIT_FOUND, GW_EXIT_FAILED };
