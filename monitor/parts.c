#include "monitor/part.h"

const struct gw_part *const gw_parts[] = {
    &gw_analysis_part, &gw_config_part,
    &gw_alert_part,    &gw_store_part,
    &gw_control_part,  &gw_query_part,
    &gw_export_part,
#ifdef GW_HAS_WEB
    &gw_web_part,
#endif
#ifdef GW_HAS_TOP
    &gw_top_part,
#endif
#ifdef GW_HAS_FLEET
    &gw_fleet_part,
#endif
    &gw_manual_part,   NULL,
};
