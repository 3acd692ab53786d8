"""Prints the tables of docs/repair.md. It needs the recordings and the scorer, which are kept outside the project."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import syscall_scores
import thesis_trace
from inputs import INPUTS
from sandbox import ROOT, SHARED

GAPWATCH = ROOT / "build/gapwatch"
STRATEGIES = ("best", "thesis")
TWINS = ("database", "forks", "overwrite", "periodic", "pipes", "scheduler-only")
CUT_TWINS = ("database", "forks", "periodic", "pipes")
FAULTS = ("miscounted", "uncovered", "unexplained", "certain_wrong_ns", "overlaps", "latency_broken")
STAMPS_APART_NS = 100_000  # A flight recorder and the truth each stamp an event for themselves.
# The scorer judges CPU time in an overflow, and the inferred events in a cut.
MUST_BE_ZERO = {"overflow": (*FAULTS, "bounds_broken"), "cut": FAULTS}
OVERFLOW_FIGURES = (
    "who_ran",
    "cpu_time_error",
    "state_right",
    "interval_calibration",
    "certain_share",
    "won_back",
    "gap_width",
)
CUT_FIGURES = ("precision", "recall", "switch_recall", "event_calibration")
# Workloads that no constant was chosen on: CPUs, command, and the options of the buffers that overflow.
HELD_OUT = {
    "messages": (3, "stress-ng --msg 1 --futex 1 --yield 1 -t 2", "--subbuf-size=16k --num-subbuf=2 --read-timer=6000"),
    "archive": (
        2,
        "for w in 1 2; do for i in 1 2 3; do tar -c /usr/lib/x86_64-linux-gnu/libl* | gzip -1 | sha1sum; "
        "done & done; wait",
        "--subbuf-size=4k --num-subbuf=2 --read-timer=40000",
    ),
    "control-loop": (
        4,
        "stress-ng --matrix 1 --hdd 1 --hdd-bytes 4M -t 4 & cyclictest -q -t 6 -p 70 -i 2000 -d 700 -D 4;" " wait",
        "--subbuf-size=4k --num-subbuf=2 --read-timer=20000",
    ),
}

Figures = dict[str, float | None]


def unpack(kind: str, name: str) -> Path:
    if not (INPUTS / name).exists():
        subprocess.run(
            ["tar", "--zstd", "--no-same-owner", "-xf", SHARED / f"traces/{kind}/{name}.tar.zst", "-C", INPUTS],
            check=True,
        )
    return INPUTS / name


def record(name: str) -> Path:
    cpus, *arguments = HELD_OUT[name]
    if not (INPUTS / name / "truth.json").exists():
        subprocess.run(
            ["env", f"GUEST_CPUS={cpus}", SHARED / "tools/record-twin", INPUTS / name, *map(str, arguments)],
            check=True,
            stderr=subprocess.DEVNULL,
        )
    return INPUTS / name


def cut(twin: Path, count: int) -> Path:
    folder = INPUTS / f"{twin.name}-{count}"
    if not (folder / "truth.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([SHARED / "tools/cut-events", twin / "full", folder, str(count)], check=True)
    return folder


def latencies_out_of_bounds(lines: Sequence[str], truth_path: Path) -> int:
    """Counts the threads whose true worst wait from a wake-up to the CPU is not between the reported bounds."""
    truth = json.loads(truth_path.read_text())
    bounds: dict[str, tuple[int, int]] = {}
    for row in (json.loads(line) for line in lines if line.startswith('{"type":"thread"')):
        certain, possible = bounds.get(str(row["tid"]), (0, 0))
        latency = row["wakeup_latency_ns"]
        bounds[str(row["tid"])] = max(certain, latency["certain"]), max(possible, latency["possible"])
    slack_ns = STAMPS_APART_NS if any(line.startswith('{"type":"recovery"') for line in lines) else 0
    broken = 0
    for tid, (certain, possible) in bounds.items():
        rows = truth["threads"].get(tid, [])
        waits = [
            row for before, row in zip([[0, 0, "new"], *rows], rows) if row[2] == "runnable" and before[2] != "running"
        ]
        # Outside the scored span, the two recordings need not hold the same events.
        scored = [end - begin for begin, end, *_ in waits if truth["begin_ns"] < begin and end < truth["end_ns"]]
        longest = max((end - begin for begin, end, *_ in waits), default=0)
        broken += certain > longest + slack_ns or possible < max(scored, default=0) - slack_ns
    return broken


def measure(lines: Sequence[str], twin: Path) -> Figures:
    # The scorer reads only the intervals of threads, and is much quicker without the rest.
    lines = [line for line in lines if not line.startswith('{"type":"interval"') or '"model":"thread"' in line]
    figures: Figures = json.loads(
        subprocess.run(
            [SHARED / "tools/score", twin / "truth.json"],
            input="".join(lines),
            stdout=subprocess.PIPE,
            encoding="utf-8",
        ).stdout
    )
    return figures | {"latency_broken": latencies_out_of_bounds(lines, twin / "truth.json")}


def faults(figures: Figures, kind: str) -> Figures:
    """The figures that this kind of recording must have as 0, and that are anything else or missing."""
    return {name: figures.get(name) for name in MUST_BE_ZERO[kind] if figures.get(name) != 0}


def analyze(folder: Path, *options: str) -> list[str]:
    command: list[str | Path] = [GAPWATCH, "analyze", "--json", *options, folder]
    return subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8").stdout.splitlines(keepends=True)


def score(twin: Path, kind: str, strategy: str) -> Figures:
    lines = analyze(twin / "lossy", "--records", "all", "--strategy", strategy)
    figures = measure(lines, twin)
    if (twin / "full").exists():
        figures |= syscall_scores.measure(lines, analyze(twin / "full", "--records", "interval"))
    if broken := faults(figures, kind):
        sys.exit(f"{twin.name}, {strategy}: {broken} must be zero")
    return figures


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_table(twins: Sequence[Path], kind: str, names: Sequence[str]) -> None:
    """Each cell gives best, and thesis in brackets."""

    def cell(rows: Sequence[Sequence[Figures]], name: str) -> str:
        columns = [[value for row in rows if (value := row[at][name]) is not None] for at in range(len(STRATEGIES))]
        return "{} ({})".format(*(f"{statistics.mean(column):.3f}" if column else "-" for column in columns))

    with ThreadPoolExecutor(2) as pool:
        rows = list(pool.map(lambda twin: [score(twin, kind, strategy) for strategy in STRATEGIES], twins))
    print()
    print_row("Recording", *(f"`{name}`" for name in names))
    print_row(*["---"] * (len(names) + 1))
    for twin, row in zip(twins, rows):
        print_row(twin.name, *(cell([row], name) for name in names))
    print_row("mean", *(cell(rows, name) for name in names))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/scores", description=__doc__)
    parser.add_argument("--held-out", action="store_true", help="record and score the held-out workloads instead")
    options = parser.parse_args()
    if not (SHARED / "tools/score").exists():
        sys.exit(f"There are no recordings in {SHARED}. Set GAPWATCH_SHARED to their folder.")
    INPUTS.mkdir(exist_ok=True)
    twins = [record(name) for name in HELD_OUT] if options.held_out else [unpack("twins", name) for name in TWINS]
    print_table(twins, "overflow", OVERFLOW_FIGURES + syscall_scores.FIGURES)
    for count in (1, 3, 10):
        cuts = [cut(twin, count) for twin in twins if options.held_out or twin.name in CUT_TWINS]
        print_table(cuts, "cut", CUT_FIGURES)
    if not options.held_out:
        print()
        for count in (1, 2, 3):
            results = [
                thesis_trace.evaluate(GAPWATCH, unpack("public", "fsm-eval"), name, count) for name in STRATEGIES
            ]
            print_row(f"fsm-eval-{count}", *(f"{best:.3f} ({thesis:.3f})" for best, thesis in zip(*results)))


if __name__ == "__main__":
    main()
