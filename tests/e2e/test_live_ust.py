"""`gapwatch watch` and `list`, against a real session daemon, relay and lttng-ust program."""

import re
import signal
import subprocess
import time
import unittest
from pathlib import Path

from harness import MODEL, ROOT, analyze, assert_decoders_agree, gapwatch, scratch
from live_case import HOST, LARGE, LTTNG_MINOR, SMALL, LiveTest
from sandbox import children, finish_pool, wait_for


class Totals(LiveTest):
    def assert_exact(self, watch, emitted):
        summary = watch.finish().summary
        self.assertEqual(summary["events"] + summary["events_lost"], emitted)
        self.assertGreater(summary["events_lost"], 0)
        self.assertEqual((watch.status, summary["unexplained"]), (1, 0))
        self.assertEqual(watch.of("alert")[-1]["status"], "resolved")
        self.assertLessEqual(len({alert["id"] for alert in watch.of("alert")}), 2)
        self.assertEqual(watch.gaps, analyze("--model", MODEL, self.box.traces).gaps)
        self.assertEqual(watch.totals, analyze(self.box.traces).totals | {"gaps": len(watch.gaps)})

    def test_per_user_buffers_account_for_every_event(self):
        self.start_daemons()
        log = scratch() / "log"
        watch = self.watch("--output", log, self.box.create_session("s", SMALL)).await_notice("watching")
        emitted = self.burst() + self.burst()
        watch.await_record("alert", lambda alert: alert["corrupted"])
        wait_for(lambda: '"type":"inferred"' in log.read_text() and '"type":"interval"' in log.read_text(), "the log")
        self.box.lttng("destroy", "s")
        self.assert_exact(watch, emitted)

    def test_per_process_buffers_account_for_every_event(self):
        self.start_daemons()
        url = self.box.create_session("s", f"{SMALL} --buffers-pid")
        watch = self.watch("--relay-dir", self.box.traces, url).await_notice("watching")
        emitted = 0
        for traces in (2, 4):
            pools = [self.box.start_pool(workers=2, bursts=2, jobs=4000, pause_ms=500) for _ in range(2)]
            wait_for(lambda: len({source["trace"] for source in watch.of("source")}) == traces, "the new traces")
            emitted += sum(map(finish_pool, pools))
        self.box.lttng("destroy", "s")
        self.assert_exact(watch, emitted)

    def test_brief_processes_are_read_from_the_relay_s_folder_or_leave_the_verdict_open(self):
        self.start_daemons()
        urls = [self.box.create_session(name, f"{LARGE} --buffers-pid", 1_000_000) for name in ("near", "far")]
        near = self.watch("--relay-dir", self.box.traces, urls[0]).await_notice("watching")
        far = self.watch(urls[1]).await_notice("watching")
        emitted = sum(finish_pool(self.box.start_pool(workers=2, bursts=1, jobs=2000, pause_ms=0)) for _ in range(3))
        self.box.destroy("near", "far")
        self.assertEqual((near.finish().status, near.summary["events"], near.gaps), (0, emitted, []), near.stderr)
        if LTTNG_MINOR < 14:
            self.assertEqual((far.finish().status, far.summary["trusted"]), (1, False))

    def test_a_healthy_session_raises_nothing(self):
        self.start_daemons()
        watch = self.watch("--records", "all", self.box.create_session("s", LARGE, events="pool:*")).await_notice(
            "watching"
        )
        emitted = self.trickle() + 1
        watch.await_record("interval")
        self.box.lttng("destroy", "s")
        self.assertEqual((watch.finish().status, watch.summary["events"]), (0, emitted))
        self.assertEqual(watch.of("alert") + watch.of("gap") + watch.of("incoherence"), [])
        self.assertEqual({interval["certainty"] for interval in watch.of("interval")}, {"certain"})
        assert_decoders_agree(self, self.box.traces)
        self.assertIn("that takes --model", gapwatch("eval", self.box.traces).stderr)
        other = self.box.folder / "other.yaml"
        other.write_text(MODEL.read_text().replace("name: worker", "name: other").replace("key: vtid", "key: $thread"))
        first, second, both = (
            gapwatch("eval", "--json", *(f"--model={it}" for it in models), self.box.traces).of("evaluation")[0]
            for models in ([MODEL], [other], [MODEL, other])
        )
        self.assertEqual((first["precision"], second, both), (1, first, first))

    def test_the_backlog_is_one_digest_and_from_now_skips_it(self):
        self.start_daemons()
        url = self.box.create_session("s", SMALL)
        emitted = self.burst()
        self.box.lttng("stop", "s")
        first = self.watch(url)
        first.await_record("alert")
        first.process.send_signal(signal.SIGINT)
        self.assertEqual((first.finish().status, first.summary["events"] + first.summary["events_lost"]), (0, emitted))
        self.assertEqual(
            {(alert["id"], alert["replayed"]) for alert in first.of("alert")}, {(first.of("alert")[0]["id"], True)}
        )
        self.assertEqual(first.of("alert")[0]["events_lost"], first.summary["events_lost"])

        self.await_viewers(0)
        second = self.watch("--from-now", url).await_notice("watching")
        self.box.lttng("start", "s")
        emitted = finish_pool(self.box.start_pool(workers=1, bursts=1, jobs=10, pause_ms=0))
        self.box.lttng("destroy", "s")
        self.assertEqual((second.finish().status, second.summary["events"], second.of("alert")), (0, emitted, []))

    def test_files_that_expired_before_attaching_are_no_gap(self):
        self.start_daemons()
        url = self.box.create_session(
            "s", "--subbuf-size=16k --num-subbuf=256 --tracefile-size=32k --tracefile-count=2"
        )
        emitted = self.burst()
        self.box.lttng("stop", "s")
        watch = self.watch(url)
        watch.await_record("source")
        self.box.lttng("destroy", "s")
        self.assertEqual((watch.finish().status, watch.gaps), (0, []))
        self.assertTrue(0 < watch.summary["events"] < emitted / 2)
        self.assertEqual(watch.totals, analyze(self.box.traces).totals)

    def test_a_model_that_does_not_fit_is_named_and_loss_is_still_counted(self):
        self.start_daemons()
        model = scratch() / "model.yaml"
        model.write_text(MODEL.read_text().replace("status == 0", "state == 0"))
        self.box.create_session("s", LARGE)
        emitted = self.trickle()
        self.box.lttng("destroy", "s")
        run = analyze("--model", model, self.box.traces)
        self.assertEqual((run.status, run.summary["events"], run.summary["incoherences"]), (2, emitted, 0))
        self.assertIn(f'{model}:9: the event pool:job_end has no field or context "state"', run.stderr)


