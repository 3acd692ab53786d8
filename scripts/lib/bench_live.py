"""A soak: one `watch` on real sessions with loss, processes and sessions that come and go, and cut connections."""

import argparse
import json
import re
import shutil
import sys
import time
from collections import Counter
from pathlib import Path

from inputs import GAPWATCH
from proxy import Proxy
from sandbox import ROOT, Sandbox, finish_pool, wait_for

SMALL = "--subbuf-size=4k --num-subbuf=4"
ROUND_SECONDS = 3
STRETCHES = 6
GROWTH_MAX = 1.1


def sample(pid: int) -> tuple[int, int]:
    """Private memory in KiB, and open descriptors."""
    memory = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(memory[0]), len(list(Path(f"/proc/{pid}/fd").iterdir()))


def soak(box: Sandbox, program: Path, seconds: float) -> list[tuple[int, int]]:
    box.start_relay()
    box.start_session_daemon()
    proxy, log = Proxy(box.live_port), box.folder / "log"
    box.create_session("per-user", f"{SMALL} --tracefile-size=256k --tracefile-count=4", 200_000)
    box.create_session("per-process", f"{SMALL} --buffers-pid", 200_000)
    model = ROOT / "configs/models/worker-pool.yaml"
    with log.open("w") as output:
        watch = box.start([program, "watch", "--json", "--model", model, proxy.url], stdout=output, stderr=output)
    wait_for(lambda: log.read_text().count("watching") == 2, "the sessions")
    samples: list[tuple[int, int]] = []
    cuts, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        box.create_session("brief", SMALL, 200_000)
        pool = box.start_pool(workers=4, bursts=3, jobs=1500, pause_ms=300)
        if len(samples) % 3 == 0:
            time.sleep(0.5)
            proxy.cut()
            cuts += 1
        finish_pool(pool)
        box.lttng("destroy", "brief")
        time.sleep(ROUND_SECONDS - 1)
        for folder in box.traces.glob("*/brief-*"):
            shutil.rmtree(folder)
        samples.append(sample(watch.pid))
    watch.terminate()
    if watch.wait():
        sys.exit(f"gapwatch exited with status {watch.returncode}")
    totals: Counter[str] = Counter()
    for line in log.read_text().splitlines():
        if line.startswith('{"type":"summary"'):
            summary = json.loads(line)
            totals.update({key: summary[key] for key in ("events", "events_lost", "gaps", "unexplained")}, sources=1)
    print(f"{len(samples)} processes, {cuts} cuts, " + ", ".join(f"{n:,} {key}" for key, n in totals.items()))
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench live", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--program", type=Path, default=GAPWATCH)
    options = parser.parse_args()
    with Sandbox() as box:
        samples = soak(box, options.program, 60 * options.minutes)
    medians = []
    for number in range(STRETCHES):
        stretch = samples[number * len(samples) // STRETCHES : (number + 1) * len(samples) // STRETCHES] or samples
        memory, descriptors = (sorted(column)[len(column) // 2] for column in zip(*stretch))
        medians.append((memory, descriptors))
        minute = options.minutes * (number + 1) / STRETCHES
        print(f"  to minute {minute:4.1f}: {memory:6,} KiB, {descriptors} descriptors")
    if medians[-1][0] > GROWTH_MAX * medians[1][0] or medians[-1][1] > medians[1][1]:
        sys.exit("Memory or descriptors grew.")


if __name__ == "__main__":
    main()
