"""The traces that the benchmark makes for itself. They are kept in build/inputs, and made again if removed."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from sandbox import ROOT, SHARED

GAPWATCH = ROOT / "build/gapwatch"
LOSS_WANTED = 0.1
INPUTS = ROOT / "build/inputs"
KERNEL_GUEST = SHARED / "tools/kernel-guest"
KERNEL_EVENTS = (
    "sched_switch,sched_waking,sched_wakeup,sched_wakeup_new,sched_migrate_task,sched_process_fork,"
    "sched_process_exec,sched_process_exit,sched_process_free,irq_handler_entry,irq_handler_exit,"
    "irq_softirq_entry,irq_softirq_exit,lttng_statedump_process_state"
)

RECORD_KERNEL = f"""
set -e
prepare() {{
    lttng -q create $1 --output=/out/$1
    lttng -q enable-channel -k -s $1 $2 channel0
    lttng -q enable-event -k -s $1 -c channel0 {KERNEL_EVENTS}
    lttng -q enable-event -k -s $1 -c channel0 --syscall --all
}}
prepare lossless '--subbuf-size=16M --num-subbuf=8'
prepare lossy8 '--subbuf-size=128k --num-subbuf=8 --read-timer=4000'
prepare lossy16 '--subbuf-size=128k --num-subbuf=16 --read-timer=4000'
for session in lossless lossy8 lossy16; do lttng -q start $session; done
hackbench -p -g 2 -f 4 -l 46000 -s 64 >/dev/null
lttng -q destroy --all 2>/dev/null
"""


class Count(NamedTuple):
    events: int
    lost: int

    @property
    def lost_share(self) -> float:
        return self.lost / (self.events + self.lost)


def count(trace: Path, *options: str) -> Count:
    done = subprocess.run([GAPWATCH, "analyze", "--json", "--records=summary", *options, trace], stdout=subprocess.PIPE)
    summaries = [json.loads(line) for line in done.stdout.splitlines()]
    if done.returncode > 1 or not any(summary["events"] for summary in summaries):
        sys.exit(f"{trace} has no events to measure.")
    return Count(*(sum(summary[key] for summary in summaries) for key in ("events", "events_lost")))


def kernel_traces() -> dict[str, Path]:
    """One run of hackbench, traced into large buffers and into small ones. Empty without a guest to run it in."""
    traces = {name: INPUTS / name for name in ("lossless", "lossy")}
    if all(path.exists() for path in traces.values()):
        return traces
    if not KERNEL_GUEST.exists():
        return {}
    print("Recording the kernel traces, which takes a few minutes.", flush=True)
    INPUTS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=INPUTS) as work:
        Path(work, "job").write_text(RECORD_KERNEL)
        subprocess.run(
            [KERNEL_GUEST, Path(work, "job"), work],
            check=True,
            stdout=subprocess.DEVNULL,
            env=os.environ | {"GUEST_TIMEOUT": "1800"},
        )
        # How much a buffer loses varies from run to run, so two are tried.
        lossy = min(Path(work).glob("lossy*"), key=lambda path: abs(count(path).lost_share - LOSS_WANTED))
        for recorded, path in zip((Path(work, "lossless"), lossy), traces.values()):
            shutil.rmtree(path, ignore_errors=True)
            (recorded / "kernel").rename(path)
    return traces


def synthetic_trace(cpus: int, threads: int, events: int) -> Path:
    """A simulated host with thread churn and some loss."""
    path = INPUTS / f"synthetic-{cpus}-{threads}-{events}"
    if not path.exists():
        INPUTS.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=INPUTS) as work:
            subprocess.run(
                [ROOT / "build/tests/synthesize", Path(work, "trace"), *map(str, (cpus, threads, events))], check=True
            )
            Path(work, "trace").rename(path)
    return path
