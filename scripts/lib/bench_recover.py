"""What a flight recorder gives back, and what it costs: in user space here, and in the kernel in a guest."""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import scores
from inputs import GAPWATCH, KERNEL_EVENTS, KERNEL_GUEST
from own_daemon import install
from sandbox import ROOT, SHARED, Process, Sandbox, finish_pool

MODEL = ROOT / "configs/models/worker-pool.yaml"
TINY = "--subbuf-size=4k --num-subbuf=2 --read-timer=20000"
TIGHT = "--subbuf-size=64k --num-subbuf=4"
AMPLE = "--subbuf-size=4M --num-subbuf=16"

KERNEL_JOB = f"""
set -e
lttng-relayd --background --output=/tmp/relay
lttng -q create full --output=/out/full
lttng -q enable-channel -k --subbuf-size=16M --num-subbuf=8 channel0
lttng -q create lossy --live=200000 --set-url=net://127.0.0.1
lttng -q enable-channel -k --subbuf-size=16k --num-subbuf=4 channel0
for session in full lossy; do
    lttng -q enable-event -k -s $session -c channel0 {KERNEL_EVENTS}
    lttng -q enable-event -k -s $session -c channel0 --syscall --all
done
lttng -q start full
gapwatch watch --json --records source,gap,recovery,incoherence,interval,thread,summary --recover scheduler \\
    --until-end net://127.0.0.1 >/out/records 2>/out/said &
lttng -q start lossy
until grep -qs 'recorder of' /out/said; do sleep 0.2; done
date +%s >/out/ready
hackbench -p -g 2 -f 4 -l 600 -s 64 >/dev/null
stress-ng -q --switch 1 --sem 1 --cpu 1 --cpu-load 30 -t 4
sleep 2
lttng -q destroy lossy
wait
lttng -q destroy full
lttng list >/out/left
cp -r /tmp/relay/*/lossy*/kernel /out/lossy
"""


class Run(NamedTuple):
    emitted: int
    seconds: float
    summary: dict[str, Any]
    disk_bytes: int
    starts_s: list[float]


def start_watch(box: Sandbox, recover: str) -> Process:
    options = ["--until-end", "--tracing-group=gapwatch-none", f"--recover={recover}", "--json", "--records=summary"]
    box.environment["TMPDIR"] = str(box.folder)
    watch = box.start_private(
        [box.folder / "gapwatch", "watch", *options, "--model", box.folder / MODEL.name, box.url],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    while watch.stderr and ("recorder of" if recover == "all" else "watching") not in (line := watch.stderr.readline()):
        if not line:
            sys.exit("the watch has failed")
    return watch


def peak_snapshot_bytes(box: Sandbox, watch: Process) -> int:
    peak = 0
    while watch.poll() is None:
        with contextlib.suppress(FileNotFoundError):
            peak = max(peak, sum(path.stat().st_size for path in box.folder.glob("gapwatch-recorder-*/**/*")))
        time.sleep(0.05)
    return peak


def time_start(box: Sandbox) -> float:
    began = time.monotonic()
    pool = box.start_pool(1, 0, 0, 0, is_gated=True)
    seconds = time.monotonic() - began
    finish_pool(pool)
    return seconds


def run(recover: str, buffers: str, *work: int) -> Run:
    """The work is that of a worker pool. The time is its CPU time."""
    with Sandbox() as box:
        install(box, GAPWATCH, MODEL)
        box.start_relay()
        box.start_session_daemon()
        box.create_session("s", buffers)
        watch = start_watch(box, recover)
        starts = [time_start(box) for _ in range(6)]
        before = os.times()
        workers, bursts, jobs, pause_ms = work
        with ThreadPoolExecutor(1) as pool:
            sampled = pool.submit(peak_snapshot_bytes, box, watch)
            emitted = finish_pool(box.start_pool(workers, bursts, jobs, pause_ms))
            after = os.times()
            box.destroy("s")
            disk = sampled.result()
        seconds = after.children_user + after.children_system - before.children_user - before.children_system
        return Run(emitted, seconds, json.loads(watch.communicate()[0]), disk, starts)


def lost_share(result: Run) -> float:
    return float(result.summary["events_lost"] / result.emitted)


def bench_user_space(runs: int) -> None:
    results = [run("all", TINY, 6, 3, 20000, 200) for _ in range(runs)]
    exact = sum(r.summary["events"] + r.summary["events_recovered"] == r.emitted for r in results)
    coherent = sum(r.summary["trusted"] and not r.summary["incoherences"] for r in results)
    print(f"{results[0].emitted:,} events, {min(map(lost_share, results)):.0%} or more lost:")
    print(f"  read + recovered = emitted in {exact} runs of {runs}; trusted with no incoherence in {coherent}")
    print(f"  snapshots on disk: {max(r.disk_bytes for r in results) / 2**20:.0f} MiB at most")

    pairs = [[run(recover, AMPLE, 1, 1, 500000, 0) for recover in ("none", "all")] for _ in range(runs // 2)]
    for name, figure in (
        ("ns for each event", lambda r: 1e9 * r.seconds / r.emitted),
        ("ms to start the first program", lambda r: 1e3 * r.starts_s[0]),
        ("ms to start a later one", lambda r: 1e3 * statistics.median(r.starts_s[1:])),
    ):
        without, within = (statistics.median(map(figure, side)) for side in zip(*pairs))
        print(f"{name}: {without:.0f} without a recorder, {within:.0f} with one ({within / without:.2f} times)")

    pairs = [[run(recover, TIGHT, 2, 40, 5000, 50) for recover in ("none", "all")] for _ in range(runs // 2)]
    without, within = (statistics.median(map(lost_share, side)) for side in zip(*pairs))
    print(f"the session's own loss in tight buffers: {without:.1%} without a recorder, {within:.1%} with one")


def bench_kernel() -> None:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder)
        (out / "job").write_text(KERNEL_JOB)
        programs = {"GUEST_PROGRAMS": f"{GAPWATCH} {shutil.which('lttng-relayd')}"}
        subprocess.run([KERNEL_GUEST, out / "job", out], env=os.environ | programs, check=True)
        with (out / "truth.json").open("w") as truth:
            subprocess.run([SHARED / "tools/make-truth", out / "full/kernel", out / "lossy"], stdout=truth, check=True)
        lines = (out / "records").read_text().splitlines(keepends=True)
        ready_ns = (int((out / "ready").read_text()) + 1) * 10**9
        spans: dict[str, list[int]] = {}
        for record in (json.loads(line) for line in lines if line.startswith('{"type":"recovery"')):
            if record["end_ns"] >= ready_ns:
                spans.setdefault(record["result"], []).append(record["end_ns"] - record["begin_ns"])
        total, summary = sum(sum(lengths) for lengths in spans.values()), json.loads(lines[-1])
        print((out / "said").read_text(), (out / "left").read_text(), sep="", end="")
        print(f"kernel, live: {summary['events']:,} events read, {summary['events_lost']:,} lost")
        for result, lengths in spans.items():
            print(f"  {result}: {len(lengths)} gaps, {sum(lengths) / total:.1%} of the gap time under load")
        print(" ", scores.measure(lines, out))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench recover", description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--kernel", action="store_true", help="score --recover scheduler against a lossless twin")
    options = parser.parse_args()
    if options.kernel:
        bench_kernel()
    else:
        bench_user_space(options.runs)


if __name__ == "__main__":
    main()
