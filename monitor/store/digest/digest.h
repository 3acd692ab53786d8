/* A digest sums up one measure's stays in a run of a trace's segments: those after the digest before it, up to
 * `last_segment`. It repeats what the intervals say, and goes when they do. No stay in it ends before `begin_ns`, and
 * no interval after `end_ns`. Numbers and bytes are as in chunk/run.h, and a text is 0 for none, or 1 and bytes.
 *
 *   Names    A list of: state (text); name (text); number +-
 *   Subject  Tid +-; CPU; key (text); comm (text)
 *   lanes    Names; a list of subjects, each with its gw_lane_state, from which the meter goes on: the times, then the
 *            other members +-, with -1 for GW_NONE
 *   Time     0 for the least, 1 for the greatest, 2 for the lane's first time, or 3 and its distance +- from that. The
 *            first counts from that of the lane before
 *   figures  Names; then to its end, subjects, each with a list of cells
 *   Cell     Its name's index plus 1, or 0; the members of gw_extremes; longest_ns; suspect_ns; its codes, as bytes
 *   Code     Its distance from the one before << 1, plus 1 if a count other than 1 follows */
#pragma once

#include "monitor/store/chunk/bytes.h"
#include "monitor/store/stays.h"

struct gw_digest_subject;
struct gw_digest_cell;

/* A meter, and the stays that it has given since they were last written out. It must not be moved. */
struct gw_digest {
    struct gw_meter meter;
    int64_t pivot_ns; /* See gw_stays_question. */
    int64_t begin_ns;
    GW_VECTOR(struct gw_digest_subject) subjects;
    GW_VECTOR(struct gw_digest_cell) cells;
    struct gw_map cell_of_name;
};

void gw_digest_init(struct gw_digest *digest, const struct gw_measure *measure, struct gw_losses *losses,
                    int64_t from_ns, int64_t to_ns);
void gw_digest_fini(struct gw_digest *digest);

/* Appends the figures, and starts again from none. With `has_all_lanes`, those with no stays are in it too. */
void gw_digest_put_figures(struct gw_digest *digest, bool has_all_lanes, struct gw_text *out);

/* The cells borrow the bytes, and their names are put in the arena. Returns false if the bytes are bad. */
bool gw_digest_read_figures(const void *bytes, size_t len, uint32_t slice, struct gw_arena *arena,
                            void (*on_cell)(void *ctx, const struct gw_stay_cell *cell), void *ctx);

void gw_digest_put_lanes(const struct gw_meter *meter, struct gw_text *out);

/* Into a meter that has none. No bytes stand for no lanes. Returns false if the bytes are bad. */
bool gw_digest_read_lanes(struct gw_meter *meter, const void *bytes, size_t len);
