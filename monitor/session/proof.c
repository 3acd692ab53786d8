#include "monitor/session/proof.h"

#include "core/clock.h"
#include "transport/status.h"

#define FRESH_MS 300
/* Streams that have ended, or that lie idle in a folder, give no more signs. Their last one must do for this long. */
#define LAST_SIGN_MS 1500
#define BEACON_SLACK_MS 1500

void gw_proof_look(struct gw_proof_of_life *proof, const struct gw_source *source, bool is_kernel, uint64_t now_ms)
{
    int64_t heard_ns = 0; /* On the tracer's clock, which is the monotonic one. */
    bool is_open = false;
    proof->has_streams = false;
    for (size_t i = 0; i < source->followers.len; i++) {
        const struct gw_follower *follower = source->followers.at[i];
        const struct gw_decoder *decoder = gw_trace_decoder(follower->trace);
        /* A trace whose metadata has not come is there all the same. */
        proof->has_streams |= !decoder->channels.len;
        if (!decoder->channels.len || gw_trace_may_be_kernel(&decoder->metadata.schema.info) != is_kernel)
            continue;
        const int64_t offset_ns = decoder->channels.at[0]->offset_ns;
        proof->has_streams = true;
        for (size_t k = 0; k < gw_trace_stream_count(follower->trace); k++) {
            const struct gw_stream_status *stream = gw_trace_stream_status(follower->trace, k);
            /* A folder's beacons are only inferred. */
            heard_ns =
                GW_MAX(heard_ns, gw_add_ns(source->live->relay ? stream->told_ns : stream->told_packet_ns, -offset_ns));
            is_open |= !stream->is_ended && !proof->is_flushed;
        }
    }
    /* What comes after a quiet moment is no backlog, even if a starved consumer was slow to send it. */
    const bool has_news = heard_ns > proof->heard_ns;
    const bool is_young = heard_ns / GW_NS_PER_MS + FRESH_MS > (int64_t)gw_monotonic_ms();
    proof->is_fresh = has_news && (is_young || (proof->was_quiet && now_ms - proof->looked_ms < FRESH_MS));
    proof->was_quiet = !has_news && proof->heard_ns && source->live->is_caught_up;
    proof->heard_ns = GW_MAX(proof->heard_ns, heard_ns);
    proof->heard_ms = has_news || !proof->heard_ms || !proof->has_streams ? now_ms : proof->heard_ms;
    /* It is the consumer that ends a stream. */
    const bool has_just_ended = !is_open && proof->is_open;
    proof->proved_ms = proof->is_fresh || has_just_ended ? now_ms : proof->proved_ms;
    proof->is_open = is_open;
    proof->looked_ms = now_ms;
    proof->has_beacons = source->live->relay;
    proof->gives_signs = is_open && (proof->has_beacons || is_kernel);
    proof->patience_ms = 2 * (uint64_t)source->live->timer_us / 1000 + BEACON_SLACK_MS;
}

void gw_proof_spend(struct gw_proof_of_life *proof, uint64_t now_ms)
{
    proof->is_fresh = false;
    proof->proved_ms = now_ms;
}

bool gw_proof_holds(const struct gw_proof_of_life *proof, uint64_t now_ms)
{
    return proof->is_fresh || (!proof->gives_signs && proof->proved_ms && now_ms - proof->proved_ms < LAST_SIGN_MS);
}

bool gw_proof_is_overdue(const struct gw_proof_of_life *proof, uint64_t now_ms)
{
    return proof->has_beacons && proof->has_streams &&
           now_ms - GW_MAX(proof->heard_ms, proof->proved_ms) > proof->patience_ms;
}
