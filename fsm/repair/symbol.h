/* What habits are learned about: an event without its time and threads. */
#pragma once

#include "fsm/window.h"

/* Its class, and a detail that depends on its kind. */
typedef uint32_t gw_symbol;

#define GW_TO_IDLE_FLAG 4 /* In a switch's detail, beside the way out. */
#define GW_DETAIL_BITS 12
#define GW_DETAIL_MASK ((1U << GW_DETAIL_BITS) - 1)

static inline gw_symbol gw_symbol_make(uint32_t cls, uint32_t detail)
{
    return (cls + 1) << GW_DETAIL_BITS | (detail & GW_DETAIL_MASK);
}

static inline uint32_t gw_symbol_class(gw_symbol symbol)
{
    return (symbol >> GW_DETAIL_BITS) - 1;
}

static inline uint32_t gw_symbol_detail(gw_symbol symbol)
{
    return symbol & GW_DETAIL_MASK;
}

/* The detail is how a switch ends a run, whether a wake-up is for this CPU, or an interrupt's number. */
static inline gw_symbol gw_symbol_of(const struct gw_record *record)
{
    if (record->kind == GW_REC_SWITCH)
        return gw_symbol_make(record->cls, record->detail | (record->other ? 0 : GW_TO_IDLE_FLAG));
    if (record->kind <= GW_REC_WAKEUP_NEW || record->kind == GW_REC_MIGRATE)
        return gw_symbol_make(record->cls, record->detail == record->cpu);
    const bool is_interrupt = record->kind >= GW_REC_IRQ_ENTRY && record->kind <= GW_REC_SOFTIRQ_EXIT;
    return gw_symbol_make(record->cls, is_interrupt ? record->detail : 0);
}
