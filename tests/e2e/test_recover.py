"""`--recover`: a flight recorder beside a real lttng-ust session."""

import os
import re
import signal
import subprocess
import time
import unittest

from daemon_case import DaemonTest, Record, child_named
from harness import analyze, gapwatch, paused
from sandbox import finish_pool, wait_for

TINY = "--subbuf-size=4k --num-subbuf=2 --read-timer=20000"
MADE = "a flight recorder of"


class RecoverTest(DaemonTest):
    def recorders(self):
        return re.findall(r"\d\) (gapwatch-recorder-\S+)", self.box.lttng("list"))

    def folders(self):
        return list(self.box.folder.glob("gapwatch-recorder-*"))

    def begin(self, *arguments, channel=TINY):
        self.start_daemons()
        self.box.create_session("s", channel)
        return self.attach("--recover=all", *arguments)

    def overload(self, workers=4, jobs=8000):
        return finish_pool(self.box.start_pool(workers, bursts=3, jobs=jobs, pause_ms=150))

    def assert_whole(self, run, emitted):
        summary = run.summary
        self.assertEqual({record["result"] for record in run.of("recovery")}, {"whole"})
        self.assertEqual(summary["events"] + summary["events_recovered"], emitted)
        self.assertEqual((summary["events_recovered"], summary["incoherences"]), (summary["events_lost"], 0))
        self.assertEqual(sorted(r["gap"] for r in run.of("recovery")), sorted(gap["id"] for gap in run.of("gap")))
        self.assertEqual((summary["verdict"], summary["trusted"], run.status), ("damaged", True, 0))


class Live(RecoverTest):
    def test_every_lost_event_comes_back_and_nobody_is_paged(self):
        watch = self.begin("--until-end", "--records=all").await_notice(MADE)
        emitted = self.overload()
        watch.await_record("alert", lambda alert: alert["status"] == "resolved")
        self.assertEqual([path for folder in self.folders() for path in folder.iterdir()], [])
        self.box.destroy("s")
        self.assert_whole(watch.finish(), emitted)
        self.assertGreater(watch.summary["events_lost"], emitted / 2)
        self.assertEqual({(a["rule"], a["severity"]) for a in watch.of("alert")}, {("events_lost", "info")})
        self.assertEqual(watch.of("alert")[0]["events_recovered"], 0, "the alert does not wait")
        self.assertIn("all recovered", watch.of("alert")[-1]["message"])
        jobs = [record for record in watch.of("interval") if record["state"] == "working"]
        self.assertEqual({record["certainty"] for record in jobs}, {"certain", "recovered"})
        self.assertEqual((self.recorders(), self.folders()), ([], []))

    def test_a_loss_that_the_ring_cannot_hold_is_an_alarm(self):
        watch = self.begin("--until-end", f"--recover-memory={256 * os.cpu_count()}K").await_notice(MADE)
        with paused(watch.process.pid):
            emitted = self.work(jobs=50000)
        self.box.destroy("s")
        summary = watch.finish().summary
        self.assertLess(summary["events"] + summary["events_recovered"], emitted)
        self.assertIn("not_spanned", {record["result"] for record in watch.of("recovery")})
        self.assertIn(("loss_unrecovered", "warning"), {(a["rule"], a["severity"]) for a in watch.of("alert")})
        self.assertEqual((summary["trusted"], watch.status), (False, 1))

    def test_a_signal_leaves_time_for_the_last_snapshot(self):
        watch = self.begin().await_notice(MADE)
        pool = self.box.start_pool(1, bursts=1, jobs=8000, pause_ms=0)
        watch.await_record("gap")
        finish_pool(pool)
        time.sleep(0.3)  # For the live timer, which brings the last count.
        watch.process.terminate()
        self.assertEqual({record["result"] for record in watch.finish().of("recovery")}, {"whole"})

    def test_loss_that_goes_on_past_a_signal_is_put_down_to_the_stop(self):
        watch = self.begin().await_notice(MADE)
        self.box.start_pool(1, bursts=10_000, jobs=500, pause_ms=20)
        watch.await_record("recovery")
        watch.process.terminate()
        self.assertEqual({record["result"] for record in watch.finish().of("recovery")}, {"whole", "stopped"})

    def test_a_rule_that_is_added_later_is_recorded_too(self):
        self.start_daemons()
        self.box.create_session("s", TINY, events="pool:job_start")
        watch = self.launch("--recover=all", "--until-end", self.box.url).await_notice(MADE)
        self.box.lttng("enable-event", "-u", "-s", "s", "-c", "jobs", "pool:job_end,pool:job_retry")
        watch.await_notice(MADE, 2)
        emitted = self.overload()
        wait_for(lambda: len(self.recorders()) == 1, "the first recorder to go")
        self.box.destroy("s")
        self.assert_whole(watch.finish(), emitted)

    def test_a_session_that_gets_no_recorder_is_told_why(self):
        self.begin(channel="--buffers-pid " + TINY).await_notice("no flight recorder for buffers per process").close()
        self.attach("--recover=scheduler").await_notice("it traces no scheduler events")
        self.assertEqual(self.recorders(), [])


