"""How fast `stats` and `why` answer from a very large store."""

import argparse
import statistics
from pathlib import Path

import inputs
from bench import measure
from browser import fill_store
from inputs import GAPWATCH
from sandbox import Sandbox

CPUS, THREADS, EVENTS = 8, 5000, 100_000_000
QUESTIONS = (
    "stats --of wakeup",
    "stats --of wakeup --slowest 10",
    "stats --of wakeup --tid 77 --slowest 10",
    "stats --of wakeup --from +5s --to +15s",
    "stats --of wakeup --json",
    "stats --of syscall --slowest 10",
    "stats --of syscall --by thread --json",
    "stats --of irq --slowest 10",
    "why --worst",
    "why --tid 77 --worst",
    "why --tid 77 --from +12s --to +13s",
    "why --of syscall",
    "query --latency",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench stats", description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--store", type=Path, help="read this one instead of that of a simulated host")
    options = parser.parse_args()
    with Sandbox() as sandbox:
        store = options.store or sandbox.folder / "store"
        if not options.store:
            fill_store(GAPWATCH, store, inputs.synthetic_trace(CPUS, THREADS, EVENTS))
        for question in QUESTIONS:
            costs = [measure([GAPWATCH, *question.split(), store]) for _ in range(options.runs)]
            seconds = statistics.median(cost.seconds for cost in costs)
            print(f"  {question:<44}{seconds:5.2f} s {max(cost.peak_mib for cost in costs):5.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
