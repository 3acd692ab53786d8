"""The highest rate of a simulated 64-CPU host that `watch --store` holds through a real relay, beside babeltrace2."""

import argparse
import contextlib
import json
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import inputs
from bench import Command
from bench_watch import await_viewers, resident_mib, total_seconds
from consumer import HOST, Consumer
from inputs import GAPWATCH
from sandbox import ROOT, Process, Sandbox

CPUS, THREADS, SEED = 64, 2000, 7
STEP = 2**0.5
SILENCE_S = 2
LAG_MAX_S = 1.0  # From the last packet's time until the viewer has fetched it.
GROWTH_MAX = 1.15  # Of the peak memory in the last third of a run, over that before.


class Outcome(NamedTuple):
    lag_s: float
    cores: float
    mib: list[float]
    output: str

    @property
    def growth(self) -> float:
        third = len(self.mib) // 3
        return max(self.mib[-third:]) / max(self.mib[:-third])


def sample_memory(viewer: Process, samples: list[float], done: threading.Event) -> None:
    while not done.wait(0.1):
        samples.append(resident_mib(viewer))


def await_reading(relay: Process) -> float:
    """Returns when the relay last read a packet for its viewer."""
    last, moved = 0, time.monotonic()
    while time.monotonic() - moved < SILENCE_S:
        read = int(Path(f"/proc/{relay.pid}/io").read_text().split()[1])
        if read != last:
            last, moved = read, time.monotonic()
        time.sleep(0.02)
    return moved


def replay(trace: Path, command: Callable[[str, Path], Command]) -> Outcome:
    with Sandbox() as box, (box.folder / "output").open("w+") as output:
        relay = box.start_relay()
        with contextlib.closing(Consumer(box.control_port, box.data_port, "host", trace)) as consumer:
            viewer = box.start(
                command(f"{box.url}/host/{HOST}/host", box.folder), stdout=output, stderr=subprocess.DEVNULL
            )
            await_viewers(box, 1)
            samples: list[float] = []
            done = threading.Event()
            sampler = threading.Thread(target=sample_memory, args=(viewer, samples, done))
            sampler.start()
            began = time.monotonic()
            consumer.play()
            ended = await_reading(relay)
            done.set()
            sampler.join()
        seconds = (consumer.packets[-1].end_ns - consumer.packets[0].begin_ns) / 1e9
        cpu_seconds = total_seconds(viewer)
        output.seek(0)
        return Outcome(ended - began - seconds, cpu_seconds / seconds, samples, output.read())


def watch(url: str, folder: Path) -> Command:
    return [GAPWATCH, "watch", "--until-end", "--json", "--records=summary", "--store", folder / "store", url]


def watch_only(url: str, _: Path) -> Command:
    return [GAPWATCH, "watch", "--until-end", url]


def watch_impatiently(url: str, folder: Path) -> Command:
    return [*watch(url, folder), "--max-lag=2s"]


def babeltrace(url: str, _: Path) -> Command:
    return ["babeltrace2", "-i", "lttng-live", url, "--params=session-not-found-action=end", "-o", "dummy"]


def simulate(rate: float, seconds: float) -> Path:
    trace = inputs.INPUTS / "host"
    shutil.rmtree(trace, ignore_errors=True)
    trace.parent.mkdir(exist_ok=True)
    arguments = (CPUS, THREADS, int(rate * seconds), "lossy", SEED, int(rate))
    subprocess.run([ROOT / "build/tests/synthesize", trace, *map(str, arguments)], check=True)
    return trace


def find_limit(name: str, command: Callable[[str, Path], Command], rate: float, seconds: float) -> float:
    held = 0.0
    while True:
        outcome = replay(simulate(rate, seconds), command)
        holds = outcome.lag_s <= LAG_MAX_S and outcome.growth <= GROWTH_MAX
        print(
            f"  {name} at {rate / 1e6:5.2f} million events a second: ends {outcome.lag_s:4.1f} s late, "
            f"{outcome.cores:.2f} cores, {max(outcome.mib):.0f} MiB, grew {outcome.growth:.2f} times",
            flush=True,
        )
        if not holds:
            return held
        held, rate = rate, rate * STEP


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench host", description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="of each replay")
    parser.add_argument("--rate", type=float, default=350_000, help="the first, in events a second")
    options = parser.parse_args()
    theirs = find_limit("babeltrace2", babeltrace, options.rate, options.seconds)
    ours = find_limit("watch --store", watch, options.rate, options.seconds)
    bare = find_limit("watch", watch_only, ours, options.seconds)
    print(
        f"watch --store holds {ours / 1e6:.2f} million events a second, watch {bare / 1e6:.2f}, "
        f"and babeltrace2 {theirs / 1e6:.2f}"
    )
    trace = simulate(2 * ours, options.seconds)
    summary, truth = json.loads(replay(trace, watch_impatiently).output), inputs.count(trace)
    shutil.rmtree(trace)
    print(
        f"At twice that, it read {summary['events'] / truth.events:.0%} of the events, "
        f"and counted {summary['events_lost']:,} lost of {truth.lost:,}"
    )
    sys.exit(summary["events_lost"] != truth.lost)


if __name__ == "__main__":
    main()
