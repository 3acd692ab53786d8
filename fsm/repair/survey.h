/* Gathers the evidence about one stretch in which a CPU recorded nothing: who was seen where during it and after it. */
#pragma once

#include "fsm/kernel/planned.h"
#include "fsm/repair/symbol.h"

#define GW_CANDIDATES_MAX 512
#define GW_FOLLOWING_MAX 10
#define GW_OWN_AHEAD 3

/* A recorded event that shows a thread's state. */
struct gw_sighting {
    int64_t time_ns;
    uint32_t next;   /* The same thread's next one, or GW_NONE. */
    uint16_t cpu;    /* Where it runs, or where it last ran or will run, or GW_RECORD_NO_CPU. */
    uint8_t kind;    /* A gw_record_kind. GW_REC_EXEC stands for any other proof that it is on the CPU. */
    uint8_t way_out; /* Of a switch: GW_SWITCH_IN, or how it leaves. */
};

struct gw_candidate {
    uint32_t thread;
    uint32_t first, last; /* Sightings. */
    uint32_t later_count; /* Of those after the stretch. */
    /* Its first system call events from the stretch on. */
    gw_symbol calls[GW_OWN_AHEAD];
    uint32_t call_count;
    int64_t first_call_ns;
    uint32_t first_call_cpu;
    bool calls_are_next; /* It does nothing else of its own before them. */
    bool has_acted;
};

struct gw_survey {
    const struct gw_cpu *cpu;
    int64_t begin_ns, end_ns;
    int64_t seen_until_ns;
    struct gw_hole hole;
    uint32_t first, last; /* Candidates: who runs at each end. `last` is GW_NONE if that is not known. */
    GW_VECTOR(struct gw_candidate) candidates; /* The first is the idle task. */
    GW_VECTOR(struct gw_sighting) sightings;
    GW_VECTOR(struct gw_cpu_run) runs;                   /* On this CPU, around the stretch. `thread` is a candidate. */
    const struct gw_record *following[GW_FOLLOWING_MAX]; /* This CPU's next events, before any other hole. */
    size_t following_count;
    double switch_share;          /* Of this CPU's events around the stretch. */
    GW_VECTOR(uint32_t) currents; /* By CPU. GW_NONE if its thread is not known, or its calls have no more to tell. */
    GW_VECTOR(uint32_t) candidate_of_thread;
};

/* The survey's cpu, times and hole must be set. Returns how many records it read. */
size_t gw_survey_take(struct gw_survey *survey, const struct gw_kernel *k);
void gw_survey_fini(struct gw_survey *survey);

/* Adds the thread if need be. GW_NONE when there is no room. */
uint32_t gw_survey_candidate(struct gw_survey *survey, uint32_t thread);

/* How long other holes, which could hold the same events, last between two times. */
int64_t gw_survey_other_dark_ns(const struct gw_survey *survey, const struct gw_kernel *k, int64_t from_ns,
                                int64_t to_ns, uint32_t only_cpu);

static inline const struct gw_sighting *gw_sighting_at(const struct gw_survey *survey, uint32_t index)
{
    return index == GW_NONE ? NULL : &survey->sightings.at[index];
}
