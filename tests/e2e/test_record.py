"""`gapwatch record` on the real user-space tracer. Its relay is always on the sandbox's ports, or on free ones."""

import shutil
import signal

from daemon_case import LARGE, DaemonTest
from harness import MODEL, Watch, analyze
from sandbox import ROOT, children, is_listening, wait_for


class Record(Watch):
    command = "record"


class Recording(DaemonTest):
    def setUp(self):
        super().setUp()
        shutil.copy(ROOT / "build/tests/worker-pool", self.box.folder)
        self.ports = f"--relay-ports={self.box.control_port},{self.box.data_port},{self.box.live_port}"

    def record(self, *arguments):
        return self.launch(self.ports, *arguments, kind=Record)

    def assert_nothing_left(self, sessions=()):
        listed = [line.split()[1] for line in self.box.lttng("list").splitlines() if ") " in line]
        self.assertEqual((listed, self.box.lttng("list-triggers")), (list(sessions), ""))
        self.assertEqual(list(self.box.folder.glob("gapwatch-record-*")), [])

    def test_a_command_is_recorded_in_full_and_nothing_is_left(self):
        self.box.start_session_daemon()
        run = self.record("--model", self.model, "--", "worker-pool", 2, 3, 700, 20).finish()
        self.assertEqual((run.status, run.summary["events"], run.of("alert")), (0, 9600, []), run.stderr)
        self.assertIn("\n9600\n", run.stderr)
        self.assertEqual(run.of("source")[-1]["models"], ["worker"])
        self.assertRegex(run.stderr, "recording user space only: .*(tracing|lttng-modules)")
        self.assert_nothing_left()
        self.assertFalse(is_listening(self.box.live_port))

    def test_a_kept_trace_is_bounded_and_loss_is_advised_on_in_record_s_own_options(self):
        self.box.start_session_daemon()
        limits = ("--trace-dir=kept", "--trace-size=256k", "--subbuf-size=4k", "--num-subbuf=2")
        run = self.launch("--no-kernel", *limits, "--", "worker-pool", 4, 100, 300, 5, kind=Record).finish()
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
        run = self.record("--no-kernel", "--userspace=pool:job_*").await_notice("recording the session")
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
        self.assertEqual(run.finish().status, 0)
        self.assert_nothing_left()

    def test_a_relay_that_dies_ends_it_cleanly(self):
        self.box.start_session_daemon()
        run = self.record("--no-kernel").await_notice("recording the session")
        (relay,) = children(run.process)
        self.shell(f"kill -KILL {relay}")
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
