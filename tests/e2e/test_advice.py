"""Advice on real losses, and its commands run as they are printed."""

import contextlib
import re
import shutil
import signal
import socket
import threading
import time
import unittest

from daemon_case import LARGE, DaemonTest
from harness import MODEL, RECORDING, analyze, gapwatch, needs_shared, scratch, unpack
from sandbox import finish_pool

TINY = "--subbuf-size=4k --num-subbuf=4"


def printed_commands(text, heading):
    verdict = text[text.index("verdict ") :]
    return re.search(heading + r".*\n((    .*\n)+)", verdict)[1]


class OnDisk(unittest.TestCase):
    def test_the_alert_and_the_verdict_name_the_cause_and_the_culprits(self):
        run = analyze(RECORDING)
        for advice in (run.of("alert")[0]["advice"], run.summary["advice"]):
            (channel,) = advice["channels"]
            self.assertEqual((channel["channel"], channel["domain"]), ("channel0", "kernel"))
            self.assertEqual((channel["pattern"], advice["programs"][0]["name"]), ("burst", "hackbench"))
            self.assertRegex(advice["events"][0]["name"], "^syscall_e.*_(write|read)$")
            advised = channel["advised"]
            self.assertEqual(channel["memory_bytes"], 2 * advised["subbuf_size"] * advised["num_subbuf"])
            self.assertFalse(advice["interrupts_tracing"])
        self.assertIsNone(run.summary["advice"]["priority"])
        self.assertIn("gapwatch resize lossy", gapwatch("analyze", "--verbose", RECORDING).text)

    @needs_shared
    def test_with_no_idle_time_the_cheapest_cure_comes_first(self):
        trace = unpack("twins", "pipes") / "lossy"
        advice = analyze(trace).summary["advice"]
        self.assertRegex(advice["message"], "no idle time, so first .* nice -20.* priority fails.*--recover sched")
        self.assertRegex(advice["priority"], "^sudo renice -n -20 .*\ngapwatch resize lossy .* --read-timer=4000$")
        self.assertRegex(gapwatch("analyze", "--verbose", trace).text, "(?s)cheapest cure.*sudo renice.*Failing that")

    def test_a_name_that_cannot_be_printed_safely_gets_no_recipe(self):
        for name in (b"-loss", b"lo\x1bsy"):
            trace = shutil.copytree(RECORDING, scratch() / "trace")
            metadata = (trace / "metadata").read_bytes()
            (trace / "metadata").write_bytes(metadata.replace(b'trace_name = "lossy"', b'trace_name = "%s"' % name))
            advice = analyze(trace).summary["advice"]
            self.assertIsNone(advice["recipe"])
            self.assertIn("--subbuf-size", advice["message"])


class Throttle:
    """Stands before a relay's data port, and lets through 2 MB a second until it is lifted."""

    def __init__(self, test, port):
        self.server, self.is_lifted = socket.create_server(("127.0.0.1", 0)), False
        self.server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self.server.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        self.port = self.server.getsockname()[1]
        threading.Thread(target=self.accept, args=(port,), daemon=True).start()
        test.addCleanup(self.close)

    def close(self):
        self.is_lifted = True
        self.server.shutdown(socket.SHUT_RDWR)
        self.server.close()

    def accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.serve, args=(self.server.accept()[0], port), daemon=True).start()

    def serve(self, tracer, port):
        with contextlib.suppress(OSError), tracer, socket.create_connection(("127.0.0.1", port)) as relay:
            due = 0
            while data := tracer.recv(65536):
                relay.sendall(data)
                # On a busy machine every sleep runs over, so the time is made up.
                due = max(due, time.monotonic() - 0.1) + len(data) / 2e6
                if not self.is_lifted and due > time.monotonic() + 0.02:
                    time.sleep(0.02)


