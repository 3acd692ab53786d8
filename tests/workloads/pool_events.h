/* The tracepoints of the worker pool. lttng-ust includes this file several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER pool
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/workloads/pool_events.h"

#if !defined(POOL_EVENTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define POOL_EVENTS_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(pool, job_start, LTTNG_UST_TP_ARGS(long, job),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(long, job, job)))

LTTNG_UST_TRACEPOINT_EVENT(pool, job_end, LTTNG_UST_TP_ARGS(long, job, int, status),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(long, job, job) lttng_ust_field_integer(int, status, status)))

LTTNG_UST_TRACEPOINT_EVENT(pool, job_retry, LTTNG_UST_TP_ARGS(long, job),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(long, job, job)))

LTTNG_UST_TRACEPOINT_ENUM(pool, size, LTTNG_UST_TP_ENUM_VALUES(
    lttng_ust_field_enum_value("single", 1) lttng_ust_field_enum_range("several", 2, 1000)))

/* One of every kind of field, for comparing decoders. */
LTTNG_UST_TRACEPOINT_EVENT(pool, setup, LTTNG_UST_TP_ARGS(const char *, name, int, workers, double, pause, const long *, counts),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_string(name, name)
        lttng_ust_field_enum(pool, size, int, workers, workers)
        lttng_ust_field_float(double, pause, pause)
        lttng_ust_field_float(float, short_pause, (float)pause)
        lttng_ust_field_sequence(long, counts, counts, unsigned, 2)
        lttng_ust_field_sequence_text(char, initial, name, unsigned, 1)
        lttng_ust_field_integer_network(int, swapped, workers)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
