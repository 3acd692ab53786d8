"""What `gapwatch watch` costs, and how soon it alerts, against a real session daemon and relay."""

import argparse
import json
import math
import os
import random
import select
import socket
import statistics
import struct
import subprocess
import tempfile
import time
from pathlib import Path

from inputs import GAPWATCH, KERNEL_EVENTS, KERNEL_GUEST, count
from sandbox import ROOT, Process, Sandbox, finish_pool, stop, wait_for

MODEL = ROOT / "configs/models/worker-pool.yaml"
INDEX_HEADER_BYTES = 16
INDEX_ENTRY = struct.Struct(">40xQ24x")  # The relay's index of packets, of which only events_discarded is read.

FEEDBACK = f"""
set -e
lttng-relayd --output=/out/traces >/dev/null 2>&1 &
sleep 2
lttng -q create self --live=1000000
lttng -q enable-channel -k --subbuf-size=1M --num-subbuf=8 channel0
lttng -q enable-event -k -c channel0 {KERNEL_EVENTS}
lttng -q enable-event -k -c channel0 --syscall --all
lttng -q start
gapwatch watch --until-end --output /tmp/log --store /tmp/store net://localhost >/out/watch 2>&1 &
sleep 66
lttng -q destroy
wait $!
"""

STORM = f"""
set -e
lttng -q create storm --live=200000 --set-url=net://relay
lttng -q enable-channel -k --subbuf-size=16k --num-subbuf=4 --read-timer=20000 \\
    --tracefile-size=16M --tracefile-count=4 channel0
lttng -q enable-event -k -c channel0 {KERNEL_EVENTS}
lttng -q start
echo 4194304 >/proc/sys/kernel/pid_max
stress-ng -q --vfork 2 --pthread 1 --pthread-max 16 --timeout SECONDS
lttng -q destroy
"""


def cpu_seconds(process: Process) -> float:
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def resident_mib(process: Process) -> float:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def total_seconds(process: Process) -> float:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise RuntimeError(f"{process.args!r} failed with status {process.returncode}")
    return float(usage.ru_utime + usage.ru_stime)


def await_viewers(box: Sandbox, sessions: int) -> None:
    def are_held() -> bool:
        listed = subprocess.run([GAPWATCH, "list", "--json", box.url], capture_output=True, check=True).stdout
        return sum(bool(json.loads(line)["viewers"]) for line in listed.splitlines()) == sessions

    wait_for(are_held, "the viewers to attach")


def folder_of(box: Sandbox, session: str) -> Path:
    return next((box.traces / socket.gethostname()).glob(f"{session}-*"))


def flood_once() -> tuple[float, float]:
    """Two sessions trace one flood, since a relay allows each only one viewer. Returns ns per event for both."""
    with Sandbox() as box:
        box.start_relay()
        box.start_session_daemon()
        ours, theirs = (box.create_session(name, "--subbuf-size=1M --num-subbuf=8") for name in ("ours", "theirs"))
        finish_pool(box.start_pool(1, 1, 1, 0))
        peer = ["babeltrace2", "-i", "lttng-live", theirs, "--params=session-not-found-action=end", "-o", "dummy"]
        viewers = {
            "ours": box.start(
                [GAPWATCH, "watch", "--until-end", "--model", MODEL, ours],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            ),
            "theirs": box.start(peer),
        }
        await_viewers(box, 2)
        finish_pool(box.start_pool(2, 1, 2_000_000, 0))
        box.destroy(*viewers)
        costs = [1e9 * total_seconds(viewer) / count(folder_of(box, name)).events for name, viewer in viewers.items()]
        return costs[0], costs[1]


def flood(options: argparse.Namespace) -> None:
    pairs = [flood_once() for _ in range(options.runs)]
    ratios = [theirs / ours for ours, theirs in pairs]
    print(
        f"lttng-ust flood, against babeltrace2's live source: {statistics.median(ratios):.1f}x "
        f"({min(ratios):.1f} to {max(ratios):.1f})   gapwatch {statistics.median(p[0] for p in pairs):.0f} ns/event"
        f"   babeltrace2 {statistics.median(p[1] for p in pairs):.0f} ns/event"
    )


def reveals_loss(index: Path) -> bool:
    entries = index.read_bytes()[INDEX_HEADER_BYTES:]
    whole = len(entries) // INDEX_ENTRY.size * INDEX_ENTRY.size
    return any(discarded for discarded, in INDEX_ENTRY.iter_unpack(entries[:whole]))


