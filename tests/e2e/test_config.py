"""The configuration file, SIGHUP, the log's rotation, and what systemd is told."""

import json
import os
import shutil
import signal
import socket
import unittest
from unittest import mock

from harness import MODEL, RECORDING, Watch, analyze, gapwatch, scratch
from sandbox import ROOT, Sandbox, finish_pool, wait_for

PLAIN = "json: true\nrecords: [gap, summary]\nmax_loss: 10%\noutput:\n  path: log\n  records: summary\n"
SAME = {
    "crlf and a BOM": b"\xef\xbb\xbf" + PLAIN.replace("\n", "\r\n").encode(),
    "utf-16": PLAIN.encode("utf-16"),
    "json": b'{"json": true, "records": "gap, summary", "max-loss": 0.1, "output": {"path": "log"}}',
    "other spellings": b"---\nJSON: Yes\nrecords:\n- GAP\n- Summary\nmax_loss: 10%\noutput: log\npartial: off\n",
    "dotted keys": PLAIN.replace("output:\n  path", "output.max-size: 0\noutput.path").split("  rec")[0].encode(),
    "empty keys, and keys of other commands": (PLAIN + "horizon:\nmodels: []\nuntil_end: yes\n").encode(),
}
REFUSED = {
    "horizon: 1s\nhorizn: 2s\n": ':2: there is no setting "horizn"; the nearest is "horizon"',
    "output:\n  path: log\n  max_sise: 1G\n": ':3: there is no setting "output.max_sise"; the nearest is "output.max',
    "```yaml\njson: true\n```\n": ":1: backticks are Markdown",
    "output:\n  path: log\nkeep: 3\n": ':3: there is no setting "keep"; the nearest is "output.keep"',
    "json: true\n\nhorizon: 2\n": ':3: horizon: "2" is not a duration',
    "period: 1s\nperiod: 2s\n": ':2: "period" is given twice',
    "partial: maybe\n": ':1: partial: "maybe" is neither true nor false',
    "strategy: [best, thesis]\n": ":1: strategy takes one value",
    "output:\n\tpath: log\n": ":2: YAML is indented with spaces",
    "- json\n": ":1: a configuration is a set of settings",
    "sources:\n  - http://relay\n": ":2: sources: ",
    "models: missing.yaml\n": ":1: models: cannot read",
}


