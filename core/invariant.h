/* Assertions, for the programmer's mistakes only: bad input gives an error instead. They are on in every build, since a
 * monitor that goes on from a broken state reports wrong figures. Keep them off the path of each event. */
#pragma once

#include "core/base.h"

#define GW_ASSERT(condition) (GW_LIKELY(condition) ? (void)0 : gw_invariant_broken(#condition, __FILE__, __LINE__))

_Noreturn void gw_invariant_broken(const char *condition, const char *file, int line) __attribute__((cold));
