#pragma once

#include "transport/control/survey.h"
#include "transport/control/xml.h"

/* Turns what was saved of a session into a copy with this name, these buffers and these timers. The copy is not
 * started, and writes to a new folder. */
void gw_resizing_edit(xmlDoc *saved, const struct gw_local_session *session);
