"""Each shape of session that the real daemons write to disk gives exact totals and no false alert, both to `watch` as
the folder grows and to `analyze` afterwards."""

import os
import re
import signal
import subprocess
import time
import unittest

from harness import MODEL, ROOT, Watch, analyze, gapwatch, on_cpu, scratch
from sandbox import Sandbox, finish_pool, wait_for

LARGE = "--subbuf-size=256k --num-subbuf=8"
SMALL = "--subbuf-size=4k --num-subbuf=4"


def counted_by_babeltrace(folder):
    printed = subprocess.check_output(["babeltrace2", folder, "-c", "sink.utils.counter", "-p", "step=+0"], text=True)
    return int(re.search(r"(\d+) Event messages?", printed)[1])


class Shapes(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.box = cls.enterClassContext(Sandbox())
        cls.box.start_session_daemon()

    def setUp(self):
        self.folder = self.box.folder / self.id()
        self.addCleanup(self.box.try_lttng, "destroy", "--all")

    def lttng(self, *commands):
        for command in commands:
            self.box.lttng(*command.split())

    def add_channel(self, name, options, events="pool:job_*"):
        self.lttng(
            f"enable-channel -u {options} {name}",
            f"add-context -u -c {name} -t vtid",
            f"enable-event -u -c {name} {events}",
        )

    def configure(self, channel=LARGE, events="pool:job_*"):
        self.lttng(f"create s --output={self.folder}")
        self.add_channel("jobs", f"--switch-timer=50ms {channel}", events)

    def start(self, *arguments):
        self.lttng("start")
        return Watch(self, "--model", MODEL, "--records", "all", *arguments, self.folder)

    def start_snapshots(self, channel):
        self.lttng(f"create s --snapshot --output={self.folder}")
        self.add_channel("jobs", channel)
        return self.start()

    def run_pool(self, workers=2, bursts=2, jobs=50, pause_ms=10):
        return finish_pool(self.box.start_pool(workers, bursts, jobs, pause_ms))

    def run_on_one_cpu(self, **shape):
        with on_cpu(min(os.sched_getaffinity(0))):
            return self.run_pool(workers=1, **shape)

    def end(self, watch, *arguments):
        """Returns the watch, and what `analyze` makes of the folder."""
        self.lttng("destroy")
        if "--until-end" not in watch.process.args:
            watch.await_notice("watching").process.terminate()
        return watch.finish(), analyze("--model", MODEL, "--records", "all", *arguments, self.folder)

    def assert_quiet(self, events, *runs):
        for run in runs:
            self.assertEqual((run.status, run.summary["events"], run.of("alert")), (0, events, []), run.stderr)
            self.assertEqual((run.gaps, run.summary["incoherences"], run.summary["complete"]), ([], 0, True))

    def assert_exact(self, emitted, watch, stored):
        for run in (watch, stored):
            summary = run.summary
            self.assertEqual(summary["events"] + summary["events_lost"], emitted, run.stderr)
            self.assertEqual((summary["packets_lost"], summary["unexplained"], summary["complete"]), (0, 0, True))
        self.assertEqual([gap["id"] for gap in watch.gaps], [gap["id"] for gap in stored.gaps])

    def test_snapshots_that_overlap_count_once(self):
        watch, emitted = self.start_snapshots(LARGE), 0
        for _ in range(3):
            emitted += self.run_pool()
            self.lttng("snapshot record")
        self.assert_quiet(emitted, *self.end(watch))

    def test_only_what_was_overwritten_between_snapshots_is_a_gap(self):
        watch = self.start_snapshots(SMALL)
        for _ in range(2):
            self.run_on_one_cpu(jobs=2000)
            self.lttng("snapshot record")
        counts = {snapshot: counted_by_babeltrace(snapshot) for snapshot in self.folder.iterdir()}
        for snapshot, count in counts.items():
            self.assert_quiet(count, analyze("--model", MODEL, snapshot))
        for run in self.end(watch):
            self.assertEqual((run.summary["events"], run.summary["unexplained"]), (sum(counts.values()), 0))
            self.assertEqual([gap["cause"] for gap in run.gaps], ["packets_missing"])

    def pauses_in(self, *commands):
        """Runs the commands, and a pause for "sleep", while a pool works without a break. Returns the pauses found."""
        pool = self.box.start_pool(workers=2, bursts=100_000, jobs=1, pause_ms=1)
        for command in ("sleep", *commands):
            time.sleep(0.2) if command == "sleep" else self.lttng(command)
        pool.send_signal(signal.SIGUSR1)
        finish_pool(pool)
        self.lttng("destroy")
        run = analyze("--model", MODEL, "--records", "all", self.folder)
        self.assertEqual((run.status, run.summary["unexplained"]), (0, 0))
        return run.summary["counters"]["tracer_pauses"]

    def test_a_pause_shows_on_disk_with_no_timer(self):
        self.lttng(f"create s --output={self.folder}")
        self.add_channel("jobs", LARGE)
        self.lttng("start")
        self.run_pool()
        self.assertGreater(self.pauses_in("stop", "sleep", "start", "sleep", "rotate", "sleep"), 0)

    def test_and_in_a_snapshot(self):
        self.lttng(f"create s --snapshot --output={self.folder}")
        self.add_channel("jobs", LARGE)
        self.lttng("start")
        self.run_pool()
        self.assertGreater(self.pauses_in("stop", "sleep", "start", "sleep", "snapshot record"), 0)

    def test_a_window_in_a_pause_is_not_trusted_and_one_after_it_is_certain_though_a_cpu_is_idle(self):
        self.lttng(f"create s --output={self.folder}")
        self.add_channel("jobs", "--subbuf-size=1M --num-subbuf=32")
        self.lttng("start")
        self.run_on_one_cpu(bursts=1, jobs=100)
        self.lttng("stop")
        paused_ns = time.time_ns()
        time.sleep(1)
        self.lttng("start")
        self.run_on_one_cpu(bursts=1, jobs=600_000)
        self.lttng("destroy")

        def window(from_ns):
            return analyze("--model", MODEL, f"--from={from_ns}", f"--to={from_ns + 10**7}", self.folder).summary

        whole = analyze(self.folder).summary
        inside, after = window(paused_ns + 5 * 10**8), window(whole["end_ns"] - 2 * 10**7)
        self.assertEqual((whole["verdict"], whole["counters"]["tracer_pauses"]), ("clean", 1))
        self.assertEqual((inside["verdict"], inside["doubts"]), ("unverifiable", ["no_events"]))
        self.assertEqual((after["verdict"], after["excerpt"], after["counters"]["tracer_pauses"]), ("clean", True, 0))
        self.assertGreater(after["certain_share"]["worker"], 0.99)

    def test_a_stream_that_stops_after_a_full_packet_is_alerted(self):
        config = scratch() / "gapwatch.yaml"
        config.write_text("alerts: {rules: {stream_stopped: {hold: 0s}}}")
        self.lttng(f"create s --output={self.folder}")
        self.add_channel("jobs", SMALL)
        self.lttng("start")
        self.run_pool(jobs=1)
        self.lttng("rotate")  # The first packets began long before their events.
        watch = Watch(self, "--config", config, self.folder)
        self.run_on_one_cpu(bursts=1, jobs=5000)
        watch.await_record("alert", lambda alert: alert["rule"] == "stream_stopped")
        self.lttng("rotate")
        watch.await_record("alert", lambda alert: (alert["rule"], alert["status"]) == ("stream_stopped", "resolved"))

    def test_session_rotation(self):
        self.configure()
        watch = self.start("--until-end")
        pool = self.box.start_pool(workers=2, bursts=40, jobs=20, pause_ms=20)
        wait_for(lambda: any(path.stat().st_size for path in self.folder.rglob("jobs_?")), "a packet")
        self.lttng("rotate")
        watch.await_notice("watching")
        self.lttng("rotate")
        self.assert_quiet(finish_pool(pool), *self.end(watch))
        self.assertEqual(len(list(self.folder.glob("archives/*"))), 3)

    def test_chunks_add_up_in_a_store_and_none_counts_twice(self):
        self.configure()
        self.lttng("start")
        emitted = []
        for _ in range(3):
            emitted.append(self.run_pool())
            self.lttng("rotate")
        first, second, third = sorted(self.folder.glob("archives/*"))

        def store(path, *chunks):
            run = analyze("--store", path, *chunks)
            return run.status, sum(row["events"] for row in gapwatch("query", path, "--totals", "--json").of("totals"))

        apart, overlapping = scratch() / "apart", scratch() / "overlapping"
        self.assertEqual([store(apart, it) for it in (first, second, third)][-1], (0, sum(emitted)))
        self.assertEqual(store(overlapping, first, second), (0, sum(emitted[:2])))
        self.assertEqual(store(overlapping, second, third), (2, sum(emitted[:2])))
        self.assertEqual(store(overlapping, first, second, third), (0, sum(emitted)))

    def test_rotation_of_the_session_and_of_its_files_under_loss(self):
        self.configure(f"{SMALL} --tracefile-size=8k")
        watch, emitted = self.start("--until-end"), 0
        for _ in range(3):
            emitted += self.run_pool(bursts=3, jobs=3000, pause_ms=30)
            self.lttng("rotate")
        self.assert_exact(emitted + self.run_pool(), *self.end(watch))
        self.assertEqual({gap["channel"] for gap in watch.gaps}, {"jobs"})

    def test_what_a_ring_of_files_has_dropped_is_no_gap(self):
        self.configure("--subbuf-size=4k --num-subbuf=256 --tracefile-size=8k --tracefile-count=3")
        self.lttng("start")
        emitted = self.run_on_one_cpu(jobs=2000)
        self.lttng("destroy")
        self.assertLess(counted_by_babeltrace(self.folder), emitted)
        self.assert_quiet(counted_by_babeltrace(self.folder), analyze("--model", MODEL, self.folder))

    def test_clear_is_no_loss(self):
        self.configure()
        watch, emitted = self.start("--until-end"), self.run_pool()
        self.lttng("stop", "start")
        emitted += self.run_pool()
        watch.await_record("interval")
        self.lttng("clear")
        kept = self.run_pool()
        watch, stored = self.end(watch)
        self.assert_quiet(kept, stored)
        self.assertEqual((watch.status, watch.of("alert")), (0, []), watch.stderr)
        self.assertLessEqual({gap["cause"] for gap in watch.gaps}, {"cleared"})
        self.assertEqual(watch.summary["events"], emitted + kept)

    def test_stop_and_start_with_events_enabled_and_metadata_written_anew(self):
        self.configure(events="pool:setup")
        watch = self.start("--until-end")
        self.run_pool()
        watch.await_record("source")
        self.lttng("stop", "enable-event -u -c jobs pool:job_*", "start")
        emitted = self.run_pool()
        self.lttng("regenerate metadata")
        self.assert_quiet(emitted + self.run_pool() + 3, *self.end(watch))
        self.assertEqual(watch.of("source")[-1]["models"], ["worker"])

    def test_several_channels(self):
        self.configure()
        for name, events in (("jobs_1", "pool:job_*"), ("setup", "pool:setup"), ("idle", "pool:none")):
            self.add_channel(name, LARGE, events)
        watch = self.start("--until-end")
        self.assert_quiet(2 * self.run_pool() + 1, *self.end(watch))

    def test_a_filter_and_a_process_tracker(self):
        self.configure(events="pool:job_start,pool:job_retry")
        self.lttng("enable-event -u -c jobs --filter=job<50 pool:job_end")
        watch = self.start("--until-end", "--partial")
        emitted = self.run_pool(workers=1, bursts=1, jobs=70)
        self.lttng("untrack -u --vpid --all")
        self.run_pool()
        ends_filtered = sum(2 if job % 7 == 6 else 1 for job in range(50, 70))
        for run in self.end(watch, "--partial"):
            self.assertEqual((run.summary["events"], run.of("alert")), (emitted - ends_filtered, []))
            self.assertNotIn("certain", {interval["certainty"] for interval in run.of("interval")})

    def test_per_process_buffers_that_come_and_go(self):
        self.configure(f"--buffers-pid {LARGE}")
        watch = self.start()
        emitted = sum(self.run_pool() for _ in range(3))
        wait_for(lambda: len({row["trace"] for row in watch.of("interval")}) == 3, "three traces")
        self.assert_quiet(emitted, *self.end(watch))

    def test_a_relay_s_folder_while_a_viewer_holds_the_session(self):
        self.box.start_relay()
        viewer = Watch(self, "--until-end", self.box.create_session("shared", SMALL)).await_notice("watching")
        self.folder = self.box.traces
        watch = Watch(self, "--until-end", "--include", "shared", self.folder)
        emitted = self.run_pool(jobs=20000, pause_ms=100)
        watch.await_record("alert")
        self.assert_exact(emitted, *self.end(watch))
        self.assertEqual(watch.totals, viewer.finish().totals)


class Recorded(unittest.TestCase):
    def test_a_per_channel_buffer_in_ctf_2(self):
        """LTTng 2.16 wrote it. The pool emitted 2,285 events, and `lttng destroy` said that 1,687 were discarded."""
        for command in (["analyze"], ["watch", "--until-end"]):
            run = gapwatch(*command, "--json", "--model", MODEL, ROOT / "tests/data/per-channel")
            self.assertEqual([run.summary[key] for key in ("events", "events_lost", "unexplained")], [598, 1687, 0])
            self.assertEqual({(gap["channel"], gap["cpu"]) for gap in run.gaps}, {("jobs", None)})
            self.assertEqual((run.status, run.of("source")[-1]["models"]), (1, ["worker"]))