def write(content):
    path = scratch() / "gapwatch.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Configuration(unittest.TestCase):
    def test_a_file_as_people_save_it_does_what_its_flags_do(self):
        expected = analyze("--records", "gap,summary", "--max-loss", "10%", RECORDING)
        self.assertNotEqual(expected.text, analyze("--records", "gap,summary", RECORDING).text)
        for name, content in ({"plain": PLAIN} | SAME).items():
            with self.subTest(name):
                path = write(content)
                self.assertEqual(gapwatch("analyze", "--config", path, RECORDING).text, expected.text)
                self.assertEqual(lines_of(path.with_name("log"))[-1], expected.summary)

    def test_flags_override_the_file_wherever_they_stand(self):
        path = write("records: gap\nmodels: [missing.yaml]\n")
        done = analyze("--records", "summary", "--model", MODEL, "--config", path, RECORDING)
        self.assertEqual([json.loads(line)["type"] for line in done.lines], ["summary"])

    def test_an_error_gives_file_line_and_nearest_key(self):
        for content, message in REFUSED.items():
            with self.subTest(content):
                path = write(content)
                done = gapwatch("check-config", path)
                self.assertEqual((done.status, done.text), (2, ""))
                self.assertIn(f"{path}{message}", done.stderr)

    def test_the_example_is_valid_with_every_setting_switched_on(self):
        path = ROOT / "configs/gapwatch.yaml"
        self.assertEqual(gapwatch("check-config", path).text, f"{path} is valid\n")
        example = path.read_text()
        # A setting is commented out with no space after the sign.
        uncommented = "".join(
            line.replace("#", "", 1) if line.lstrip()[:1] == "#" and line.lstrip()[1:2].strip() else line
            for line in example.splitlines(keepends=True)
        )
        self.assertNotEqual(example, uncommented)
        for content in ("", "# nothing yet\n", example, uncommented):
            path = write(content)
            shutil.copytree(ROOT / "configs/models", path.with_name("models"))
            path.with_name("token").write_text("0123456789abcdef0123456789abcdef\n")
            done = gapwatch("check-config", path)
            self.assertEqual((done.status, done.stderr), (0, ""))

    def test_sighup_reloads_and_reopens_without_detaching(self):
        with Sandbox() as box:
            box.start_relay()
            box.start_session_daemon()
            box.create_session("first", "--subbuf-size=1M")
            box.create_session("second", "--subbuf-size=1M")
            path = write(f"sources: {box.url}\noutput: log\nexclude: second\n")
            log, moved = path.with_name("log"), path.with_name("moved")
            watch = Watch(self, "--config", path).await_notice("/first")
            emitted = finish_pool(box.start_pool(1, 1, 100, 0))
            wait_for(lambda: log.read_text(), "the log")

            path.write_text(f"sources: {box.url}\noutptu: log\n")
            log.rename(moved)
            watch.process.send_signal(signal.SIGHUP)
            watch.await_notice('the nearest is "output"; the old settings stay in force')
            wait_for(log.exists, "a new log")
            self.assertNotIn("/second", watch.stderr)

            path.write_text(f"sources: {box.url}\noutput: log\nhorizon: 5s\n")
            watch.process.send_signal(signal.SIGHUP)
            watch.await_notice("these change only with a restart: horizon\n").await_notice("/second")
            emitted += finish_pool(box.start_pool(1, 1, 100, 0))
            box.destroy("first", "second")
            wait_for(lambda: len(watch.of("summary")) == 2, "both summaries")
            self.assertEqual([summary["events"] for summary in watch.of("summary")], [emitted, emitted])
            self.assertEqual(watch.stderr.count("/first"), 1)
            watch.close()
        self.assertEqual(watch.status, 0)
        self.assertEqual([record["type"] for record in lines_of(moved)], ["source"])
        self.assertEqual(sum(record["type"] == "summary" for record in lines_of(log)), 2)

    def test_systemd_hears_of_readiness_and_life(self):
        with Sandbox() as box, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.bind(str(box.folder / "notify"))
            manager.settimeout(60)
            with mock.patch.dict(os.environ, NOTIFY_SOCKET=manager.getsockname(), WATCHDOG_USEC="1000000"):
                watch = Watch(self, box.url)
            self.assertEqual([manager.recv(64) for _ in range(3)], [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"])
            watch.process.terminate()
            while manager.recv(64) != b"STOPPING=1":
                pass
            self.assertEqual(watch.finish().status, 0)


class Rotation(unittest.TestCase):
    def test_files_stay_below_the_size_and_hold_whole_lines_in_order(self):
        log = scratch() / "log"
        printed = analyze("--records=all", "--output", log, "--output-max-size=100k", "--output-keep=99", RECORDING)
        files = sorted(log.parent.iterdir(), key=lambda path: -int(path.suffix[1:] or 0))
        self.assertGreater(len(files), 5)
        self.assertLessEqual(max(path.stat().st_size for path in files), 100 * 1024)
        self.assertEqual([line for path in files for line in path.read_text().splitlines(True)], printed.lines)

    def test_the_oldest_go(self):
        log = scratch() / "log"
        analyze("--output", log, "--output-max-size=64KiB", "--output-keep=2", RECORDING)
        self.assertEqual(sorted(os.listdir(log.parent)), ["log", "log.1", "log.2"])
        self.assertEqual(lines_of(log)[-1]["type"], "summary")

    def test_a_link_is_left_as_it_is(self):
        link = scratch() / "link"
        link.symlink_to("file")
        analyze("--output", link, "--output-max-size=64k", RECORDING)
        self.assertEqual(sorted(os.listdir(link.parent)), ["file", "link"])
