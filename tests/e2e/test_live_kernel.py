"""`gapwatch watch` on the real kernel tracer, in a guest that streams to a real relay on loopback."""

import json
import re
import subprocess
import unittest

from guest import Guest, again_if_locked_up
from harness import Watch, analyze, needs_shared, scratch
from inputs import KERNEL_EVENTS
from sandbox import ROOT, SHARED, Sandbox

JOB = f"""
set -e
lttng create loaded --live=200000 --set-url=net://relay
lttng enable-channel -k --subbuf-size=16k --num-subbuf=2 channel0
lttng enable-event -k -c channel0 {KERNEL_EVENTS}
lttng enable-event -k -c channel0 --syscall --all
lttng enable-event -u pool:setup
lttng start
sleep 1
LTTNG_UST_REGISTER_TIMEOUT=-1 worker-pool 1 1 1 0 </dev/null
for round in 1 2 3 4 5 6; do hackbench -p -g 2 -f 4 -l 400 -s 64; sleep 1; done
lttng stop >/dev/null 2>&1
hackbench -p -g 1 -f 2 -l 10 -s 64
date +%s >/out/stopped
sleep 1.1
lttng start
sleep 0.5
echo destroying
lttng destroy >/out/destroy 2>&1
"""

# Each live session has a lossless twin on disk. The signals are for false alarms.
HIDING_JOB = f"""
set -e
cp /usr/bin/hackbench /tmp/chosen
make() {{
    lttng create "$@"
    lttng enable-channel -k --subbuf-size=512k --num-subbuf=32 channel0
}}
make full --output=/out/full
lttng enable-event -k -c channel0 {KERNEL_EVENTS}
for name in tracker pause filter; do
    make $name --live=200000 --set-url=net://relay
    [ $name = filter ] || lttng enable-event -k -c channel0 {KERNEL_EVENTS}
done
lttng enable-event -k -c channel0 sched_switch --filter 'prev_comm == "chosen" || next_comm == "chosen"'
lttng enable-event -k -c channel0 sched_wakeup --filter 'comm == "chosen"'
sh -c 'while true; do /tmp/chosen -p -g 1 -f 1 -l 20 >/dev/null; sleep 0.2; done' &
lttng track -k -s tracker --pid $!
for name in full tracker pause filter; do lttng start $name; done
sleep 1
lttng stop --no-wait pause
stress-ng -q --sigq 1 --sigsuspend 1 --kill 1 --itimer 1 -t 2
lttng start pause
sleep 1
kill $!
for name in tracker pause filter full; do lttng destroy $name; done
"""


@needs_shared
class LiveKernel(unittest.TestCase):
    @again_if_locked_up
    def test_a_filter_a_tracker_and_a_pause_leave_nothing_wrong_and_certain(self):
        names = ("filter", "tracker", "pause")
        with Sandbox() as box:
            box.start_relay()
            watches = [
                Watch(self, "--until-end", "--records", "all", f"{box.url}/host/guest/{name}").await_notice("waiting")
                for name in names
            ]
            ports = {"RELAY_CONTROL_PORT": str(box.control_port), "RELAY_DATA_PORT": str(box.data_port)}
            with Guest(box, HIDING_JOB, **ports) as guest:
                guest.finish()
            self.assertEqual(analyze(guest.out / "full").summary["verdict"], "clean")
            for name, watch in zip(names, watches):
                twin = scratch()
                (twin / "full").symlink_to(guest.out / "full/kernel")
                (twin / "lossy").symlink_to(*box.traces.glob(f"guest/{name}-*/kernel"))
                for how, run in (("live", watch.finish()), ("disk", analyze("--records", "all", twin / "lossy"))):
                    with self.subTest(name=name, how=how):
                        done = subprocess.run(
                            [SHARED / "tools/wrong-certain", twin], input=run.text, capture_output=True, text=True
                        )
                        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
                        self.assertEqual(run.summary["verdict"], "clean" if name == "pause" else "damaged")

    @again_if_locked_up
    def test_an_overflow_is_alerted_repaired_and_counted_exactly(self):
        log = scratch() / "log"
        with Sandbox() as box:
            box.start_relay()
            watch = Watch(self, "--until-end", "--output", log, box.url).await_notice("waiting for a live session")
            ports = {"RELAY_CONTROL_PORT": str(box.control_port), "RELAY_DATA_PORT": str(box.data_port)}

            def has_repaired():
                text = log.read_text()
                return all(part in text for part in ('"corrupted":[{', '"type":"inferred"', '"type":"interval"'))

            with Guest(box, JOB, GUEST_PROGRAMS=str(ROOT / "build/tests/worker-pool"), **ports) as guest:
                guest.wait_for(has_repaired, "a repair")
                self.assertIsNone(guest.process.poll(), guest.console)
                self.assertNotIn("destroying", guest.console)
                guest.finish()
            self.assertEqual(watch.finish().status, 1, watch.stderr)
            stored = analyze(box.traces)

        alert = watch.of("alert")[0]
        self.assertEqual((alert["rule"], alert["status"]), ("events_lost", "firing"))
        self.assertTrue(alert["cpus"] and alert["events_lost"] and alert["begin_ns"] < alert["end_ns"])
        self.assertEqual((watch.totals, watch.gaps), (stored.totals, stored.gaps))
        self.assertEqual((watch.summary["unexplained"], stored.summary["unexplained"]), (0, 0))
        self.assertEqual({source["domain"] for source in watch.of("source")}, {"kernel", "ust"})
        self.assertNotIn("session_gone", {alert["rule"] for alert in watch.of("alert")})
        stopped_ns = (int((guest.out / "stopped").read_text()) + 1) * 10**9
        with log.open() as records:
            certain = (row for row in map(json.loads, records) if row.get("certainty") == "certain")
            self.assertEqual([row for row in certain if row["begin_ns"] <= stopped_ns < row["end_ns"]], [])
        discarded = re.search(r"(\d+) events were discarded", (guest.out / "destroy").read_text())
        # lttng-ctl takes a counter that is falsely 0 for one that wrapped, and adds 2^63.
        self.assertEqual(watch.summary["events_lost"], int(discarded[1]) % 2**63)
        print(f"({watch.summary['events']:,} read, {watch.summary['events_lost']:,} lost)", end=" ", flush=True)
