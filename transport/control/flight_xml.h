/* Turns what `lttng save` wrote of a session into what `lttng load` takes for its flight recorder. */
#pragma once

#include "transport/control/flight.h"
#include "transport/control/xml.h"

void gw_flight_xml_edit(xmlNode *session, const struct gw_flight_request *request);