class Sessions(LiveTest):
    def test_it_waits_for_a_relay_and_a_session_and_says_so_once(self):
        watch = self.watch(f"{self.box.url}/host/{HOST}/later").await_notice("waiting for the relay")
        time.sleep(0.5)
        self.start_daemons()
        watch.await_notice(f"waiting for the session {HOST}/later")
        self.box.create_session("later", LARGE)
        watch.await_notice("watching")
        emitted = self.trickle()
        self.box.lttng("destroy", "later")
        self.assertEqual((watch.finish().status, watch.summary["events"]), (0, emitted))
        self.assertEqual(len(watch.stderr.splitlines()), 3, watch.stderr)

    def test_a_wrong_name_is_told_the_right_ones(self):
        self.start_daemons()
        self.box.create_session("right", LARGE)
        watch = self.watch(f"{self.box.url}/host/{HOST}/wrong").await_notice(f"it has {HOST}/right")
        watch.process.terminate()
        self.assertEqual((watch.finish().status, watch.lines), (0, []))

    def test_several_relays_and_patterns(self):
        other = self.new_sandbox()
        sessions = {self.box: ("web-1", "web-2", "web-test", "batch"), other: ("web-3",)}
        for box, names in sessions.items():
            self.start_daemons(box)
            for name in names:
                box.create_session(name, LARGE)
        watch = self.watch("--include", "web-*", "--exclude", "*/*-test", self.box.url, other.url).await_notice(
            "watching", 3
        )
        listed = {row["name"]: row["viewers"] for row in gapwatch("list", "--json", self.box.url).of("session")}
        self.assertEqual(listed, {"batch": 0, "web-1": 1, "web-2": 1, "web-test": 0})
        for box in sessions:
            emitted = self.trickle(box)
            box.lttng("destroy", "--all")
        self.assertEqual(
            {row["source"]: row["events"] for row in watch.finish().of("summary")},
            {f"{HOST}/web-{n}": emitted for n in (1, 2, 3)},
        )
        self.assertEqual(watch.status, 0)

    def test_sessions_that_cannot_be_had_say_why(self):
        self.start_daemons()
        held, dead = self.box.create_session("held", LARGE), self.box.create_session("dead", LARGE, timer_us=None)
        self.watch(held).await_notice("watching")
        self.assertRegex(
            gapwatch("list", self.box.url).text, rf"{dead}  not live.*\n{held}  live timer 100 ms.*held by a viewer"
        )
        for url, message in ((held, "is held by another viewer"), (dead, 'create it with "lttng create --live"')):
            run = gapwatch("watch", url)
            self.assertEqual(run.status, 2)
            self.assertIn(message, run.stderr)

    def test_a_relay_that_dies_leaves_what_was_read(self):
        relay = self.start_daemons()
        watch = self.watch("--records", "all", self.box.create_session("s", LARGE)).await_notice("watching")
        emitted = self.trickle()
        watch.await_record("interval")
        relay.kill()
        self.assertEqual(
            (watch.finish().status, watch.summary["events"], watch.summary["complete"]), (2, emitted, False)
        )
        self.assertIn("lost the relay", watch.stderr)

    def test_no_relay_and_no_host(self):
        for message, arguments in (
            ("connection refused", ("list", self.box.url)),
            # Refused by the resolver itself, so no query leaves the machine.
            ("cannot find the host", ("watch", "net6://127.0.0.1")),
            ("cannot find the host", ("list", "net6://127.0.0.1")),
        ):
            run = gapwatch(*arguments)
            self.assertEqual(run.status, 2)
            self.assertIn(message, run.stderr)


