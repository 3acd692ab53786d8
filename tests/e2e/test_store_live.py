"""A store of a real live session, through kills, restarts and a full disk. GAPWATCH_KILLS=100 runs more kills."""

import os
import random
import time

from harness import MODEL, Watch, analyze, scratch
from live_case import LARGE, SMALL, LiveTest
from sandbox import finish_pool, wait_for
from store_case import SmallDisk, query, sql


class Restarts(LiveTest):
    def setUp(self):
        super().setUp()
        self.store = scratch() / "store"
        self.start_daemons()

    def start(self, url, *arguments):
        self.await_viewers(0)
        return self.watch(url, "--store", self.store, *arguments)

    def kill(self, watch):
        watch.process.kill()
        watch.finish()

    def stored_events(self):
        return sql(self.store, "SELECT total(events) FROM traces")[0][0]

    def watch_a_burst(self, url):
        watch = self.start(url).await_notice("watching")
        self.pool = self.box.start_pool(workers=4, bursts=3, jobs=4000, pause_ms=150)
        self.pool.stdout.readline()
        wait_for(self.stored_events, "a commit")
        return watch

    def end_unwatched(self, name):
        self.await_viewers(0)
        self.pool.communicate()
        self.burst()
        self.box.lttng("destroy", name)

    def assert_equals_analyze(self, stored, name):
        offline = analyze("--model", MODEL, *self.box.traces.glob(f"*/{name}-*"))
        self.assertEqual((stored.totals, stored.gaps), (offline.totals, offline.gaps))
        self.assertTrue(stored.summary["complete"])
        ends = {}
        for interval in stored.of("interval"):
            lane = (interval["trace"], interval["tid"])
            self.assertGreaterEqual(interval["begin_ns"], ends.get(lane, 0))
            ends[lane] = interval["end_ns"]
        self.assertTrue(ends)
        # No alert is raised twice, or left firing.
        alerts = stored.of("alert")
        raised = [alert["id"] for alert in alerts if alert["status"] == "firing" and not alert["update"]]
        self.assertCountEqual(raised, [alert["id"] for alert in alerts if alert["status"] == "resolved"])
        self.assertEqual(len(raised), len(set(raised)))
        return offline

    def test_kills_at_random_moments_change_no_total(self):
        kills, lost = int(os.environ.get("GAPWATCH_KILLS", 4)), 0
        for session in range(-(-kills // 4)):
            chance, name = random.Random(session), f"killed{session}"
            self.store = scratch() / "store"
            url = self.box.create_session(name, SMALL + (" --buffers-pid" if session % 3 == 2 else ""))
            pool = self.box.start_pool(workers=2, bursts=30, jobs=300, pause_ms=120)
            for _ in range(4):
                watch = self.start(url, "--relay-dir", self.box.traces)
                wait_for(lambda: self.store.exists() and self.store.stat().st_size, "the store")
                time.sleep(chance.uniform(0, 1.5))
                self.kill(watch)
                self.assertEqual(query(self.store, records="gap").status, 0)
                self.assertEqual(sql(self.store, "PRAGMA integrity_check"), [("ok",)])
            watch = self.start(url, "--relay-dir", self.box.traces).await_notice("watching")
            pool.stdout.readline()
            self.box.lttng("stop", name)
            # A relay withholds what is unread of a process's own trace once that has ended.
            emitted = analyze(*self.box.traces.glob(f"*/{name}-*")).summary["events"]
            wait_for(lambda: self.stored_events() >= emitted, "the rest of the events")
            self.box.destroy(name)
            watch.finish()
            pool.communicate()
            lost += self.assert_equals_analyze(query(self.store), name).summary["events_lost"]
        self.assertTrue(lost)

    def test_a_session_that_ended_meanwhile_is_completed_from_the_relay_s_folder(self):
        for name, options in (("shared", ""), ("apart", " --buffers-pid")):
            self.store = scratch() / "store"
            url = self.box.create_session(name, SMALL + options)
            self.kill(self.watch_a_burst(url))
            self.end_unwatched(name)
            again = self.start(url, "--relay-dir", self.box.traces).finish()
            self.assertEqual(again.status, 1, again.stderr)
            self.assert_equals_analyze(query(self.store), name)
            self.assertEqual(sql(self.store, "SELECT DISTINCT state FROM traces"), [(2,)])

        # From then on, the name stands for the next session.
        later = self.start(url).await_notice("waiting for the session")
        self.box.create_session(name, "")
        later.await_notice("watching")
        emitted = finish_pool(self.box.start_pool(workers=1, bursts=1, jobs=5, pause_ms=0))
        self.box.destroy(name)
        self.assertEqual((later.finish().summary["events"], later.summary["earlier"]), (emitted, None))

    def test_runs_that_are_stopped_before_the_first_trace_add_no_session(self):
        url = self.box.create_session("early", LARGE)
        for _ in range(2):
            self.start(url).await_notice("watching").close()
        watch = self.start(url).await_notice("watching")
        emitted = finish_pool(self.box.start_pool(workers=1, bursts=1, jobs=5, pause_ms=0))
        self.box.destroy("early")
        watch.finish()
        self.assertEqual(query(self.store).summary["events"], emitted)

    def test_without_that_folder_it_gets_a_gap_and_is_incomplete(self):
        url = self.box.create_session("away", SMALL)
        self.watch_a_burst(url).close()
        before = query(self.store).summary
        self.end_unwatched("away")
        again = self.start(url).finish()
        self.assertEqual(again.status, 2)
        self.assertIn("--relay-dir", again.stderr)
        stored = query(self.store)
        (gap,) = [gap for gap in stored.gaps if gap["cause"] == "detached"]
        self.assertEqual(gap["begin_ns"], before["end_ns"])
        self.assertGreaterEqual(gap["end_ns"], analyze(self.box.traces).summary["end_ns"])
        self.assertEqual((stored.summary["events"], stored.summary["complete"]), (before["events"], False))
        self.assertEqual(sql(self.store, "SELECT DISTINCT complete, state FROM traces WHERE session"), [(0, 2)])

    def test_a_full_disk_raises_an_alert_and_loses_nothing(self):
        disk = SmallDisk(self, "16m")
        store = disk.folder / "store"
        url = self.box.create_session("full", LARGE)

        def stored(records):
            return disk.gapwatch("query", store, "--json", "--records", records)

        def is_full(status):
            return lambda alert: (alert["rule"], alert["status"]) == ("store_full", status)

        options = ("--until-end", "--model", MODEL, "--records", "all", "--store", store)
        watch = Watch(self, url, *options, program=disk.program).await_notice("watching")
        emitted = self.trickle()
        wait_for(lambda: stored("interval").lines, "a commit")
        committed = set(stored("interval").lines)
        disk.fill()
        # Pages that the file already has take the first commits.
        for _ in range(100):
            if any(map(is_full("firing"), watch.of("alert"))):
                break
            emitted += finish_pool(self.box.start_pool(workers=1, bursts=1, jobs=1000, pause_ms=300))
        watch.await_record("alert", is_full("firing"))
        self.assertLessEqual(committed, set(stored("interval").lines))
        printed = len(watch.of("interval"))
        emitted += self.trickle()
        wait_for(lambda: len(watch.of("interval")) > printed, "monitoring to go on")
        disk.empty()
        watch.await_record("alert", is_full("resolved"))
        self.box.destroy("full")
        self.assertEqual((watch.finish().status, watch.summary["events"]), (0, emitted))
        self.assertEqual(sorted(stored("all").lines), sorted(watch.lines))
