"""`resize` on the real kernel tracer, held against a second session that records the same events undisturbed."""

import collections
import itertools
import shutil
import unittest

from guest import Guest, again_if_locked_up
from harness import Output, analyze, needs_shared
from inputs import GAPWATCH
from sandbox import Sandbox

JOB = """
begin() {
    lttng -q create "$@"
    lttng -q enable-channel -k --subbuf-size=64k --num-subbuf=64 c
    lttng -q enable-event -k -c c sched_switch,sched_waking,sched_wakeup,sched_wakeup_new,sched_process_exit
    lttng -q start
}
lttng-relayd --background --output=/tmp/relay
begin truth --output=/tmp/truth
begin s --live=500000 --set-url=net://127.0.0.1
gapwatch watch --json --records all --until-end net://127.0.0.1 </dev/null >/tmp/watched 2>/out/said &
watch=$!
until grep -qs watching /out/said; do sleep 0.2; done
cyclictest -q -t 2 -i 20000 >/dev/null &
load=$!
for _ in 1 2 3; do gapwatch resize s; done >/out/resized 2>&1
kill $load; wait $load
lttng list s >/out/listed
lttng -q destroy s
wait $watch; echo $? >/out/status
lttng -q destroy truth
cp -r /tmp/watched /tmp/truth /tmp/relay /out
"""


def lives(run):
    """The states that each thread of the load went through."""
    found = collections.defaultdict(list)
    for interval in run.of("interval"):
        if interval["model"] == "thread" and interval["comm"] == "cyclictest":
            found[interval["tid"]].append(interval["state"])
    return {tid: [state for state, _ in itertools.groupby(states)] for tid, states in found.items()}


@needs_shared
class InTheGuest(unittest.TestCase):
    @again_if_locked_up
    def run_job(self):
        programs = f"{GAPWATCH} {shutil.which('lttng-relayd')}"
        with Sandbox() as box, Guest(box, JOB, GUEST_PROGRAMS=programs, GUEST_MB="1024") as guest:
            guest.finish()
        return guest.out

    def test_three_resizes_under_load_lose_and_double_no_switch(self):
        out = self.run_job()
        watched, said, status, resized, listed = (
            (out / name).read_text() for name in ("watched", "said", "status", "resized", "listed")
        )
        self.assertEqual(resized.count("resized from"), 3, resized)
        self.assertIn(f"Sub-buffer size:  {512 << 10} bytes", listed)
        truth = lives(analyze("--records", "all", out / "truth"))
        self.assertGreater(sum(map(len, truth.values())), 1000)
        live = Output(watched.splitlines(keepends=True), said, int(status))
        for run in (live, analyze("--records", "all", out / "relay")):
            self.assertEqual((run.summary["gaps"], run.summary["incoherences"], run.status), (0, 0, 0), run.stderr)
            found = lives(run)
            self.assertTrue(found == truth, [(len(found.get(tid, ())), len(truth[tid])) for tid in truth])
        print(f"({live.summary['events']:,} events, {sum(map(len, truth.values())):,} intervals of the load)")
