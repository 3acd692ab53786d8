/* The bodies that chat and paging services take. Each service is a row of one table. */
#pragma once

#include "monitor/notify/notice.h"

#define GW_PAGERDUTY_URL "https://events.pagerduty.com/v2/enqueue"

/* For Slack, Teams, Discord or PagerDuty. `key` is what the destination's token_file holds, or NULL. */
void gw_paging_body(struct gw_text *out, enum gw_destination_type type, const struct gw_notice *notice,
                    const char *key);
