"""Broken connections and dead daemons, with the real session daemon and relay."""

import os
import random
import re
import shutil
import signal
import subprocess
import time
import unittest
from pathlib import Path

from harness import MODEL, Watch, analyze, on_cpu, paused, scratch
from live_case import HOST, LARGE, LTTNG_MINOR, SMALL, LiveTest
from proxy import Proxy
from sandbox import children, finish_pool, wait_for

PROXY_RUNS = int(os.environ.get("GAPWATCH_PROXY_RUNS", "4"))
WRAPPING = "--subbuf-size=16k --num-subbuf=256 --tracefile-size=32k --tracefile-count=2"


def recorded_events(folder):
    """The time and CPU of each, as babeltrace2 reads them."""
    text = subprocess.run(["babeltrace2", "--clock-seconds", folder], capture_output=True, text=True, check=True).stdout
    return [(int(s + ns), int(cpu)) for s, ns, cpu in re.findall(r"^\[(\d+)\.(\d+)\].*cpu_id = (\d+)", text, re.M)]


def detached(watch):
    return [gap for gap in watch.gaps if gap["cause"] == "detached"]


def alerts_of(watch, rule):
    return [alert["status"] for alert in watch.of("alert") if alert["rule"] == rule]


class Connections(LiveTest):
    def new_proxy(self, seed=None):
        proxy = Proxy(self.box.live_port, seed)
        self.addCleanup(proxy.close)
        return proxy

    def assert_equal_or_covered(self, watch):
        """Returns whether the totals are equal."""
        stored, gaps = analyze("--model", MODEL, self.box.traces), detached(watch)
        losses = [gap for gap in watch.gaps if gap not in gaps]
        self.assertEqual([gap for gap in losses if gap not in stored.gaps], [], watch.stderr)
        self.assertEqual(len({gap["id"] for gap in watch.gaps}), len(watch.gaps))
        self.assertEqual(watch.summary["unexplained"], 0)
        if (watch.summary["events"], losses) == (stored.summary["events"], stored.gaps):
            return True

        def is_covered(time_ns, cpu):
            return any(gap["cpu"] in (cpu, None) and gap["begin_ns"] <= time_ns <= gap["end_ns"] for gap in gaps)

        uncovered = sum(not is_covered(*event) for event in recorded_events(self.box.traces))
        self.assertTrue(uncovered <= watch.summary["events"] <= stored.summary["events"], (uncovered, watch.text))
        return False

    def run_roughly(self, seed):
        dice, proxy = random.Random(seed), self.new_proxy(seed)
        is_per_process, ends_in_the_dark = seed % 4 == 2, seed % 4 == 3
        self.box.create_session("s", f"{SMALL} --buffers-pid" if is_per_process else SMALL, timer_us=50_000)
        watch = self.watch(proxy.url).await_notice("watching")
        for _ in range(2):
            bursts, pause_ms = (2, 250) if is_per_process else (4, 50)
            finish_pool(self.box.start_pool(2, bursts, dice.choice((50, 500, 3000)), pause_ms))
        if not ends_in_the_dark:
            proxy.is_rough = False
            with proxy.down():
                self.await_viewers(0)
            self.await_viewers(1)
        self.box.lttng("destroy", "s")
        is_equal = self.assert_equal_or_covered(watch.finish())
        if not is_per_process and not ends_in_the_dark:
            self.assertEqual((is_equal, detached(watch), watch.summary["complete"]), (True, [], True))
        return is_equal, proxy.cuts

    def test_random_cuts_stalls_and_fragments_count_nothing_twice_and_hide_nothing(self):
        self.start_daemons()
        equal = cuts = 0
        for seed in range(PROXY_RUNS):
            with self.subTest(seed=seed):
                outcome = self.run_roughly(seed)
                equal, cuts = equal + outcome[0], cuts + outcome[1]
            self.box.try_lttng("destroy", "--all")
            shutil.rmtree(self.box.traces / HOST)
        self.assertGreater(cuts, 0)
        print(f"({cuts} cuts; {equal} of {PROXY_RUNS} runs equal, the rest covered)", end=" ", flush=True)

    def test_what_expired_while_detached_is_a_gap(self):
        self.start_daemons()
        proxy = self.new_proxy()
        self.box.create_session("s", WRAPPING)
        watch = self.watch("--records", "all", proxy.url).await_notice("watching")
        self.trickle()
        watch.await_record("interval")
        with proxy.down():
            self.burst()
            self.box.lttng("stop", "s")
        watch.await_notice("connected again")
        self.box.lttng("destroy", "s")
        self.assertEqual({gap["cause"] for gap in watch.finish().gaps}, {"detached"})
        self.assertEqual(watch.summary["packets_lost"], sum(gap["packets_lost"] for gap in watch.gaps))
        self.assertEqual((watch.status, watch.summary["unexplained"], alerts_of(watch, "events_lost")), (1, 0, []))

    def test_a_silent_connection_is_kept_while_the_whole_relay_is_silent_and_else_replaced(self):
        self.start_daemons()
        frozen, stalled = self.new_proxy(), self.new_proxy()
        for name in ("kept", "replaced"):
            self.box.create_session(name, LARGE)
        kept = self.watch("--records", "all", f"{frozen.url}/host/{HOST}/kept").await_notice("watching")
        replaced = self.watch("--records", "all", f"{stalled.url}/host/{HOST}/replaced").await_notice("watching")
        emitted = self.trickle()
        for watch in (kept, replaced):
            watch.await_record("interval")
        with frozen.frozen():
            stalled.stall()
            emitted += self.trickle()
            for watch in (kept, replaced):
                watch.await_notice("it does not answer")
            self.box.destroy("kept")
            replaced.await_notice("is still held")
        stalled.release()
        replaced.await_notice("connected again")
        self.box.destroy("replaced")
        for watch in (kept, replaced):
            summary = watch.finish().summary
            self.assertEqual((summary["events"], summary["complete"], watch.gaps), (emitted, True, []), watch.stderr)

    def test_what_a_process_takes_with_it_as_it_exits_is_a_gap(self):
        self.start_daemons()
        watch = self.watch(self.box.create_session("s", f"{LARGE} --buffers-pid")).await_notice("watching")
        for count, is_suspended in enumerate((False, True), 1):
            pool = self.box.start_pool(workers=1, bursts=200, jobs=5, pause_ms=2)
            wait_for(lambda: len({source["trace"] for source in watch.of("source")}) == count, "the process")
            watch.process.send_signal(signal.SIGSTOP if is_suspended else signal.SIGCONT)
            finish_pool(pool)
        self.box.lttng("destroy", "s")
        watch.process.send_signal(signal.SIGCONT)
        self.assert_equal_or_covered(watch.finish())
        self.assertEqual("withholds what a process records" in watch.stderr, LTTNG_MINOR < 14)

    def test_a_relay_s_folder_that_lacks_the_session_is_named(self):
        if LTTNG_MINOR >= 14:
            self.skipTest("this relay withholds nothing")
        self.start_daemons()
        folder = scratch()
        watch = self.watch(self.box.create_session("s", f"{LARGE} --buffers-pid"), "--relay-dir", folder)
        pool = self.box.start_pool(workers=1, bursts=100_000, jobs=5, pause_ms=2)
        watch.await_notice(f'"{folder}" has no readable folder of this session')
        pool.send_signal(signal.SIGUSR1)
        pool.communicate()
        self.assertNotIn("pass --relay-dir", watch.stderr)

    def test_from_now_still_skips_the_past_after_a_reconnection(self):
        self.start_daemons()
        proxy = self.new_proxy()
        self.box.create_session("s", LARGE)
        self.trickle()
        self.box.lttng("stop", "s")
        watch = self.watch("--from-now", "--records", "all", proxy.url).await_notice("watching")
        self.box.lttng("start", "s")
        emitted = self.trickle()
        watch.await_record("interval")
        with proxy.down():
            emitted += self.trickle()
        watch.await_notice("connected again")
        self.box.lttng("destroy", "s")
        self.assertEqual((watch.finish().status, watch.summary["events"], watch.gaps), (0, emitted, []))

    def test_what_expires_before_a_slow_watch_reads_it_is_a_gap(self):
        self.start_daemons()
        watch = self.watch("--records", "all", self.box.create_session("s", WRAPPING)).await_notice("watching")
        self.trickle()
        watch.await_record("interval")
        watch.process.send_signal(signal.SIGSTOP)
        self.burst()
        self.box.lttng("destroy", "s")
        watch.process.send_signal(signal.SIGCONT)
        self.assertEqual({gap["cause"] for gap in watch.finish().gaps}, {"packets_missing"})
        self.assertEqual((watch.status, watch.summary["unexplained"]), (1, 0))


