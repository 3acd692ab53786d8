"""`resize` and --auto-resize on a real session daemon, while a workload runs that says how many events it emitted."""

import os
import random
import shutil
import signal
import subprocess
import time

from daemon_case import LARGE, DaemonTest, Record, child_named
from harness import MODEL, analyze, gapwatch, on_cpu, paused
from sandbox import finish_pool, wait_for

STARVED = "--subbuf-size=4k --num-subbuf=4 --read-timer=200000"
CONTEXTS = ("pid_ns", "vtid", "net_ns", "vuid", "procname")
LOSS_RULES = {"events_lost", "loss_sustained", "state_corrupted", "buffers_filling"}


class Resizing(DaemonTest):
    def start_resize(self, *arguments):
        command = [self.box.folder / "gapwatch", "resize", "--tracing-group=gapwatch-none", *arguments]
        return self.box.start_private(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def resize(self, *arguments, status=0):
        process = self.start_resize(*arguments)
        printed = process.communicate(timeout=120)[0]
        self.assertEqual(process.returncode, status, printed)
        return printed

    def sessions(self):
        return sorted(line.split()[1] for line in self.box.lttng("list").splitlines() if "active]" in line)

    def start_load(self):
        """More threads than CPUs, so that some are held up or moved between an event's two records."""
        return self.box.start_pool(workers=6, bursts=10_000, jobs=50, pause_ms=25)

    def end_load(self, pool):
        pool.send_signal(signal.SIGUSR1)
        return finish_pool(pool)

    def start_session(self, channel=LARGE):
        self.start_daemons()
        self.configure_session("s", f"--live=100000 {self.net}", channel, ["pool:job_*", "--filter=job >= 0"])

    def assert_whole(self, run, emitted):
        summary = run.summary
        self.assertEqual((summary["events"], summary["gaps"], summary["incoherences"]), (emitted, 0, 0), run.stderr)
        self.assertEqual((summary["verdict"], run.of("alert"), run.status), ("clean", [], 0), run.stderr)
        self.assertEqual(len({source["trace"] for source in run.of("source")}), 1)


class ByHand(Resizing):
    def test_three_resizes_under_load_lose_and_double_nothing(self):
        self.start_daemons()
        self.configure_session("s", f"--live=100000 {self.net}", LARGE)
        store = self.box.folder / "store.db"
        self.attach("--until-end", "--store", store)
        pool = self.start_load()
        for _ in range(3):
            self.assertIn("resized from", self.resize("s"))
        self.assertEqual((self.sessions(), self.setting("Sub-buffer size")), (["s"], 8 << 20))
        emitted = self.end_load(pool)
        self.box.lttng("destroy", "s")
        self.assert_whole(self.watch.finish(), emitted)
        self.assertEqual(self.watch.stderr.count("watching"), 1)
        self.assertEqual(gapwatch("query", "--json", store).summary["events"], emitted)
        self.assert_whole(analyze("--model", MODEL, self.box.traces), emitted)
        self.assert_whole(gapwatch("watch", "--json", "--until-end", "--model", MODEL, self.box.traces), emitted)

    def test_a_watch_that_is_far_behind_misses_nothing(self):
        self.start_session()
        self.attach("--until-end")
        pool = self.start_load()
        wait_for(lambda: self.watch.of("source"), "the trace")
        with paused(self.watch.process.pid):
            time.sleep(10)
            process = self.start_resize("s")
            wait_for(lambda: "s.resizing [active]" in self.box.lttng("list"), "the copy")
        self.assertEqual(process.wait(), 0)
        emitted = self.end_load(pool)
        self.box.lttng("destroy", "s")
        self.assert_whole(self.watch.finish(), emitted)

    def test_namespace_contexts_are_kept(self):
        self.start_daemons()
        self.box.lttng("create", "s", "--live=100000", self.net)
        self.box.lttng("enable-channel", "-u", *LARGE.split(), "jobs")
        self.box.lttng("add-context", "-u", "-c", "jobs", *(f"--type={name}" for name in CONTEXTS))
        self.box.lttng("enable-event", "-u", "-c", "jobs", "pool:job_*")
        self.box.lttng("start")
        self.attach("--until-end")
        pool = self.start_load()
        self.assertIn("resized from", self.resize("s"))
        emitted = self.end_load(pool)
        self.box.lttng("destroy", "s")
        self.assert_whole(self.watch.finish(), emitted)
        declared = [path.read_text(errors="replace") for path in self.box.traces.rglob("metadata")]
        self.assertEqual([all(f" _{name}" in text for name in CONTEXTS) for text in declared], [True] * 3)

    def test_a_ring_of_small_files_keeps_its_size(self):
        self.start_session("--subbuf-size=64k --tracefile-size=64k --tracefile-count=16")
        self.resize("s", "--subbuf-size=256k")
        self.assertEqual((self.setting("Trace file size"), self.setting("Trace file count")), (256 << 10, 4))

    def test_each_process_s_buffers_count(self):
        self.start_session("--buffers-pid --subbuf-size=4k --num-subbuf=4")
        pools = [self.start_work(1, 1, 0, is_gated=True) for _ in range(3)]
        self.assertIn(f"from {3 * 16 * os.cpu_count()} KiB", self.resize("s"))
        for pool in pools:
            finish_pool(pool)

    def test_a_failed_attempt_leaves_the_old_session_running(self):
        self.start_session()
        self.attach("--until-end")
        pool = self.start_load()
        self.assertIn("has room for", self.resize("s", "--subbuf-size=1G", "--num-subbuf=1024", status=2))
        self.assertIn('no channel "job"', self.resize("s", "--channel=job", status=2))
        self.assertIn("no such session", self.resize("t", status=2))
        self.assertIn("already", self.resize("s", "--subbuf-size=4k"))
        wait_for(lambda: self.watch.of("source"), "the trace")
        with paused(self.consumer()):
            self.assertIn("consumer daemon is paused", self.resize("s", status=2))
        for interrupt in (lambda process: process.kill(), lambda _: self.box.destroy("s.resizing")):
            process = self.start_resize("s")
            wait_for(lambda: "s.resizing [active]" in self.box.lttng("list"), "the copy")
            time.sleep(0.6)  # For the watch to find it.
            interrupt(process)
            self.assertNotEqual(process.wait(), 0)
            wait_for(lambda: self.sessions() == ["s"], "the copy to go")
        self.assertEqual(self.setting("Sub-buffer size"), 1 << 20)
        self.assertIn("job >= 0", self.box.lttng("list", "s"))
        emitted = self.end_load(pool)
        self.box.lttng("destroy", "s")
        self.assert_whole(self.watch.finish(), emitted)

    def test_killed_once_the_old_session_has_gone_it_still_gives_the_name_back(self):
        self.start_session()
        process = self.start_resize("s")
        wait_for(lambda: "s.resizing" in self.sessions(), "the copy")
        helper = child_named(process, "gw-lttng-ctl")
        wait_for(lambda: "s" not in self.sessions() or self.size_of("s") > 1 << 20, "the old session's end")
        process.kill()
        wait_for(lambda: not os.path.exists(f"/proc/{helper}/fd/0"), "the helper's end")
        self.assertEqual((self.sessions(), self.setting("Sub-buffer size")), (["s"], 2 << 20))
        self.assertIn("job >= 0", self.box.lttng("list", "s"))

    def size_of(self, name):
        return 2 << 20 if "2097152" in self.box.try_lttng("list", name).stdout else 0


class Restarts(Resizing):
    """A watch of the folder is stopped, and started again on its store."""

    def setUp(self):
        super().setUp()
        self.session_daemon = self.box.start_session_daemon()
        self.store, self.trace = self.box.folder / "store.db", self.box.folder / "trace"
        self.configure_session("s", f"--output={self.trace}", f"{LARGE} --switch-timer=100000")
        self.emitted = self.work(1)

    def follow(self, *arguments):
        return self.launch("--model", self.model, "--store", self.store, *arguments, self.trace)

    def assert_stored_whole(self):
        self.box.lttng("destroy", "s")
        self.follow("--until-end").finish()
        stored = gapwatch("query", "--json", self.store)
        self.assertEqual(stored.gaps, [])
        self.assertEqual((stored.summary["events"], stored.summary["incoherences"]), (self.emitted, 0))

    def test_a_restart_after_a_resize_counts_nothing_twice(self):
        pool = self.start_load()
        self.follow()
        self.resize("s")
        time.sleep(2)  # For the watch to get to the last of the three sessions.
        self.watch.close()
        self.emitted += self.end_load(pool)
        self.assert_stored_whole()

    def test_a_run_that_sees_only_the_old_trace_adds_no_session(self):
        pool = self.start_load()
        self.resize("s")
        self.emitted += self.end_load(pool)
        self.assert_stored_whole()
        for copy in self.trace.glob("resized-*"):
            shutil.rmtree(copy)
        self.assertEqual(self.follow("--until-end").finish().summary["verdict"], "clean")
        self.assertEqual(gapwatch("query", "--json", self.store).summary["events"], self.emitted)

    def restart_throughout(self, how):
        pool = self.start_load()
        for _ in range(2):
            process = self.start_resize("s")
            while process.poll() is None:
                self.follow().await_notice("watching")
                time.sleep(random.uniform(0, 1.5))
                self.watch.process.send_signal(how)
                self.watch.finish()
            self.assertEqual(process.returncode, 0)
        self.emitted += self.end_load(pool)
        self.assert_stored_whole()

    def test_it_can_be_stopped_at_any_moment(self):
        self.restart_throughout(signal.SIGTERM)

    def test_it_can_be_killed_at_any_moment(self):
        self.restart_throughout(signal.SIGKILL)

    def test_a_cpu_that_is_idle_from_before_the_cut_until_the_restart_has_no_gap(self):
        with on_cpu(max(os.sched_getaffinity(0))):
            pool = self.start_load()
        self.follow()
        process = self.start_resize("s")
        wait_for(lambda: process.poll() is not None or self.sessions() == ["s.resizing"], "the old session's end")
        wait_for(lambda: process.poll() is not None or "s [active]" in self.box.lttng("list"), "the second copy")
        self.emitted += self.work(1)
        self.assertEqual(process.wait(), 0)
        time.sleep(2)
        self.watch.close()
        self.emitted += self.work(1) + self.end_load(pool)
        self.assert_stored_whole()

    def test_the_copy_of_a_failed_attempt_is_never_read(self):
        pool = self.start_load()
        self.follow()
        process = self.start_resize("s")
        wait_for(lambda: "s.resizing [active]" in self.box.lttng("list"), "the copy")
        time.sleep(0.6)
        process.kill()
        wait_for(lambda: self.sessions() == ["s"], "the copy to go")
        time.sleep(2)
        self.resize("s")
        time.sleep(2)
        self.watch.close()
        self.emitted += self.end_load(pool)
        self.assert_stored_whole()


class ByItself(Resizing):
    def assert_loss_ends(self, pool):
        """Every event is read or counted, and none is lost once the resize is over."""
        self.watch.await_notice("resized from")
        resized_ns = time.time_ns()
        time.sleep(1)  # The load goes on, for five ticks of the old read timer.
        emitted = self.end_load(pool)
        return emitted, resized_ns

    def assert_accounted_for(self, emitted, resized_ns):
        summary = self.watch.finish().summary
        self.assertGreater(summary["events_lost"], 0)
        self.assertEqual(summary["events"] + summary["events_lost"], emitted, self.watch.stderr)
        self.assertEqual([gap for gap in self.watch.gaps if gap["end_ns"] > resized_ns], [])
        self.assertLessEqual({alert["rule"] for alert in self.watch.of("alert")}, LOSS_RULES)
        self.assertEqual(summary["unexplained"], 0)
        self.assert_cured(summary)

    def assert_cured(self, summary):
        advice = summary["advice"]
        cured = "The session was resized, and nothing has been lost since."
        self.assertEqual((advice["message"], advice["recipe"], advice["channels"]), (cured, None, []))

    def start_steady_load(self):
        return self.box.start_pool(workers=2, bursts=10_000, jobs=20, pause_ms=10)

    def test_watch_ends_a_steady_loss(self):
        self.start_session(STARVED)
        self.attach("--until-end", "--auto-resize=64M")
        outcome = self.assert_loss_ends(self.start_steady_load())
        self.box.lttng("destroy", "s")
        self.assert_accounted_for(*outcome)
        self.assert_cured(analyze(self.box.traces).summary)
        repair = gapwatch("repair", self.box.traces, "--output", self.box.folder / "copy")
        self.assertIn("these traces overlap", repair.text)

    def test_loss_after_a_resize_is_advised_on_by_the_new_buffers(self):
        self.start_session(STARVED)
        self.work(3000)
        self.resize("s")
        self.work(3000)
        self.box.lttng("destroy", "s")
        (channel,) = analyze(self.box.traces).summary["advice"]["channels"]
        self.assertGreater(channel["advised"]["subbuf_size"] * channel["advised"]["num_subbuf"], 4 * 8192)

    def test_so_does_record_and_it_leaves_no_session(self):
        self.session_daemon = self.box.start_session_daemon()
        arguments = ("--no-kernel", "--model", self.model, "--auto-resize=64M")
        self.launch(*arguments, *STARVED.split(), kind=Record).await_notice("recording the session")
        outcome = self.assert_loss_ends(self.start_steady_load())
        self.watch.process.send_signal(signal.SIGINT)
        self.assert_accounted_for(*outcome)
        self.assertEqual(self.sessions(), [])

    def test_it_keeps_to_its_limit(self):
        self.start_session(STARVED)
        self.attach(f"--auto-resize={16 * os.cpu_count()}k")
        pool = self.start_steady_load()
        self.watch.await_notice("would pass the")
        self.end_load(pool)
        self.assertEqual((self.sessions(), self.setting("Sub-buffer size")), (["s"], 4096))
