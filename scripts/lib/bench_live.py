"""How `gapwatch watch` holds up: over a long run with faults, after falling behind, and with many sessions."""

import argparse
import json
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from bench_watch import MODEL, await_viewers, cpu_seconds
from inputs import GAPWATCH
from proxy import Proxy
from sandbox import Process, Sandbox, finish_pool, wait_for

SMALL = "--subbuf-size=4k --num-subbuf=4"
WRAPPING = "--tracefile-size=256k --tracefile-count=4"
TOTALS = ("events", "events_lost", "gaps", "unexplained")
SESSIONS = 50
STRETCHES = 6
GROWTH_MAX = 1.1


class Watch:
    """Follows all of a relay's sessions, and writes what it prints to a file."""

    def __init__(self, box: Sandbox, *arguments: str | Path) -> None:
        self.log = box.folder / "log"
        with self.log.open("w") as output:
            self.process: Process = box.start(
                [GAPWATCH, "watch", "--json", "--records", "summary", "--model", MODEL, *arguments],
                stdout=output,
                stderr=subprocess.DEVNULL,
            )

    def kib(self, kind: str) -> int:
        return int(re.findall(rf"{kind}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0])

    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))

    def await_summaries(self, count: int) -> None:
        wait_for(lambda: self.log.read_text().count("\n") >= count, "the summaries", seconds=300)

    def finish(self) -> Counter[str]:
        self.process.terminate()
        if self.process.wait():
            sys.exit(f"gapwatch exited with status {self.process.returncode}")
        totals: Counter[str] = Counter()
        for summary in map(json.loads, self.log.read_text().splitlines()):
            totals.update({key: summary[key] for key in TOTALS}, sessions=1, incomplete=int(not summary["complete"]))
        return totals


def expect_exact(totals: Counter[str], emitted: int) -> None:
    if totals["events"] + totals["events_lost"] != emitted or totals["incomplete"]:
        sys.exit(f"{emitted} events were emitted, and gapwatch has {dict(totals)}")


def behind(box: Sandbox, _: argparse.Namespace) -> None:
    """The watch is suspended while a flood goes by."""
    for number, jobs in enumerate((500_000, 5_000_000)):
        name = f"flood{number}"
        watch = Watch(box, box.create_session(name, "--subbuf-size=1M --num-subbuf=16"))
        emitted = finish_pool(box.start_pool(1, 1, 1, 0))
        await_viewers(box, 1)
        time.sleep(1)
        watch.process.send_signal(signal.SIGSTOP)
        emitted += finish_pool(box.start_pool(2, 1, jobs, 0))
        box.lttng("destroy", name)
        watch.process.send_signal(signal.SIGCONT)
        watch.await_summaries(1)
        peak_mib, seconds = watch.kib("VmHWM") / 1024, cpu_seconds(watch.process)
        totals = watch.finish()
        expect_exact(totals, emitted)
        print(f"{totals['events']:,} events behind: caught up in {seconds:.1f} s of CPU and {peak_mib:.0f} MiB")


def sessions(box: Sandbox, _: argparse.Namespace) -> None:
    names = [f"s{number}" for number in range(SESSIONS)]
    for name in names:
        box.create_session(name, "--subbuf-size=64k --num-subbuf=4", 1_000_000)
    watch = Watch(box, box.url)
    await_viewers(box, SESSIONS)
    emitted = finish_pool(box.start_pool(workers=2, bursts=10, jobs=2000, pause_ms=200))
    time.sleep(3)
    began, used = time.monotonic(), cpu_seconds(watch.process)
    time.sleep(20)
    share = (cpu_seconds(watch.process) - used) / (time.monotonic() - began)
    box.destroy(*names)
    watch.await_summaries(SESSIONS)
    peak_mib = watch.kib("VmHWM") / 1024
    expect_exact(watch.finish(), SESSIONS * emitted)
    print(f"{SESSIONS} sessions of {emitted:,} events: exact, in {peak_mib:.0f} MiB; idle, {share:.1%} of a core")


def soak(box: Sandbox, options: argparse.Namespace) -> None:
    """Each round starts a process that overflows three sessions, one of them new. Every third cuts the connections."""
    proxy = Proxy(box.live_port)
    box.create_session("per-user", f"{SMALL} {WRAPPING}", 200_000)
    box.create_session("per-process", f"{SMALL} --buffers-pid", 200_000)
    watch = Watch(box, proxy.url, *([f"--store={box.folder}/store"] if options.store else []))
    await_viewers(box, 2)
    samples: list[tuple[int, int]] = []
    end = time.monotonic() + 60 * options.minutes
    while time.monotonic() < end:
        box.create_session("brief", SMALL, 200_000)
        pool = box.start_pool(workers=4, bursts=3, jobs=1500, pause_ms=300)
        if len(samples) % 3 == 0:
            time.sleep(0.5)
            proxy.cut()
        finish_pool(pool)
        await_viewers(box, 3)
        box.destroy("brief")
        watch.await_summaries(len(samples) + 1)
        time.sleep(2)
        for folder in box.traces.glob("*/brief-*"):
            shutil.rmtree(folder)
        samples.append((watch.kib("RssAnon"), watch.descriptors()))
    totals = ", ".join(f"{count:,} {key}" for key, count in watch.finish().items())
    print(f"soak: {len(samples)} processes, {(len(samples) + 2) // 3} cuts, {totals}")
    medians = []
    for number in range(STRETCHES):
        stretch = samples[number * len(samples) // STRETCHES : (number + 1) * len(samples) // STRETCHES] or samples
        memory, descriptors = (sorted(column)[len(column) // 2] for column in zip(*stretch))
        medians.append((memory, descriptors))
        minute = options.minutes * (number + 1) / STRETCHES
        print(f"  to minute {minute:4.1f}: {memory:6,} KiB of private memory, {descriptors} descriptors")
    if medians[-1][0] > GROWTH_MAX * medians[1][0] or medians[-1][1] > medians[1][1]:
        sys.exit("Memory or descriptors grew.")


def main() -> None:
    measures = {measure.__name__: measure for measure in (behind, sessions, soak)}
    parser = argparse.ArgumentParser(prog="scripts/bench live", description=__doc__)
    parser.add_argument("--only", choices=measures, action="append")
    parser.add_argument("--minutes", type=float, default=30, help="of the soak")
    parser.add_argument("--store", action="store_true", help="soak with a store")
    options = parser.parse_args()
    for name in options.only or measures:
        with Sandbox() as box:
            box.start_relay()
            box.start_session_daemon()
            measures[name](box, options)


if __name__ == "__main__":
    main()