class Overload(LiveTest):
    def begin(self):
        self.start_daemons()
        self.box.create_session("s", "--subbuf-size=64k --num-subbuf=2 --read-timer=5000")
        watch = self.watch("--max-lag=500ms", "--store", scratch() / "store", self.box.url)
        self.await_viewers(1)
        return watch

    def test_a_watch_that_loses_ground_skips_events_and_still_counts_every_loss(self):
        watch = self.begin()
        pool = self.box.start_pool(workers=1, bursts=10**6, jobs=3000, pause_ms=1)
        deadline = time.monotonic() + 60
        while "losing ground" not in watch.stderr and time.monotonic() < deadline:
            with paused(watch.process.pid):
                time.sleep(0.3)
            time.sleep(0.005)
        pool.send_signal(signal.SIGUSR1)
        emitted = finish_pool(pool) + self.trickle()
        self.box.destroy("s")
        summary, stored = watch.finish().summary, analyze(self.box.traces).summary
        self.assertEqual(stored["events"] + stored["events_lost"], emitted)
        self.assertEqual((summary["events_lost"], summary["events_lost_exact"]), (stored["events_lost"], True))
        self.assertLess(summary["events"], stored["events"])
        self.assertEqual((summary["doubts"], summary["unexplained"], watch.status), (["events_skipped"], 0, 1))
        self.assertIn("events_unread", {alert["rule"] for alert in watch.of("alert")})

    def test_one_that_was_only_suspended_catches_up(self):
        watch = self.begin()
        emitted = self.trickle()
        with paused(watch.process.pid):
            emitted += self.burst()
            time.sleep(1)
        self.box.destroy("s")
        self.assertEqual(watch.finish().summary["events"] + watch.summary["events_lost"], emitted)


