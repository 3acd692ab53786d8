"""What one output's failure costs that output. test_output_matrix.py shows that it costs the others nothing."""

import json
import os
import re
import select
import subprocess
import unittest
from pathlib import Path

from alerting import AlertTest, Receiver, fetch, total
from harness import GAPWATCH, MODEL, RECORDING, ROOT, Output, Watch, analyze, gapwatch, scratch
from harness import needs_mounts, with_mounts
from outputs import Pipe, lost_in
from sandbox import finish_pool, free_ports, wait_for


class Live(AlertTest):
    def launch(self, *arguments, **streams):
        """A watch of the session whose standard streams are the test's business."""
        (port,) = free_ports(1)
        self.address = f"http://127.0.0.1:{port}"
        command = [GAPWATCH, "watch", "--json", f"--listen={port}", *arguments, self.box.url]
        process = self.box.start(command, **streams)
        wait_for(lambda: total(fetch(f"{self.address}/metrics")[1], "gapwatch_events_total"), "the first events")
        return process

    def start_quiet_session(self, *channel):
        self.start_session(*channel)
        self.emitted = finish_pool(self.box.start_pool(workers=1, bursts=1, jobs=1, pause_ms=0))

    def await_health(self, status):
        wait_for(lambda: fetch(f"{self.address}/healthz")[0] == status, f"/healthz to answer {status}")
        return fetch(f"{self.address}/healthz")[1]

    def test_pipes_that_nobody_reads_drop_and_count_their_own_records(self):
        self.start_quiet_session("--subbuf-size=1M --num-subbuf=8")
        hook, log = Receiver(self), self.folder / "log"
        out, err = Pipe(self, self.folder / "out"), Pipe(self, self.folder / "err")
        os.mkfifo(log)  # It has no reader even to let it be opened.
        out.stuck()
        err.stuck()
        with open(out.path, "wb") as stdout, open(err.path, "wb") as stderr:
            arguments = ("--records=all", "--model", MODEL, "--output", log, "--webhook", hook.url)
            process = self.launch(*arguments, stdout=stdout, stderr=stderr)
        while not self.metric("gapwatch_output_dropped_total", "stdout"):
            finish_pool(self.box.start_pool(workers=2, bursts=1, jobs=15000, pause_ms=0))
            self.box.lttng("stop", "s")
            self.box.lttng("start", "s")

        self.box.create_session("later", "--subbuf-size=4k --num-subbuf=2")
        self.box.lttng("stop", "s")
        wait_for(lambda: self.metric("gapwatch_source_up", "later"), "the later session")
        self.overflow()
        wait_for(lambda: any(a["rule"] == "events_lost" and "later" in a["source"] for a in hook.bodies), "its loss")
        failing = {"standard output", "standard error", str(log)}
        wait_for(lambda: {a["source"] for a in hook.bodies if a["rule"] == "output_failing"} == failing, "the alerts")
        for alert in hook.bodies[:]:
            if alert["source"].startswith("standard "):
                self.assertIn(f"cannot write to {alert['source']}: ", alert["message"])
        self.assertRegex(self.await_health(503), r"output standard output: .*; [\d,]+ records dropped")

        out.resume()
        err.resume()
        log = Pipe(self, log)
        self.await_health(200)
        self.box.lttng("stop", "later")
        process.terminate()
        self.assertEqual(process.wait(60), 2)
        for pipe in (out, err, log):
            pipe.drain()
        said = re.findall(r"([\d,]+) records never reached (.*):", err.data.decode())
        missed = {name: int(count.replace(",", "")) for count, name in said}
        # Both were given the same records. Only those of the timeline had to make room.
        counts = [len([json.loads(line) for line in pipe.lines if line]) for pipe in (out, log)]
        self.assertEqual(counts[0] + missed["standard output"], counts[1] + missed[str(log.path)])
        self.assertEqual(lost_in(out.of("gap")), sum(summary["events_lost"] for summary in out.of("summary")))
        self.assertGreater(lost_in(out.of("gap")), 0)

    def test_a_closed_standard_output_ends_nothing_and_a_stop_resolves_nothing(self):
        self.start_quiet_session()
        hook = Receiver(self)
        process = self.launch("--webhook", hook.url, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.addCleanup(process.stderr.close)
        process.stdout.close()
        self.overflow()
        wait_for(lambda: {body["rule"] for body in hook.bodies} == {"events_lost", "output_failing"}, "both alerts")
        self.assertIn("standard output: its reader has closed it", self.await_health(503))
        process.terminate()
        self.assertRegex(process.stderr.read(), r"\d records never reached standard output: its reader has closed it")
        self.assertEqual(process.wait(), 2)
        self.assertNotIn("resolved", hook.statuses)

    @needs_mounts
    def test_a_full_disk_that_is_freed_costs_no_record_and_health_returns(self):
        self.start_quiet_session()
        disk = scratch()
        program = with_mounts(f"mount -t tmpfs -o size=2m disk {disk}")
        arguments = ("--listen=0", "--output-records=gap", "--output", disk / "log", "--store", disk / "store")
        self.watch = Watch(self, *arguments, self.box.url, program=program)
        self.address = self.watch.address
        self.await_metric("gapwatch_events_total", self.emitted)
        disk = Path(f"/proc/{self.watch.process.pid}/root{disk}")
        with self.assertRaises(OSError):
            (disk / "filler").write_bytes(bytes(2 << 20))
        self.overflow()
        self.box.lttng("stop", "s")
        self.await_alert("output_failing", "firing")
        self.assertIn("log: No space left on device", self.await_health(503))
        wait_for(lambda: lost_in(self.watch.gaps) + self.metric("gapwatch_events_total") == self.emitted, "every gap")

        (disk / "filler").unlink()  # No new record follows.
        self.assertEqual(self.await_health(200), "ok\n")
        self.assertEqual(Output((disk / "log").read_text().splitlines()).gaps, self.watch.gaps)
        self.watch.close()
        self.assertEqual(self.watch.status, 0, self.watch.stderr)


class Finished(unittest.TestCase):
    def test_analyze_waits_for_its_reader_and_drops_nothing(self):
        trace, (source, sink) = scratch() / "trace", os.pipe()
        subprocess.run([ROOT / "build/tests/synthesize", trace, "2", "6", "60000"], check=True)
        with subprocess.Popen([GAPWATCH, "analyze", "--json", "--records=interval", trace], stdout=sink) as process:
            wait_for(lambda: not select.select([], [sink], [], 0)[1], "the pipe to fill")
            os.close(sink)
            with self.assertRaises(subprocess.TimeoutExpired):
                process.wait(2)
            with open(source) as reader:
                text = reader.read()
        self.assertGreater(len(text), 10 << 20)
        self.assertTrue(text == analyze("--records=interval", trace).text)

    def run_closed(self, *arguments):
        source, sink = os.pipe()
        os.close(source)
        with open(sink) as stdout:
            return subprocess.run([GAPWATCH, *arguments], stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=60)

    def test_a_watch_whose_only_output_closes_ends_and_says_why(self):
        done = self.run_closed("watch", RECORDING)
        self.assertEqual(done.returncode, 2)
        self.assertIn("never reached standard output: its reader has closed it", done.stderr)

    def test_analyze_fills_its_store_after_standard_output_has_closed(self):
        trace, store = scratch() / "trace", scratch() / "store"
        subprocess.run([ROOT / "build/tests/synthesize", trace, "2", "6", "200000"], check=True)
        self.assertEqual(self.run_closed("analyze", "--records=interval", "--store", store, trace).returncode, 2)
        self.assertEqual(gapwatch("query", "--json", "--records=summary", store).totals, analyze(trace).totals)

    def test_no_file_takes_the_place_of_a_stream_that_was_closed_from_the_start(self):
        log = scratch() / "log"
        command = [GAPWATCH, "analyze", "--output", log, RECORDING]
        self.assertEqual(subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *command], timeout=60).returncode, 2)
        records = [json.loads(line) for line in log.read_text().splitlines()]
        self.assertEqual(len(records), len(analyze("--records=all", RECORDING).lines))