class Following(DaemonTest):
    def await_advice(self, pattern):
        def found():
            advice = [alert["advice"] for alert in self.watch.of("alert") if alert.get("advice")]
            return [one for one in advice if one["channels"][0]["pattern"] == pattern]

        self.watch.wait_for(found, f"advice on a {pattern}", 150)  # An alert's updates come up to a minute apart.
        return found()[-1]

    def test_the_recipe_holds_a_burst_and_keeps_the_rest_of_the_session(self):
        self.session_daemon = self.box.start_session_daemon()
        for number, name in enumerate(("s", "two words; $HOME `x` &<é")):
            with self.subTest(name):
                trace = self.box.folder / f"trace{number}"
                self.configure_session(name, f"--output={trace}", TINY, ["pool:job_*", "--filter=job >= 0"])
                emitted = self.unread_burst(10_000)
                self.box.lttng("stop", name)
                before = analyze(trace).summary
                self.assertGreater(before["events_lost"], 0.9 * emitted)
                self.assertEqual(before["advice"]["programs"][0]["name"], "worker-pool")
                self.assertIn("A burst overflowed", before["advice"]["message"])
                recipe = printed_commands(gapwatch("analyze", "--verbose", trace).text, "with no hole")
                self.box.lttng("start", name)
                self.shell(recipe)
                self.assertIn("job >= 0", self.box.lttng("list", name))
                memory = self.setting("Sub-buffer size", name) * self.setting("Sub-buffer count", name)
                self.assertEqual(self.unread_burst(10_000), emitted)
                self.box.lttng("destroy", name)
                (trace,) = trace.glob("resized-*[0-9]")
                after = analyze("--model", MODEL, trace).summary
                self.assertEqual((after["events"], after["events_lost"], after["advice"]), (emitted, 0, None))
                written = max(path.stat().st_size for path in trace.rglob("jobs_*"))
                self.assertLessEqual(memory, 4 * written)

    def test_a_live_session_comes_back_with_the_advised_settings(self):
        self.start_daemons()
        self.configure_session("s", f"--live=100000 {self.net}", f"{TINY} --read-timer=400000")
        self.attach()
        emitted = self.work(5000)
        self.watch.await_record("alert", lambda alert: alert["advice"])
        advice = self.watch.of("alert")[0]["advice"]
        present, advised = (advice["channels"][0][key] for key in ("present", "advised"))
        self.assertEqual(list(present.values()), [4096, 4, 400_000, 100_000])
        self.shell(advice["recipe"])
        self.assertEqual(self.setting("Sub-buffer size"), advised["subbuf_size"])
        self.assertEqual(self.setting("Sub-buffer count"), advised["num_subbuf"])
        emitted += self.work(100)
        self.box.destroy("s")
        self.watch.await_record("summary", lambda summary: summary["events"] + summary["events_lost"] == emitted)

    def test_a_heavy_loss_that_goes_on_has_one_diagnosis_and_it_is_no_burst(self):
        self.start_daemons()
        self.configure_session("s", f"--live=100000 {self.net}", TINY)
        self.attach()
        pool = self.start_work(jobs=3000, bursts=2000, pause_ms=120)
        self.watch.await_record("gap")
        until_ns = self.watch.gaps[0]["begin_ns"] + 4e9
        self.watch.await_record("gap", lambda gap: gap["begin_ns"] > until_ns)
        pool.send_signal(signal.SIGUSR1)
        finish_pool(pool)
        self.box.destroy("s")
        self.watch.await_record("summary")
        summary = self.watch.summary
        self.assertGreater(summary["events_lost"], summary["events"])
        told = [record["advice"] for record in (*self.watch.of("alert"), summary) if record["advice"]]
        patterns = {advice["channels"][0]["pattern"] for advice in told} - {"unknown"}
        self.assertIn(patterns, ({"steady"}, {"overload"}))

    def test_a_paused_consumer_is_not_blamed_on_the_buffers(self):
        self.start_daemons()
        self.configure_session("s", f"--live=100000 {self.net}", "--subbuf-size=64k --num-subbuf=4")
        self.work(1)
        self.attach("--no-sessiond", "--rule=stream_stalled.hold=500ms").await_record("source")
        with self.consumer_paused(10_000):
            self.await_alert("stream_stalled", "firing")
            time.sleep(1)  # The stall must outlast the burst by that much.
        advice = self.await_advice("stall")
        self.assertIn("no buffer cures", advice["message"])
        self.assertEqual((advice["recipe"], advice["channels"][0]["memory_bytes"]), (None, None))

    def test_a_slow_network_gets_an_event_disabled(self):
        self.start_daemons()
        throttle = Throttle(self, self.box.data_port)
        net = f"--set-url=net://127.0.0.1:{self.box.control_port}:{throttle.port}"
        events = ["pool:job_start,pool:job_end,pool:job_retry"]
        self.configure_session("s", f"--live=500000 {net}", "--subbuf-size=256k --num-subbuf=4", events)
        self.attach()
        pool = self.start_work(jobs=2000, bursts=100_000, pause_ms=4)
        advice = self.await_advice("overload")
        pool.send_signal(signal.SIGUSR1)
        finish_pool(pool)
        throttle.is_lifted = True
        self.assertEqual(advice["channels"][0]["disable"], "pool:job_end")
        self.assertIn("pool:job_end (but the model worker needs it)", advice["message"])
        self.shell(advice["recipe"])
        self.work(7)
        self.watch.await_notice("has disabled pool:job_end")
        self.box.destroy("s")
        self.watch.await_record("summary")
        self.assertEqual([alert["message"] for alert in self.watch.of("alert") if alert["rule"] == "incoherence"], [])

    def test_the_line_for_a_model_s_missing_events_completes_it(self):
        self.start_daemons()
        self.configure_session("s", f"--live=100000 {self.net}", LARGE, ["pool:job_start"])
        self.work(1)
        self.attach("--until-end").await_notice("lacks events")
        line = re.search("to enable them: (.*)", self.watch.stderr)[1]
        on_disk = gapwatch("analyze", "--verbose", "--model", MODEL, self.box.traces).text
        self.assertEqual(printed_commands(on_disk, "To enable").strip(), line)
        self.shell(line)
        self.work(7)
        self.box.lttng("destroy")
        last = self.watch.finish().of("source")[-1]
        self.assertEqual((last["models"], self.watch.summary["advice"]), (["worker"], None))
