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
LOST_PER_ROUND = 7_500  # A tenth of its events.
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
prepare lossy '--subbuf-size=64k --num-subbuf=4 --read-timer=4000'
for session in lossless lossy; do lttng -q start $session; done
for round in $(seq 0 91); do
    lost=$(lttng list lossy | sed -n 's/.*Discarded events: *//p')
    # It starves the consumer only while too little has been lost, so the share does not depend on the machine.
    nice=$((lost < round * {LOST_PER_ROUND} ? -5 : 19))
    sh -c 'renice -n $0 -p $$; exec hackbench -p -g 2 -f 4 -l 500 -s 64' $nice >/dev/null
done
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
    """Rounds of hackbench, traced into large buffers and into small ones. Empty without a guest to run it in."""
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
        for name, path in traces.items():
            shutil.rmtree(path, ignore_errors=True)
            Path(work, name, "kernel").rename(path)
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
