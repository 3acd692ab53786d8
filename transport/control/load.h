/* Makes a session from what `lttng save` wrote, perhaps changed since. In the helper. */
#pragma once

#include "transport/control/xml.h"

/* The session is started if its XML says so. The document is changed. A session that fails half way is destroyed. */
int gw_saved_load(xmlDoc *saved, struct gw_error *err);
