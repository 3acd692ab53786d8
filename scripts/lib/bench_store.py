"""What a store costs to write, how large it is, and how fast a very large one answers."""

import argparse
import json
import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import inputs
from bench import Command, Cost, measure, per_event
from browser import DIRECT, fill_store, serve
from inputs import GAPWATCH
from sandbox import Sandbox

CPUS, THREADS, EVENTS = 8, 5000, 80_000_000
ROWS, WIDTH = 40, 1700


def write_anew(store: Path, trace: Path) -> Cost:
    store.unlink(missing_ok=True)
    return measure([GAPWATCH, "analyze", "--store", store, trace])


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):5.1f}x ({min(ratios):.1f} to {max(ratios):.1f})"


def wall_seconds(command: Command) -> float:
    began = time.monotonic()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.monotonic() - began


def bench_writing(name: str, trace: Path, store: Path, runs: int) -> None:
    events, _ = inputs.count(trace)
    peer: Command = ["babeltrace2", "-o", "dummy", trace]
    pairs = [(write_anew(store, trace), measure(peer)) for _ in range(runs)]
    ratios = [theirs.seconds / mine.seconds for mine, theirs in pairs]
    share = store.stat().st_size / sum(path.stat().st_size for path in trace.rglob("*") if path.is_file())
    by_clock = []
    for _ in range(runs):
        store.unlink()
        by_clock.append(wall_seconds(peer) / wall_seconds([GAPWATCH, "analyze", "--store", store, trace]))
    store.unlink()
    print(f"{name}: {events:,} events, in a store of {share:.1%} of its size. analyze --store, against -o dummy:")
    print(
        f"  CPU time, on one core  {spread(ratios)}   gapwatch {per_event([pair[0] for pair in pairs], events)}"
        f"   babeltrace2 {per_event([pair[1] for pair in pairs], events)}"
    )
    print(f"  the clock, on all      {spread(by_clock)}", flush=True)


def cpu_seconds(pid: int) -> float:
    """Of a process with all its threads, and of the children of this one that have ended."""
    times = os.times()
    return time.clock_gettime(~pid << 3 | 2) + times.children_user + times.children_system


def report(what: str, pid: int, ask: Callable[[], object], runs: int) -> None:
    wall, answers, cpu = [], 0, cpu_seconds(pid)
    for _ in range(runs):
        began = time.monotonic()
        answers += bool(ask())
        wall.append(1000 * (time.monotonic() - began))
    if not answers:
        raise RuntimeError(f"{what}: every answer was empty")
    print(
        f"  {what:<52}median {statistics.median(wall):5.0f} ms   worst {max(wall):5.0f} ms"
        f"   mean CPU {1000 * (cpu_seconds(pid) - cpu) / runs:5.0f} ms",
        flush=True,
    )


def bench_reading(sandbox: Sandbox, store: Path, runs: int) -> None:
    address = serve(sandbox, GAPWATCH, store)
    server, chance = sandbox.processes[-1].pid, random.Random(1)

    def get(path: str) -> Any:
        with DIRECT.open(f"{address}api/{path}") as response:
            return json.load(response)

    (source,) = get("sources")["sources"]
    begin, end = source["begin_ns"], source["end_ns"]
    rows = get("rows?models=cpu,thread&sort=tid&limit=10000")["rows"]
    threads = [row for row in rows if row["model"] == "thread"]

    def one_second() -> bytes:
        at = chance.randrange(begin, max(end - 10**9, begin + 1))
        window = [f"--from={at}", f"--to={at + 10**9}", f"--tid={chance.choice(threads)['tid']}"]
        return subprocess.check_output([GAPWATCH, "query", store, "--json", "--records=all", *window])

    def overview(chosen: list[Any]) -> Any:
        return get(f"timeline?width={WIDTH}&rows={','.join(row['id'] for row in chosen)}")["rows"]

    cpus = [row for row in rows if row["model"] == "cpu"]
    report("query: one thread's second", server, one_second, runs)
    report("serve: the whole, for every CPU", server, lambda: overview(cpus), runs)
    report(f"serve: the whole, for {ROWS} random threads", server, lambda: overview(chance.sample(threads, ROWS)), runs)
    report("serve: the whole, as events and loss per stream", server, lambda: get("rates")["streams"], runs)


def count_intervals(store: Path) -> None:
    began = time.monotonic()
    script = '"$0" query "$1" --json --records interval | wc -l'
    intervals = int(subprocess.check_output(["sh", "-c", script, GAPWATCH, store]))
    print(
        f"A store of {intervals:,} intervals in {store.stat().st_size / 2**20:,.0f} MiB, "
        f"which query prints in {time.monotonic() - began:.0f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench store", description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help="write these instead of its own inputs")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=("writing", "reading"))
    parser.add_argument("--store", type=Path, help="read this one instead of that of a simulated host")
    options = parser.parse_args()
    with Sandbox() as sandbox:
        store = sandbox.folder / "store"
        if options.only != "reading":
            traces = {str(path): path for path in options.traces} or {
                **inputs.kernel_traces(),
                "simulated": inputs.synthetic_trace(8, 10_000, 2_000_000),
            }
            for name, trace in traces.items():
                bench_writing(name, trace, store, options.runs)
        if options.only != "writing":
            if not options.store:
                fill_store(GAPWATCH, store, inputs.synthetic_trace(CPUS, THREADS, EVENTS))
                count_intervals(store)
            bench_reading(sandbox, options.store or store, 4 * options.runs)


if __name__ == "__main__":
    main()