def time_one_alert(box: Sandbox, name: str, timer_ms: int) -> float:
    """From the last look at the relay's index that showed no loss, to the alert, in ms."""
    url = box.create_session(name, "--subbuf-size=4k --num-subbuf=2", 1000 * timer_ms)
    finish_pool(box.start_pool(1, 1, 1, 0))
    indexes = next(folder_of(box, name).rglob("metadata")).with_name("index")
    watch = box.start(
        [GAPWATCH, "watch", "--json", "--records", "alert", url], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    assert watch.stdout
    await_viewers(box, 1)
    time.sleep(0.1 + random.uniform(0, timer_ms / 5000))
    clean_at = time.monotonic()
    pool = box.start_pool(4, 1, 1000, 0)
    is_revealed = False
    while not select.select([watch.stdout], [], [], 0.0005)[0]:
        now = time.monotonic()
        is_revealed = is_revealed or any(map(reveals_loss, indexes.glob("*.idx")))
        clean_at = clean_at if is_revealed else now
    delay_ms = 1000 * (time.monotonic() - clean_at)
    assert json.loads(watch.stdout.readline())["rule"] == "events_lost"
    assert any(map(reveals_loss, indexes.glob("*.idx")))
    finish_pool(pool)
    stop(watch)
    box.lttng("destroy", name)
    return delay_ms


def latency(options: argparse.Namespace) -> None:
    for timer_ms in (20, 100, 1000):
        with Sandbox() as box:
            box.start_relay()
            box.start_session_daemon()
            delays = sorted(time_one_alert(box, f"run{i}", timer_ms) for i in range(options.alerts))
        print(
            f"packet at the relay to alert, live timer {timer_ms} ms: median {statistics.median(delays):.1f} ms, "
            f"99th percentile {delays[math.ceil(0.99 * len(delays)) - 1]:.1f} ms, worst {delays[-1]:.1f} ms",
            flush=True,
        )


def idle(_: argparse.Namespace) -> None:
    with Sandbox() as box:
        box.start_relay()
        box.start_session_daemon()
        box.create_session("idle", "", 1_000_000)
        finish_pool(box.start_pool(1, 1, 10, 0))
        watch = box.start([GAPWATCH, "watch", box.url], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        await_viewers(box, 1)
        time.sleep(3)
        began, used = time.monotonic(), cpu_seconds(watch)
        time.sleep(30)
        print(f"idle session, live timer 1 s: {(cpu_seconds(watch) - used) / (time.monotonic() - began):.3%} of a core")


def feedback(_: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as work:
        Path(work, "job").write_text(FEEDBACK)
        subprocess.run(
            [KERNEL_GUEST, Path(work, "job"), work],
            check=True,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"GUEST_PROGRAMS": f"{GAPWATCH} /usr/bin/lttng-relayd"},
        )
        rates = [count(Path(work, "traces"), f"--from=+{at}s", f"--to=+{at + 10}s").events for at in range(5, 65, 10)]
    print("tracing its own system calls, events/s in each 10 s:", *(events // 10 for events in rates))


def storm(options: argparse.Namespace) -> None:
    with Sandbox() as box:
        box.start_relay()
        job = box.folder / "job"
        job.write_text(STORM.replace("SECONDS", str(60 * options.minutes + 5)))
        watch = box.start(
            [GAPWATCH, "watch", "--json", "--until-end", "--records", "summary", "--output", os.devnull, box.url],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        settings = {"RELAY_CONTROL_PORT": box.control_port, "RELAY_DATA_PORT": box.data_port, "GUEST_TIMEOUT": 86400}
        box.start(
            [KERNEL_GUEST, job],
            env=os.environ | {name: str(value) for name, value in settings.items()},
            stdout=subprocess.DEVNULL,
        )
        wait_for(lambda: any(box.traces.rglob("*.idx")), "the guest", seconds=900)
        print("fork storm, MiB after each minute:", end="", flush=True)
        for _ in range(options.minutes):
            time.sleep(60)
            print(f" {resident_mib(watch):.1f}", end="", flush=True)
        summary = json.loads(watch.communicate()[0])
        print(f"\n  {summary['events']:,} events, {summary['events_lost']:,} lost, ", end="")
        print(f"{summary['threads_affected']:,} threads affected")


def main() -> None:
    measures = {measure.__name__: measure for measure in (flood, latency, idle, feedback, storm)}
    parser = argparse.ArgumentParser(prog="scripts/bench watch", description=__doc__)
    parser.add_argument("--only", choices=measures, action="append")
    parser.add_argument("--runs", type=int, default=3, help="of the flood")
    parser.add_argument("--alerts", type=int, default=100, help="to time, for each live timer")
    parser.add_argument("--minutes", type=int, default=10, help="of fork storm")
    options = parser.parse_args()
    for name in options.only or measures:
        if name in ("feedback", "storm") and not KERNEL_GUEST.exists():
            print(f"{name}: skipped, since there is no {KERNEL_GUEST} to run a kernel tracer in")
        else:
            measures[name](options)


if __name__ == "__main__":
    main()
