"""`record`, advice and the session daemon's filters on the real kernel tracer, with gapwatch inside the guest."""

import shutil
import unittest

import bench_advice
from guest import Guest, again_if_locked_up
from harness import MODEL, Output, needs_shared
from inputs import GAPWATCH
from sandbox import ROOT, Sandbox

JOB = f"""
cat >model.yaml <<'END'
{MODEL.read_text()}
END
keep() {{ name=$1; shift; "$@" </dev/null >/out/$name 2>/out/$name.said; echo $? >/out/$name.status; }}

keep flood gapwatch record --json --records all --subbuf-size=4k --num-subbuf=2 --model model.yaml -- \\
    sh -c 'hackbench -p -g 1 -f 3 -l 300 -s 64; worker-pool 1 1 7 0'
keep whole gapwatch record --json --subbuf-size=4k --num-subbuf=2 --recover all -- hackbench -p -g 1 -f 3 -l 300 -s 64
(lttng list; lttng list-triggers; pidof lttng-relayd; ls /tmp) >/out/left

lttng-relayd --background --output=/tmp/relay
lttng -q create filtered --live=200000 --set-url=net://127.0.0.1
lttng -q enable-channel -k --subbuf-size=256k --num-subbuf=64 c
lttng -q enable-event -k -c c sched_waking,sched_wakeup
lttng -q enable-event -k -c c sched_switch --filter='next_tid != 0'
lttng -q start
keep filtered gapwatch watch --json --until-end net://127.0.0.1 &
until grep -qs watching /out/filtered.said; do sleep 0.2; done
hackbench -p -g 1 -f 2 -l 20 >/dev/null
lttng -q destroy
wait

({bench_advice.script(bench_advice.KERNEL_TRIALS[-1:], runs=1, searches=False)}) >/out/trial 2>&1

kill $(cat /var/run/lttng/lttng-sessiond.pid)
while pidof lttng-sessiond >/dev/null; do sleep 0.2; done
mv /lib/modules /lib/gone
lttng-sessiond --daemonize
keep without gapwatch record -- true
"""


@needs_shared
class InTheGuest(unittest.TestCase):
    @classmethod
    @again_if_locked_up
    def setUpClass(cls):
        programs = f"{GAPWATCH} {ROOT / 'build/tests/worker-pool'} {shutil.which('lttng-relayd')}"
        with Sandbox() as box, Guest(box, JOB, GUEST_PROGRAMS=programs, GUEST_MB="1024") as guest:
            guest.finish()
        cls.out = guest.out

    def kept(self, name):
        lines, said, status = ((self.out / (name + suffix)).read_text() for suffix in ("", ".said", ".status"))
        return Output(lines.splitlines(keepends=True), said, int(status))

    def test_system_calls_overflow_and_the_schedule_stays_certain(self):
        run = self.kept("flood")
        self.assertEqual((run.status, {gap["channel"] for gap in run.gaps}), (1, {"system"}), run.stderr)
        self.assertGreater(run.summary["events_lost"], run.summary["events"] / 10)
        threads = [i for i in run.of("interval") if i["model"] == "thread" and i["comm"] == "hackbench"]
        self.assertEqual(len({i["tid"] for i in threads}), 1 + 3 + 3)
        self.assertEqual([i for i in threads if i["certainty"] != "certain"][:1], [], (run.stderr, run.summary))
        self.assertEqual([i for i in run.of("incoherence") if i["model"] in ("thread", "cpu")], [])
        self.assertEqual(run.summary["unexplained"], 0)
        self.assertEqual({source["domain"] for source in run.of("source")}, {"kernel", "ust"})
        self.assertNotRegex((self.out / "left").read_text(), r"gapwatch|(?m:^\d+$)")
        print(f"({run.summary['events']:,} read, {run.summary['events_lost']:,} lost, {len(threads):,} intervals)")

    def test_a_flight_recorder_gives_back_what_the_command_lost(self):
        run = self.kept("whole")
        lost = {gap["id"]: gap["events_lost"] for gap in run.gaps}
        whole = {record["gap"]: record for record in run.of("recovery") if record["result"] == "whole"}
        self.assertGreater(run.summary["events_recovered"], run.summary["events_lost"] / 2, run.stderr)
        self.assertEqual([r["events_recovered"] for r in whole.values()], [lost[gap] or 0 for gap in whole])
        # A CPU's gaps before its first whole one may be unspanned. Every later gap must come back.
        records = sorted(run.of("recovery"), key=lambda record: record["begin_ns"])
        begin_ns = {r["cpu"]: r["begin_ns"] for r in reversed(records) if r["result"] == "whole"}
        early = [r for r in records if r["result"] == "not_spanned" and r["begin_ns"] < begin_ns.get(r["cpu"], 2**63)]
        late = [(r["result"], r["cpu"], r["begin_ns"]) for r in records if r["result"] != "whole" and r not in early]
        self.assertEqual((late, run.summary["unexplained"]), ([], 0))

    def test_a_filter_raises_no_alert(self):
        run = self.kept("filtered")
        self.assertIn("has a filter on sched_switch", run.stderr)
        self.assertEqual([alert["message"] for alert in run.of("alert")], [])
        self.assertGreater(run.summary["events"], 100)

    def test_the_recipe_stops_the_loss(self):
        printed = (self.out / "trial").read_text()
        found = [(one.lost_percent > 10, one.least_bytes > 0) for one in bench_advice.outcomes(printed)]
        self.assertEqual(found, [(True, True)], printed)

    def test_with_no_kernel_tracer_it_says_what_to_install(self):
        run = self.kept("without")
        self.assertEqual(run.status, 2)
        self.assertRegex(run.stderr, "cannot trace the kernel.*lttng-modules-dkms")
