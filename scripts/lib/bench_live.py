"""How `gapwatch watch` holds up: over a long run with faults, after falling behind, and with many sessions."""

import argparse
import json
import os
import random
import re
import select
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from bench_watch import MODEL, await_viewers, cpu_seconds, folder_of, reveals_loss
from inputs import GAPWATCH
from own_daemon import install
from proxy import Proxy
from sandbox import Process, Sandbox, children, finish_pool, wait_for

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


def all_cpu_seconds(process: Process) -> float:
    """With that of the helper that talks to the session daemon."""
    tasks = (task for pid in (process.pid, *children(process)) for task in Path(f"/proc/{pid}/task").iterdir())
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def time_alerts(box: Sandbox, watch: Process, names: list[str], pause_ms: int) -> str:
    """Overflows each idle session in turn, and times its alert from the last look at the relay that showed no loss."""
    assert watch.stdout
    delays = []
    for name in names:
        box.lttng("enable-event", "-u", "-s", name, "-c", "jobs", "pool:job_*")
        indexes = next(folder_of(box, name).rglob("metadata")).with_name("index")
        pool = box.start_pool(1, 1 if pause_ms < 0 else 300, 1000, max(pause_ms, 0), is_gated=True)
        time.sleep(1 + random.random() / 5)
        assert pool.stdin
        print(file=pool.stdin, flush=True)
        clean_at, is_revealed = time.monotonic(), False
        printed = b""
        while f'/{name}"'.encode() not in printed:
            if select.select([watch.stdout], [], [], 0.0005)[0]:
                printed += os.read(watch.stdout.fileno(), 1 << 20)
            now = time.monotonic()
            is_revealed = is_revealed or any(map(reveals_loss, indexes.glob("*.idx")))
            clean_at = clean_at if is_revealed else now
        delays.append(1000 * (time.monotonic() - clean_at))
        pool.send_signal(signal.SIGUSR1)
        finish_pool(pool)
        box.lttng("disable-event", "-u", "-s", name, "-c", "jobs", "pool:job_*")
    return f"median {statistics.median(delays):.0f} ms, worst {max(delays):.0f} ms"


def idle(box: Sandbox, options: argparse.Namespace) -> None:
    """Many idle sessions of a session daemon that is in reach, and how soon the loss of one of them is alerted."""
    names = [f"s{number}" for number in range(options.sessions)]
    for name in names:
        box.create_session(name, SMALL, 1000 * options.timer, events="none")
    finish_pool(box.start_pool(1, 1, 1, 0))
    install(box, options.program, MODEL)
    command = [box.folder / options.program.name, "watch", "--tracing-group=gapwatch-none", "--json", "--records=alert"]
    command += ["--model", MODEL.name, "--rule=events_lost.resolve_after=1h", "--rule=buffers_filling.hold=1h", box.url]
    watch = box.start_private(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    await_viewers(box, len(names))
    time.sleep(5)
    daemon = box.processes[1]
    began, used, daemon_used = time.monotonic(), all_cpu_seconds(watch), cpu_seconds(daemon)
    time.sleep(options.seconds)
    share = (all_cpu_seconds(watch) - used) / (time.monotonic() - began)
    daemon_share = (cpu_seconds(daemon) - daemon_used) / (time.monotonic() - began)
    if box.lttng("list-triggers").count("gapwatch-buffers") != min(len(names), 256):
        sys.exit("The session daemon was not in reach.")
    print(f"{len(names)} idle sessions, live timer {options.timer} ms: {share:.1%} of a core", end="")
    print(f", and the session daemon {daemon_share:.1%}", flush=True)
    count = min(options.alerts, len(names) // 2)
    if count:
        print(f"  packet at the relay to alert, after one burst: {time_alerts(box, watch, names[:count], -1)}")
        print(f"  and in a flood: {time_alerts(box, watch, names[-count:], 1)}")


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
    measures = {measure.__name__: measure for measure in (behind, sessions, idle, soak)}
    parser = argparse.ArgumentParser(prog="scripts/bench live", description=__doc__)
    parser.add_argument("--only", choices=measures, action="append")
    parser.add_argument("--minutes", type=float, default=30, help="of the soak")
    parser.add_argument("--store", action="store_true", help="soak with a store")
    parser.add_argument("--sessions", type=int, default=100, help="that are idle")
    parser.add_argument("--timer", type=int, default=100, help="their live timer, in ms")
    parser.add_argument("--seconds", type=float, default=20, help="for which they are measured")
    parser.add_argument("--alerts", type=int, default=15, help="to time among them, of each kind")
    parser.add_argument("--program", type=Path, default=GAPWATCH, help="to watch them with")
    options = parser.parse_args()
    for name in options.only or measures:
        with Sandbox() as box:
            box.start_relay()
            box.start_session_daemon()
            measures[name](box, options)


if __name__ == "__main__":
    main()
