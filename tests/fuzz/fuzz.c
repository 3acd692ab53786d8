#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void bind_all(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    (void)ctx;
    *binding = (struct gw_binding){ .wanted = true, .models = 1 };
    for (uint32_t i = 0; i < GW_MIN(cls->field_count, 32); i++) {
        binding->field_of_slot[binding->slot_count++] = i;
        binding->handler |= (uint32_t)(cls->fields[i].kind == GW_FIELD_TEXT) << i;
    }
}

static void read_texts(void *ctx, const struct gw_event *events, size_t count)
{
    (void)ctx;
    for (const struct gw_event *event = events; event < events + count; event++) {
        for (uint32_t i = 0; i < 32; i++)
            if (event->handler >> i & 1 && gw_value_text_len(&event->slots[i]) > event->slots[i].len)
                abort();
    }
}

struct gw_sink fuzz_greedy_sink(void)
{
    return (struct gw_sink){ .bind = bind_all, .on_events = read_texts };
}

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    (void)ctx, (void)info;
    *sink = fuzz_greedy_sink();
}

struct gw_trace *fuzz_open_trace(void *ctx)
{
    (void)ctx;
    return gw_trace_new(&(struct gw_trace_opts){ .on_open = on_open });
}

void fuzz_close_trace(void *ctx, struct gw_trace *trace)
{
    (void)ctx;
    gw_trace_free(trace);
}

void fuzz_ignore(void *ctx)
{
    (void)ctx;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct {
        const char *name;
        void (*run)(const uint8_t *data, size_t size);
    } targets[] = {
        { "tsdl", fuzz_tsdl }, { "ctf2", fuzz_ctf2 },   { "decoder", fuzz_decoder },
        { "live", fuzz_live }, { "model", fuzz_model }, { "store", fuzz_store },
    };
    const char *name = getenv("GAPWATCH_FUZZ");
    for (size_t i = 0; name && i < GW_COUNT(targets); i++) {
        if (strcmp(name, targets[i].name) == 0) {
            targets[i].run(data, size);
            return 0;
        }
    }
    fputs("GAPWATCH_FUZZ must name a target\n", stderr);
    exit(2);
}
