"""Runs gapwatch and babeltrace2 in turn on the same input. Ratios are of CPU time, user and system, on one core."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import inputs
from inputs import GAPWATCH, count

Command = Sequence[str | Path]


class Cost(NamedTuple):
    seconds: float
    peak_mib: float


def measure(command: Command) -> Cost:
    """Its output goes into a pipe, which another core empties."""
    cores = sorted(os.sched_getaffinity(0))
    with tempfile.NamedTemporaryFile("r") as report, subprocess.Popen(
        ["taskset", "-c", str(cores[0]), "cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as drain:
        # A child of this interpreter would count the interpreter's memory as its own peak.
        process = subprocess.Popen(
            ["taskset", "-c", str(cores[-1]), "time", "-qf", "%M", "-o", report.name, *command],
            stdout=drain.stdin,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in ((0, 1) if Path(command[0]).name == GAPWATCH.name else (0,)):
            sys.exit(f"{' '.join(map(str, command))} failed with status {process.returncode}")
        return Cost(usage.ru_utime + usage.ru_stime, int(report.read()) / 1024)


def per_event(costs: Sequence[Cost], events: int) -> str:
    ns = 1e9 * statistics.median(cost.seconds for cost in costs) / events
    return f"{ns:6.0f} ns/event {max(cost.peak_mib for cost in costs):5.0f} MiB"


def compare(what: str, ours: Command, peer: Command, events: int, runs: int) -> None:
    pairs = [(measure(ours), measure(peer)) for _ in range(runs)]
    ratios = [theirs.seconds / mine.seconds for mine, theirs in pairs]
    print(
        f"  {what:<42}{statistics.median(ratios):5.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"
        f"   gapwatch {per_event([pair[0] for pair in pairs], events)}"
        f"   babeltrace2 {per_event([pair[1] for pair in pairs], events)}",
        flush=True,
    )


def bench_trace(name: str, trace: Path, runs: int) -> None:
    events, lost = count(trace)
    print(f"{name}: {events:,} events, {lost / (events + lost):.1%} lost", flush=True)
    compare(
        "analyze, against -o dummy", [GAPWATCH, "analyze", trace], ["babeltrace2", "-o", "dummy", trace], events, runs
    )
    compare(
        "--json --records all, against text",
        [GAPWATCH, "analyze", "--json", "--records", "all", trace],
        ["babeltrace2", trace],
        events,
        1 + runs // 4,
    )
    read_all: Command = ["sh", "-c", 'find "$0" -type f -exec cat {} + >/dev/null', trace]
    print(f"  {'merely reading the bytes':<42}{per_event([measure(read_all) for _ in range(runs)], events)}")


def bench_scale(runs: int) -> None:
    print("simulated hosts, with loss and thread churn: analyze", flush=True)
    for cpus, threads, length in ((8, 10_000, 2_000_000), (8, 10_000, 20_000_000), (256, 200_000, 20_000_000)):
        trace = inputs.synthetic_trace(cpus, threads, length)
        events, _ = count(trace)
        costs = [measure([GAPWATCH, "analyze", "--json", trace]) for _ in range(runs)]
        print(f"  {f'{cpus} CPUs, {threads:,} threads, {events:,} events':<50}{per_event(costs, events)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help="measure these instead of its own inputs")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    traces = {str(path): path for path in options.traces} or inputs.kernel_traces()
    if not traces:
        print(
            f"There is no {inputs.KERNEL_GUEST} to record a kernel with, so a simulated one stands in. "
            "To measure a real trace, name it."
        )
        traces = {"simulated": inputs.synthetic_trace(8, 10_000, 2_000_000)}
    for name, trace in traces.items():
        bench_trace(name, trace, options.runs)
    if not options.traces:
        bench_scale(options.runs)


if __name__ == "__main__":
    main()
