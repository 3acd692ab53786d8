#include "monitor/records/record.h"

#include <strings.h>

int gw_parse_records(const char *text, unsigned *records, struct gw_error *err)
{
    static const char *const names[] = {
#define X(id, name) name,
        GW_RECORD_TYPES(X) "all"
#undef X
    };
    *records = 0;
    for (const char *at = text; *at || !*records;) {
        const size_t len = strcspn(at, ", ");
        size_t type = 0;
        while (type < GW_COUNT(names) && (strlen(names[type]) != len || strncasecmp(names[type], at, len) != 0))
            type++;
#define X(id, name) name ", "
        if (type == GW_COUNT(names))
            return GW_FAIL(err, "\"%.*s\" is not a type of record; choose from " GW_RECORD_TYPES(X) "or all", (int)len,
                           at);
#undef X
        *records |= type == GW_OUT_TYPE_COUNT ? GW_ALL_RECORDS : 1U << type;
        at += len + strspn(at + len, ", ");
    }
    return 0;
}
