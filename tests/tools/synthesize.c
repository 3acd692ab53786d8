/* Writes the kernel trace of a simulated host, by default with some loss. */
#include "tests/support/tracer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void append(char *path, const void *bytes, size_t len)
{
    FILE *file = fopen(path, "abe");
    if (!file || fwrite(bytes, 1, len, file) != len || fclose(file) != 0) {
        perror(path);
        exit(2);
    }
    free(path);
}

static void on_packet(void *folder, uint32_t cpu, const uint8_t *bytes, size_t len)
{
    append(gw_format("%s/channel0_%u", (const char *)folder, cpu), bytes, len);
}

struct host {
    struct tracer tracer;
    double stretch; /* Of the simulator's time. */
};

static void on_event(void *ctx, const struct sim_event *event)
{
    struct host *host = ctx;
    struct sim_event stretched = *event;
    stretched.time_ns = GW_NS_PER_S + (int64_t)((double)(event->time_ns - GW_NS_PER_S) * host->stretch);
    tracer_write(&host->tracer, &stretched);
}

int main(int argc, char **argv)
{
    if (argc < 5 || mkdir(argv[1], 0777) < 0) {
        fputs("usage: synthesize NEW_FOLDER CPUS THREADS EVENTS [lossless|lossy [SEED [EVENTS_PER_SECOND "
              "[PACKET_BYTES]]]]\n",
              stderr);
        return 2;
    }
    const uint32_t cpus = (uint32_t)strtoul(argv[2], NULL, 10), threads = (uint32_t)strtoul(argv[3], NULL, 10);
    struct host host = { .stretch = argc > 7 ? GW_NS_PER_S / strtod(argv[7], NULL) / sim_mean_step_ns(cpus) : 1 };
    tracer_init(&host.tracer,
                &(struct tracer_opts){ .cpus = cpus,
                                       .packet_bytes = argc > 8 ? (uint32_t)strtoul(argv[8], NULL, 10) : 131072,
                                       .kinds = UINT32_MAX,
                                       .full_one_in = argc > 5 && strcmp(argv[5], "lossless") == 0 ? 0 : 10,
                                       .run_max = 2000,
                                       .ctx = argv[1],
                                       .on_packet = on_packet });
    char *metadata = tracer_metadata(&host.tracer);
    append(gw_format("%s/metadata", argv[1]), metadata, strlen(metadata));
    free(metadata);
    const uint64_t seed = argc > 6 ? strtoull(argv[6], NULL, 10) : 1;
    sim_run(&(struct sim_opts){ seed, cpus, threads, strtoull(argv[4], NULL, 10), &host, on_event });
    tracer_finish(&host.tracer);
    return 0;
}
