"""Large inputs: a window against the whole, two cores against one, and many threads against few or another build."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import inputs
from bench import Command, Cost, measure
from bench_web import FIRST_VIEW
from browser import Browser, fill_store, serve
from inputs import GAPWATCH
from sandbox import Sandbox

CPUS, FEW, MANY, EVENTS = 8, 10_000, 100_000, 20_000_000
PLACES = (0.001, 0.3, 0.62, 0.999)


def bench_windows(name: str, trace: Path, runs: int) -> None:
    command: Command = [GAPWATCH, "analyze", "--json", "--records=summary", trace]
    summary = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    starts = [int(place * (summary["end_ns"] - summary["begin_ns"])) for place in PLACES]
    choices: list[list[str]] = [[], *([f"--from=+{ns}ns", f"--to=+{ns + 10**6}ns"] for ns in starts)]
    whole, *windows = (
        statistics.median(measure([*command, *options]).seconds for _ in range(runs)) for options in choices
    )
    size = sum(path.stat().st_size for path in trace.iterdir()) / 1e6
    shares = ", ".join(f"{seconds / whole:.1%}" for seconds in windows)
    print(f"{name}, {size:.0f} MB, {whole:.2f} s: a window of 1 ms takes {shares} of that", flush=True)


def wall_seconds(cores: Sequence[int], arguments: Command, folder: Path) -> float:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    began = time.monotonic()
    command: Command = ["taskset", "-c", ",".join(map(str, cores)), GAPWATCH, "analyze", *arguments]
    subprocess.run(command, stdout=subprocess.DEVNULL, cwd=folder)
    return time.monotonic() - began


def bench_cores(what: str, arguments: Command, runs: int) -> None:
    cores = sorted(os.sched_getaffinity(0))[:2]
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent, "work")
        ratios = [
            wall_seconds(cores[:1], arguments, folder) / wall_seconds(cores, arguments, folder) for _ in range(runs)
        ]
    median = statistics.median(ratios)
    print(f"{what}: {median:.2f} times as fast on two cores ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)


def bench_against(what: str, other: Path, arguments: Command, runs: int) -> None:
    def cost(program: Path) -> Cost:
        with tempfile.TemporaryDirectory() as folder:
            return measure([program, "analyze", *(str(it).replace("STORE", f"{folder}/store") for it in arguments)])

    ours, theirs = zip(*((cost(GAPWATCH), cost(other)) for _ in range(runs)))
    ratio = statistics.median(a.seconds / b.seconds for a, b in zip(ours, theirs))
    print(
        f"{what}: {ratio:.2f} times the CPU time of {other}; {statistics.median(it.seconds for it in ours):.1f} s, "
        f"{ours[0].peak_mib:.0f} MiB against {theirs[0].peak_mib:.0f}",
        flush=True,
    )


def first_rows_ms(threads: int, runs: int) -> float:
    with Sandbox() as box, Browser(box, 1920, 1080) as browser:
        fill_store(GAPWATCH, box.folder / "store", inputs.synthetic_trace(CPUS, threads, EVENTS))
        times = []
        for _ in range(runs):
            browser.open(serve(box, GAPWATCH, box.folder / "store") + "#view=timeline")
            times.append(browser.run(FIRST_VIEW, "#plot[data-range]"))
        return float(statistics.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench large", description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--against", type=Path, metavar="PROGRAM", help="another build of gapwatch")
    options = parser.parse_args()
    runs = options.runs
    simulated = {"simulated": inputs.synthetic_trace(CPUS, FEW, EVENTS)}
    for name, trace in (inputs.kernel_traces() | simulated).items():
        bench_windows(name, trace, runs)
    traces = [*inputs.kernel_traces().values()] or [inputs.synthetic_trace(8, n, 4_000_000) for n in (100, 200)]
    bench_cores("two traces", traces, runs)
    bench_cores("two traces with a store", [*traces, "--store=store"], runs)
    bench_cores("one trace with a store", [traces[0], "--store=store"], runs)
    few, many = first_rows_ms(FEW, runs), first_rows_ms(MANY, runs)
    print(f"the page's first rows: {few:.0f} ms for {FEW:,} threads, {many / few:.1f} times that for {MANY:,}")
    if options.against:
        bench_against(f"{FEW:,} threads", options.against, [simulated["simulated"]], runs)
        crowded = inputs.synthetic_trace(CPUS, MANY, EVENTS)
        bench_against(f"{MANY:,} threads with a store", options.against, [crowded, "--store=STORE"], 1 + runs // 4)


if __name__ == "__main__":
    main()