class Daemons(LiveTest):
    def start_watching(self):
        self.relay = self.start_daemons()
        self.box.create_session("s", LARGE, timer_us=400_000)
        watch = Watch(self, "--model", MODEL, "--records", "all", self.box.url).await_notice("watching")
        self.emitted, cpus = 0, os.sched_getaffinity(0)
        # Streams that fall silent in turn show a death on a machine too busy to keep the timer's beat.
        for cpu in (min(cpus), max(cpus)):
            with on_cpu(cpu):
                self.emitted += self.trickle()
            time.sleep(1.6)
        watch.await_record("interval")
        return watch

    def assert_takes_the_next_session(self, watch):
        watch.await_record("summary")
        self.box.create_session("s", LARGE)
        watch.await_notice("watching", 2)
        emitted = self.trickle()
        self.box.lttng("destroy", "s")
        wait_for(lambda: len(watch.of("summary")) == 2, "the second summary")
        self.assertEqual([summary["events"] for summary in watch.of("summary")], [self.emitted, emitted])
        self.assertEqual([summary["complete"] for summary in watch.of("summary")], [False, True])
        self.assertEqual(alerts_of(watch, "session_gone"), ["firing", "resolved"])

    def restart_session_daemon(self):
        os.killpg(self.session_daemon.pid, signal.SIGKILL)
        self.session_daemon.wait()
        self.box.start_session_daemon()

    def test_a_dead_relay_is_alerted_and_its_session_is_gone(self):
        watch = self.start_watching()
        self.relay.kill()
        watch.await_record("alert", lambda alert: alert["rule"] == "relay_gone")
        self.restart_session_daemon()
        self.box.start_relay()
        self.assert_takes_the_next_session(watch)
        self.assertEqual(alerts_of(watch, "relay_gone"), ["firing", "resolved"])
        self.assertEqual({gap["cause"] for gap in watch.gaps}, {"detached"})

    def test_a_new_relay_that_reuses_the_ids_is_not_taken_for_the_old(self):
        self.relay, proxy = self.start_daemons(), Proxy(self.box.live_port)
        self.addCleanup(proxy.close)
        self.box.create_session("s", LARGE)
        watch = Watch(self, "--model", MODEL, "--records", "all", proxy.url).await_notice("watching")
        emitted = self.trickle()
        watch.await_record("interval")
        with proxy.down():
            self.relay.kill()
            self.restart_session_daemon()
            self.box.start_relay()
            self.box.create_session("s", LARGE)
            again = self.trickle() + self.trickle()
        watch.await_notice("watching", 2)
        self.box.lttng("destroy", "s")
        wait_for(lambda: len(watch.of("summary")) == 2, "the second summary")
        self.assertEqual([summary["events"] for summary in watch.of("summary")], [emitted, again])

    @unittest.skipIf(LTTNG_MINOR >= 16, "its consumer then ends the session as `lttng destroy` would")
    def test_a_dead_session_daemon_is_alerted(self):
        watch = self.start_watching()
        self.session_daemon.kill()
        watch.await_record("alert", lambda alert: alert["rule"] == "session_gone")
        self.restart_session_daemon()
        self.assert_takes_the_next_session(watch)
        self.assertEqual(alerts_of(watch, "relay_gone"), [])

    def test_a_dead_consumer_is_alerted(self):
        watch = self.start_watching()
        for pid in children(self.session_daemon):
            if "lttng-consumerd" in Path(f"/proc/{pid}/cmdline").read_text():
                os.kill(pid, signal.SIGKILL)
        watch.await_record("alert", lambda alert: alert["rule"] == "session_gone")
        self.restart_session_daemon()
        self.assert_takes_the_next_session(watch)
        self.assertEqual(alerts_of(watch, "relay_gone"), [])
