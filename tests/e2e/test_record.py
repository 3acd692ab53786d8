"""`gapwatch record` on the real user-space tracer. A relay is always on the sandbox's ports."""

import os
import re
import shutil
import signal
import subprocess

from daemon_case import LARGE, DaemonTest, Record, child_named
from harness import MODEL, analyze, gapwatch
from sandbox import ROOT, finish_pool, is_listening, wait_for

TINY = ("--subbuf-size=4k", "--num-subbuf=2")


class Recording(DaemonTest):
    def setUp(self):
        super().setUp()
        shutil.copy(ROOT / "build/tests/worker-pool", self.box.folder)
        self.ports = f"--relay-ports={self.box.control_port},{self.box.data_port},{self.box.live_port}"
        self.session_daemon = None

    def record(self, *arguments, **options):
        return self.launch(*arguments, kind=Record, **options)

    def start_recording(self, *arguments):
        self.session_daemon = self.session_daemon or self.box.start_session_daemon()
        return self.record("--no-kernel", "--model", self.model, *arguments).await_notice("recording the session")

    def sessions(self):
        return [line.split()[1] for line in self.box.lttng("list").splitlines() if ") " in line]

    def assert_nothing_left(self, sessions=()):
        self.assertEqual((self.sessions(), self.box.lttng("list-triggers")), (list(sessions), ""))
        self.assertEqual(list(self.box.folder.glob("gapwatch-record-*")), [])

    def test_the_pthread_wrapper_gets_one_rule_so_that_a_program_starts_coherently(self):
        model = shutil.copy(ROOT / "configs/models/pthread-mutex.yaml", self.box.folder)
        self.start_recording("--model", model, "--session=s")
        self.assertEqual(re.findall(r"lttng_ust_pthread:\S+", self.box.lttng("list", "s")), ["lttng_ust_pthread:*"])

    def test_a_command_is_recorded_in_full_and_nothing_is_left(self):
        self.box.start_session_daemon()
        for where in ([], [self.ports]):
            with self.subTest(where):
                run = self.record(*where, "--model", self.model, "--", "worker-pool", 2, 3, 700, 20).finish()
                self.assertEqual((run.status, run.summary["events"], run.of("alert")), (0, 9600, []), run.stderr)
                self.assertIn("\n9600\n", run.stderr)
                self.assertEqual(run.of("source")[-1]["models"], ["worker"])
                self.assertRegex(run.stderr, "recording user space only: .*(tracing|lttng-modules)")
                self.assert_nothing_left()
                self.assertFalse(is_listening(self.box.live_port))

    def test_loss_is_alerted_while_the_program_runs_and_a_signal_gives_the_verdict(self):
        for number in (signal.SIGINT, signal.SIGTERM):
            with self.subTest(number):
                run = self.start_recording(*TINY)
                self.assertRegex(self.box.lttng("list"), r"Trace output: \S+/gapwatch-record-")
                pool = self.start_work(20_000, 1, 0)
                self.await_alert("events_lost", "firing")
                run.process.send_signal(number)
                summary = run.finish().summary
                self.assertEqual((run.status, pool.poll()), (1, None), run.stderr)
                self.assertGreater(summary["events_lost"], 0)
                finish_pool(pool)

    def test_an_idle_cpu_neither_delays_the_timeline_nor_costs_certainty(self):
        run = self.start_recording("--records=all", "--trace-dir=kept")
        self.start_work(7, 1, 0)  # After its jobs it neither works nor exits.
        run.await_record("interval")
        self.assertIn("certain", {interval["certainty"] for interval in run.of("interval")})
        run.process.terminate()
        self.assertEqual((run.finish().status, run.summary["counters"].get("stream_stalls", 0)), (0, 0), run.stderr)
        (metadata,) = (self.box.folder / "kept").rglob("metadata")
        self.assertIn(b"pid_ns", metadata.read_bytes())

    def test_a_flush_of_every_stream_between_bursts_is_no_pause(self):
        self.box.start_session_daemon()
        run = self.record("--no-kernel", "--model", self.model, "--", "worker-pool", 8, 3, 200, 600).finish()
        self.assertEqual((run.summary["counters"]["tracer_pauses"], run.summary["certain_share"]), (0, {"worker": 1}))

    def test_nor_is_it_in_the_trace_that_is_kept_or_in_a_copy_of_that(self):
        self.box.start_session_daemon()
        for name, where in (("folder", []), ("relay", [self.ports])):
            kept, copy = self.box.folder / name, self.box.folder / f"{name}-copy"
            command = ("--", "worker-pool", 8, 3, 200, 400)
            self.record(*where, "--no-kernel", "--model", self.model, "--trace-dir", kept, *command).finish()
            gapwatch("repair", kept, "--output", copy)
            followed = gapwatch("watch", "--json", "--until-end", "--model", MODEL, kept)
            analysed = [analyze(*reader, "--model", MODEL, kept) for reader in ([], ["--reader=babeltrace"])]
            for summary in (run.summary for run in (followed, *analysed)):
                self.assertEqual((summary["counters"]["tracer_pauses"], summary["certain_share"]), (0, {"worker": 1}))
            self.assertEqual(analyze(copy).summary["counters"]["tracer_pauses"], 0)
            read = subprocess.run(["babeltrace2", kept, copy], capture_output=True, text=True, check=True)
            self.assertEqual((read.stdout.count("\n"), read.stderr), (2 * followed.summary["events"], ""))

    def test_a_baseline_forgives_a_tracepoint_s_own_cost_and_no_real_slow_down(self):
        self.box.start_session_daemon()
        for name, work in (("usual", (100, 1, 10)), ("slow", (100, 1, 13)), ("short", (1, 9000, 0))):
            command = ("--", "worker-pool", 1, *work)
            self.record("--no-kernel", "--model", self.model, "--trace-dir", name, *command).finish()
        shutil.copytree(self.box.folder / "short", self.box.folder / "longer")
        (metadata,) = (self.box.folder / "longer").rglob("metadata")
        metadata.write_bytes(metadata.read_bytes().replace(b"freq = 1000000000", b"freq =  400000000"))
        for now, before, status in (("longer", "short", 0), ("slow", "usual", 1)):
            run = gapwatch("check", self.box.folder / now, "--baseline", self.box.folder / before, "--model", MODEL)
            self.assertEqual((run.status, "slower" in run.text), (status, True), run.text + run.stderr)

    def test_a_ring_of_files_that_wraps_is_read_in_full(self):
        """Each batch is less than the ring holds, and is waited for."""
        run = self.start_recording("--trace-size=1", "--subbuf-size=16k", "--live=20000", "--listen", 0)
        emitted = 0
        for _ in range(6):
            emitted += self.work(100)
            self.await_metric("gapwatch_events_total", emitted)
        run.process.terminate()
        self.assertEqual((run.finish().status, run.summary["events"]), (0, emitted), run.stderr)

    def test_a_command_that_fails_gives_status_2_and_keeps_its_umask(self):
        self.box.start_session_daemon()
        for script, status in (("umask", 1), ("umask; exit 1", 2), ("umask; kill -KILL $$", 2)):
            with self.subTest(script):
                run = self.record("--no-kernel", "--", "sh", "-c", script, umask=0o026).finish()
                self.assertEqual((run.status, run.summary["complete"]), (status, True), run.stderr)
                self.assertIn("0026\n", run.stderr)

    def test_a_killed_gapwatch_leaves_nothing(self):
        self.start_recording()
        self.work(7)
        self.watch.process.kill()
        wait_for(lambda: not list(self.box.folder.glob("gapwatch-record-*")), "its folder to be removed")
        self.assert_nothing_left()

    def test_a_session_that_someone_destroys_ends_it(self):
        run = self.start_recording("--session=s")
        emitted = self.work(70)
        self.box.lttng("destroy", "s")
        self.assertEqual((run.finish().status, run.summary["events"], run.of("alert")), (0, emitted, []), run.stderr)

    def test_a_daemon_that_dies_is_alerted_and_leaves_the_verdict_incomplete(self):
        for victim in (lambda: self.session_daemon.pid, self.consumer):
            with self.subTest(victim):
                self.session_daemon = None
                run = self.start_recording()
                self.work(70)
                run.await_record("source")
                os.kill(victim(), signal.SIGKILL)
                self.assertEqual((run.finish().status, run.summary["complete"]), (2, False), run.stderr)
                self.assertEqual(run.of("alert")[0]["rule"], "session_gone")

    def test_a_kept_trace_is_bounded_and_loss_is_advised_on_in_record_s_own_options(self):
        self.box.start_session_daemon()
        limits = ("--trace-dir=kept", "--trace-size=256k", "--subbuf-size=4k", "--num-subbuf=2")
        run = self.launch("--no-kernel", *limits, "--", "worker-pool", 4, 800, 100, 5, kind=Record).finish()
        self.assertEqual(run.status, 1, run.stderr)
        self.assertGreater(run.summary["events"] * 40, 256 << 10)
        files = [path for path in (self.box.folder / "kept").rglob("user_*") if path.suffix != ".idx"]
        self.assertLessEqual(sum(path.stat().st_size for path in files), max(256 << 10, 4096 * len(files)))
        self.assertTrue(analyze("--model", MODEL, self.box.folder / "kept").summary["events"])
        self.assertIn("--subbuf-size=", run.summary["advice"]["message"])
        self.assertIsNone(run.summary["advice"]["recipe"])

    def test_ctrl_c_leaves_the_relay_and_the_sessions_of_others(self):
        self.start_daemons()
        self.box.create_session("theirs", LARGE)
        run = self.record("--no-kernel", "--session=theirs").finish()
        self.assertEqual(run.status, 2)
        self.assertIn("already exists", run.stderr)
        run = self.record(self.ports, "--no-kernel", "--userspace=pool:job_*").await_notice("recording the session")
        emitted = self.work(70)
        run.process.send_signal(signal.SIGINT)
        self.assertEqual((run.finish().status, run.summary["events"]), (0, emitted))
        self.assert_nothing_left(["theirs"])
        self.assertIsNone(self.relay.poll())

    def test_a_second_signal_ends_a_command_that_ignores_the_first(self):
        self.box.start_session_daemon()
        stubborn = "trap 'trap - TERM; echo ignored' TERM; echo running; while :; do sleep 0.1; done"
        run = self.record("--no-kernel", "--", "sh", "-c", stubborn).await_notice("running")
        run.process.terminate()
        run.await_notice("ignored").process.terminate()
        self.assertEqual((run.finish().status, run.summary["doubts"]), (1, ["no_events"]))
        self.assert_nothing_left()

    def test_a_relay_that_dies_ends_it_cleanly(self):
        self.box.start_session_daemon()
        run = self.record(self.ports, "--no-kernel").await_notice("recording the session")
        os.kill(child_named(run.process, "lttng-relayd"), signal.SIGKILL)
        self.assertEqual(run.finish().status, 2)
        self.assertIn("lttng-relayd has ended", run.stderr)
        wait_for(lambda: "gapwatch-" not in self.box.lttng("list").replace(str(self.box.folder), ""), "its end")

    def test_each_obstacle_is_named_with_the_next_step(self):
        self.assertRegex(self.record().finish().stderr, "no session daemon.*install lttng-tools.*group")
        self.box.start_session_daemon()
        for arguments, said in (
            ([], 'cannot trace the kernel.*join the group "tracing"'),
            (["--no-kernel", "--", "no-such-program"], 'cannot run "no-such-program"'),
            (["--no-kernel", "--trace-dir=worker-pool"], "cannot keep a trace.*Not a directory"),
            (["--subbuf-size=5k"], "not a power of two"),
        ):
            with self.subTest(arguments):
                run = self.record(*arguments).finish()
                self.assertEqual(run.status, 2)
                self.assertRegex(run.stderr, said)
                self.assert_nothing_left()
