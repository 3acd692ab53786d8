"""How fast `stats` answers from a very large store."""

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
    "--of wakeup",
    "--of wakeup --slowest 10",
    "--of wakeup --tid 77 --slowest 10",
    "--of wakeup --from +5s --to +15s",
    "--of wakeup --json",
    "--of syscall --slowest 10",
    "--of syscall --by thread --json",
    "--of irq --slowest 10",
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
            costs = [measure([GAPWATCH, "stats", store, *question.split()]) for _ in range(options.runs)]
            seconds = statistics.median(cost.seconds for cost in costs)
            print(f"  {question:<36}{seconds:5.2f} s {max(cost.peak_mib for cost in costs):5.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