class Demo(unittest.TestCase):
    def start(self):
        demo = subprocess.Popen([ROOT / "scripts/demo"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.addCleanup(demo.stdout.close)
        text = ""
        while "events lost" not in text:
            line = demo.stdout.readline()
            self.assertTrue(line, text)
            text += line
        started = children(demo)
        commands = "".join(Path(f"/proc/{pid}/cmdline").read_text() for pid in started)
        return (
            demo,
            text,
            [Path(f"/proc/{pid}") for pid in started] + [Path(re.search(r"/tmp/gapwatch-\w+", commands)[0])],
        )

    def test_it_shows_a_loss_its_recovery_and_a_bounded_recipe(self):
        demo, text, leftovers = self.start()
        text += demo.stdout.read()
        self.assertEqual(demo.wait(), 0, text)
        self.assertIn("all recovered", text)
        self.assertRegex(text, r"emitted ([\d,]+) events\. gapwatch read .* got back .*: \1\.")
        self.assertIn("verdict guest/lossy", text)
        self.assertRegex(text, r"lttng enable-channel .*--tracefile-size=\w+ --tracefile-count=\d")
        self.assertEqual([path for path in leftovers if path.exists()], [])

    def test_it_cleans_up_on_ctrl_c(self):
        demo, _, leftovers = self.start()
        demo.send_signal(signal.SIGINT)
        self.assertIn("Interrupted", demo.stdout.read())
        self.assertEqual((demo.wait(), [path for path in leftovers if path.exists()]), (130, []))