class Host(RecoverTest):
    def assert_daemon_is_free(self):
        """While a request is stuck in the consumer, the session daemon answers nobody."""
        for _ in range(5):
            time.sleep(0.3)
            self.assertEqual(self.box.try_lttng("list", seconds=20).returncode, 0)

    def test_nothing_is_asked_of_a_consumer_that_is_stuck(self):
        self.start_daemons()
        self.box.create_session("s", TINY)
        self.work(jobs=5000)
        with paused(self.consumer()):
            time.sleep(0.5)
            watch = self.attach("--recover=all")
            self.assert_daemon_is_free()
            self.assertEqual(self.recorders(), [])
        watch.await_notice(MADE)
        with self.consumer_paused(jobs=5000) as emitted:
            self.assert_daemon_is_free()
        watch.wait_for(lambda: sum(r["events_recovered"] for r in watch.of("recovery")) > emitted / 2, "recovery")

    def test_the_recorder_of_a_killed_gapwatch_goes(self):
        for kills_helper in (False, True):
            with self.subTest(kills_helper=kills_helper):
                if not kills_helper:
                    self.begin()
                watch = (self.attach("--recover=all") if kills_helper else self.watch).await_notice(MADE)
                self.overload(workers=1, jobs=500)
                self.assertEqual((len(self.recorders()), len(self.folders())), (1, 1))
                with paused(watch.process.pid):
                    if kills_helper:
                        os.kill(child_named(watch.process, "gw-lttng-ctl"), signal.SIGKILL)
                    watch.process.kill()
                watch.process.wait()
                if kills_helper:
                    self.assertEqual(len(self.recorders()), 1)
                    self.attach()
                wait_for(lambda: not self.recorders() and not self.folders(), "the recorder to go")


class Recording(RecoverTest):
    def test_record_keeps_what_a_later_analysis_needs(self):
        self.box.start_session_daemon()
        finish_pool(self.box.start_pool(1, 1, 1, 0))
        buffers = ("--subbuf-size=4k", "--num-subbuf=2", "--read-timer=20000")
        command = ("--", self.box.folder / "worker-pool", "4", "3", "8000", "150")
        options = ("--no-kernel", "--model", self.model, "--recover=all", "--trace-dir=kept", *buffers)
        record = self.launch(*options, *command, kind=Record).finish()
        emitted = int(re.search(r"^(\d+)$", record.stderr, re.MULTILINE)[1])
        self.assert_whole(record, emitted)
        trace, recorder = sorted((self.box.folder / "kept").iterdir())
        self.assertIn(str(recorder), record.stderr)
        self.assert_whole(analyze("--model", self.model, trace.parent, "--recorder", recorder), emitted)
        unasked = analyze("--model", self.model, trace.parent)
        self.assert_whole(unasked, emitted)
        self.assertEqual(len(unasked.of("summary")), 1)
        kept = sum(path.stat().st_size for path in recorder.rglob("user_*"))
        self.assertLess(kept, emitted * 100, "no packet is kept twice")

        healed = self.box.folder / "healed"
        gapwatch("repair", trace.parent, "--output", healed)
        read = subprocess.run(["babeltrace2", healed], capture_output=True, text=True, check=True)
        self.assertEqual((read.stdout.count("\n"), read.stderr), (emitted, ""))
        self.assertEqual(self.recorders(), [])

    def test_a_program_that_already_runs_loses_nothing_at_the_start(self):
        self.box.start_session_daemon()
        self.box.start_pool(2, bursts=10_000, jobs=400, pause_ms=20)
        options = ("--no-kernel", "--model", self.model, "--recover=all", *TINY.split())
        record = self.launch(*options, "--", "sleep", "1", kind=Record).finish()
        self.assertEqual({recovery["result"] for recovery in record.of("recovery")}, {"whole"})
        self.assertEqual({alert["rule"] for alert in record.of("alert")}, {"events_lost"})


if __name__ == "__main__":
    unittest.main()
