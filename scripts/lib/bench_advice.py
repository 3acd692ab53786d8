"""Follows gapwatch's advice on workloads that lose events, and looks for the least memory that would have done."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from bench_watch import cpu_seconds
from inputs import GAPWATCH, KERNEL_EVENTS, KERNEL_GUEST
from own_daemon import install
from sandbox import ROOT, Sandbox, finish_pool, wait_for

IDLE_SECONDS = 30

# It is shell, so that the same steps run in the guest. Whether a session lost events is LTTng's word, not gapwatch's.
STEPS = r"""
set -e
prepare() {
    if [ -n "$live" ]; then where="--live=$live --set-url=$TRACER_URL"; else where="--output=$PWD/trace"; fi
    lttng -q create s $where
    lttng -q enable-channel $domain "$@" c
    lttng -q enable-event $domain -c c "$events"
    if [ -n "$syscalls" ]; then lttng -q enable-event -k -c c --syscall --all; fi
    if [ $domain = -u ]; then lttng -q add-context -u -c c -t vtid; fi
    lttng -q start
}
setting() { lttng list s | sed -n "s/^ *$1: *\([0-9][0-9]*\).*/\1/p"; }
run() { sh -c "$workload" >/dev/null </dev/null; lttng -q stop s 2>/dev/null; }
finish() { lttng -q destroy s 2>/dev/null; rm -rf trace traces/*; }
loses_none() {
    for _ in $(seq "$RUNS"); do
        run
        if [ "$(setting 'Discarded events')" != 0 ]; then finish; return 1; fi
        lttng -q start s
    done
    finish
}
some_shape_does() {
    for count in 8 32 4 2; do
        [ $(($1 / count)) -ge 4096 ] || continue
        prepare --subbuf-size=$(($1 / count)) --num-subbuf=$count --read-timer="${timer:-0}"
        if loses_none; then return 0; fi
    done
    return 1
}
trial() {
    prepare $channel
    if [ -n "$live" ]; then
        gapwatch watch --tracing-group gapwatch-none "$VIEWER_URL" >said 2>&1 &
        until grep -qs watching said; do kill -0 $!; sleep 0.1; done
        run; sleep 1; kill $!; wait $!
    else
        run; gapwatch analyze --verbose trace >said || [ $? = 1 ]
    fi
    sed -n '/^verdict/,$p' said >verdict
    cat verdict >&2
    sed -n 's/^ *gapwatch resize .*/& --tracing-group=gapwatch-none/p' verdict | tail -n 1 >recipe
    lttng -q start s
    sh recipe >&2
    lttng list s | grep -q '\[active'
    memory=$(($(setting 'Sub-buffer size') * $(setting 'Sub-buffer count')))
    timer=$(setting 'Read timer')
    if [ -n "$live" ]; then live=$(setting 'Live timer interval'); fi
    least=0
    if loses_none; then
        least=$memory
        while [ -n "$SEARCHES" ] && some_shape_does $((least / 2)); do least=$((least / 2)); done
    fi
    echo "outcome $(sed -n 's/.* lost (\([0-9.]*\)%.*/\1/p' verdict) $memory $least $name"
}
"""


class Trial(NamedTuple):
    name: str
    workload: str
    channel: str
    events: str = "pool:job_*"
    domain: str = "-u"
    live: str = ""
    syscalls: str = ""


class Outcome(NamedTuple):
    name: str
    lost_percent: float
    advised_bytes: int  # For each CPU.
    least_bytes: int  # 0 if the advised session lost events too.


USER_TRIALS = [
    Trial("bursts, live", "./worker-pool 4 10 10000 300", "--subbuf-size=8k --num-subbuf=4", live="200000"),
    Trial("bursts, on disk", "./worker-pool 8 10 2000 100", "--subbuf-size=4k --num-subbuf=2"),
    Trial("steady, with a read timer", "./worker-pool 2 500 100 4", "--subbuf-size=16k --read-timer=200000"),
]
KERNEL_TRIALS = [
    Trial("kernel: hackbench", "hackbench -p -g 2 -f 4 -l 400", "--subbuf-size=32k", KERNEL_EVENTS, "-k", "", "yes"),
    Trial("kernel: cyclictest", "cyclictest -q -t 2 -D 2", "--subbuf-size=4k --num-subbuf=2", KERNEL_EVENTS, "-k"),
]


def script(trials: list[Trial], runs: int, searches: bool) -> str:
    lines = [STEPS, f"RUNS={runs} SEARCHES={'yes' if searches else ''}"]
    for trial in trials:
        lines += [" ".join(f"{key}={shlex.quote(value)}" for key, value in trial._asdict().items()), "trial"]
    return "\n".join(lines) + "\n"


def outcomes(printed: str) -> list[Outcome]:
    rows = [line.strip().split(maxsplit=4) for line in printed.splitlines() if line.startswith("outcome ")]
    return [Outcome(name, float(lost), int(advised), int(least)) for _, lost, advised, least, name in rows]


def run_in_user_space(steps: str, shown: int | None) -> str:
    with Sandbox() as box:
        box.start_relay()
        box.start_session_daemon()
        install(box, GAPWATCH, ROOT / "build/tests/worker-pool")
        box.environment |= {
            "TRACER_URL": f"net://127.0.0.1:{box.control_port}:{box.data_port}",
            "VIEWER_URL": box.url,
        }
        return box.start_private(["sh", "-c", steps], stdout=subprocess.PIPE, stderr=shown).communicate()[0]


def run_in_guest(steps: str, shown: int | None) -> str:
    with tempfile.TemporaryDirectory() as work:
        Path(work, "job").write_text("exec >/out/printed\n" + steps)
        settings = {"GUEST_PROGRAMS": str(GAPWATCH), "GUEST_TIMEOUT": "1800"}
        subprocess.run([KERNEL_GUEST, f"{work}/job", work], env=os.environ | settings, stdout=shown)
        return Path(work, "printed").read_text()


def idle() -> None:
    """Watches two alike sessions at once, so that the difference is the cost of asking the session daemon."""
    with Sandbox() as box:
        box.start_relay()
        box.start_session_daemon()
        install(box, GAPWATCH, ROOT / "configs/models/worker-pool.yaml")
        watches = {
            name: box.start_private(
                ["gapwatch", "watch", "--model=worker-pool.yaml", flag, box.create_session(name, "", 1_000_000)],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for name, flag in (("with", "--tracing-group=gapwatch-none"), ("without", "--no-sessiond"))
        }
        finish_pool(box.start_pool(1, 1, 10, 0))
        wait_for(lambda: "gapwatch-buffers" in box.lttng("list-triggers"), "gapwatch to find the session daemon")
        time.sleep(5)
        before = {name: cpu_seconds(watch) for name, watch in watches.items()}
        time.sleep(IDLE_SECONDS)
        for name, watch in watches.items():
            share = (cpu_seconds(watch) - before[name]) / IDLE_SECONDS
            print(f"an idle watch {name} the session daemon: {share:.3%} of a core", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench advice", description=__doc__)
    parser.add_argument("names", nargs="*", help="only the workloads with one of these in their name")
    parser.add_argument("--runs", type=int, default=2, help="in a row, in which a session must lose nothing")
    parser.add_argument("--verbose", action="store_true", help="show the advice")
    parser.add_argument("--idle", action="store_true", help="measure what the session daemon costs a watch instead")
    options = parser.parse_args()
    if options.idle:
        idle()
        return
    if not KERNEL_GUEST.exists():
        print(f"There is no {KERNEL_GUEST}, so the kernel's workloads are left out.")
    print(f"{'':28}{'lost before':>12}{'advised':>12}{'least':>12}   (KiB for each CPU)")
    for trials, run in ((USER_TRIALS, run_in_user_space), (KERNEL_TRIALS * KERNEL_GUEST.exists(), run_in_guest)):
        wanted = [trial for trial in trials if any(name in trial.name for name in options.names or [""])]
        if not wanted:
            continue
        found = outcomes(run(script(wanted, options.runs, True), None if options.verbose else subprocess.DEVNULL))
        for name, lost, advised, least in found:
            result = f"{least >> 10:12}{advised // least:5}x" if least else "   still loses events"
            print(f"{name:28}{lost:11.0f}%{advised >> 10:12}{result}", flush=True)
        if len(found) < len(wanted):
            sys.exit(f'"{wanted[len(found)].name}" could not be run; --verbose says why')


if __name__ == "__main__":
    main()
