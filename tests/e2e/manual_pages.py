"""Finds the commands in the manual, and runs them as a reader would, beside a private session daemon and relay.

A block tagged `sh` has a command on each line. In one tagged `console`, each command follows "$ " and is followed by
what it prints, where "..." stands for anything. "<!-- real host -->" above a block or paragraph keeps it from running.
"""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass

from harness import GAPWATCH, RECORDING
from own_daemon import install
from paging_mocks import Service
from sandbox import ROOT, finish_pool, free_ports, stop, wait_for

PAGES = {path: path.read_text() for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
BLOCK = re.compile(r"(?ms)^ *(<!-- real host[^\n]*-->\n)?(?: *```(\w*)\n(.*?)^ *```$|(\S.*?)(?=^ *```|\n\n|\Z))")
PROGRAM = re.compile(r"(build/)?gapwatch |(sudo|lttng|curl|sqlite3|nats-server|meson|apt-get|ps|ss) |scripts/")
KEEPS_RUNNING = re.compile(r"gapwatch (watch(?!.* --until-end)|record(?!.* -- )|serve|collect|top)\b|&$")
HAS_VERDICT = re.compile(r"gapwatch (analyze|check|record|watch .*--until-end) ")
SLACK = "https://hooks.slack.com/services/SECRET"


@dataclass
class Block:
    needs_host: bool
    kind: str | None  # A fence's tag, or None for a paragraph.
    text: str

    def commands(self):
        """Each with what it must print, or None."""
        text = self.text.replace("\\\n", "")
        if self.kind == "sh":
            return [(re.sub(r"\s+# .*", "", line.strip()), None) for line in re.findall(r"(?m)^ *[^#\s].*", text)]
        if self.kind == "console":
            return re.findall(r"(?ms)^\$ ([^\n]*)\n(.*?)(?=^\$ |\Z)", text)
        return []

    def mentions(self):
        """The commands within a paragraph."""
        spans = re.findall("`([^`]*)`", self.text) if self.kind is None else []
        return [" ".join(span.split()) for span in spans if PROGRAM.match(span)]

    def fault(self):
        """Why it might hide a command that is neither run nor marked, or None."""
        if self.kind not in (None, "sh", "console", "text", "yaml", "sql", "c"):
            return "it needs a known tag"
        if self.kind in ("sh", "console") and not self.commands():
            return "it has no command"
        if self.kind == "text" and re.search(rf"(?m)^(\$ |{PROGRAM.pattern})", self.text):
            return "a command must be in a block of sh or console"
        return None


def blocks(text):
    return [Block(bool(found[1]), found[2], found[3] or found[4] or "") for found in BLOCK.finditer(text)]


def matches(expected, printed):
    pattern = ".*".join(map(re.escape, re.split(r"(?m)^ *\.\.\.\n|\.\.\.", expected)))
    return re.fullmatch(pattern, printed, re.DOTALL) is not None


class Reader:
    """Has what the examples take for granted: a clone, a live session "night", some traces, a store and a program."""

    def __init__(self, test, box):
        self.test, self.box, self.slack = test, box, Service(test, "slack")
        install(box, GAPWATCH)
        box.environment |= {name: os.environ[name] for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")}
        box.environment |= {"TZ": "UTC", "TERM": "xterm", "TMPDIR": str(box.folder)}
        box.start_relay()
        box.start_session_daemon()
        self.clone = box.folder / "clone"
        for name in ("configs", "recordings"):
            shutil.copytree(ROOT / name, self.clone / name)
        shutil.copytree(RECORDING, box.folder / "lttng-traces/night")
        (self.clone / "build").mkdir()
        (self.clone / "build/gapwatch").symlink_to(box.folder / "gapwatch")
        (self.clone / "server").write_text("#!/bin/sh\nexec ~/worker-pool 2 2 100 10 </dev/null\n")
        (self.clone / "server").chmod(0o755)
        self.give(self.clone, box.folder / "lttng-traces")

        box.create_session("night", "--subbuf-size=256k --num-subbuf=4")
        self.create_session("lossless", f"--output={box.folder}/lttng-traces/lossless", "jobs", "pool:job_*")
        finish_pool(box.start_pool(workers=2, bursts=2, jobs=500, pause_ms=10))
        box.lttng("destroy", "lossless")
        self.create_session("SESSION", f"--output={box.folder}/runbook", "CHANNEL", "EVENT")
        self.folder, self.ports, self.running = self.clone, {}, []
        self.run("gapwatch analyze --store night.db recordings/hackbench")

    def create_session(self, name, where, channel, event):
        self.box.lttng("create", name, where)
        self.box.lttng("enable-channel", "-u", "-s", name, channel)
        self.box.lttng("add-context", "-u", "-s", name, "-c", channel, "-t", "vtid")
        self.box.lttng("enable-event", "-u", "-s", name, "-c", channel, event)
        self.box.lttng("start", name)

    def give(self, *folders):
        if self.box.user:
            subprocess.run(["chown", "-hR", "{user}:{group}".format(**self.box.user), *folders], check=True)

    def open_page(self, name, has_store=True):
        self.folder = self.box.folder / f"page-{name}"
        ignore = None if has_store else shutil.ignore_patterns("night.db*")
        shutil.copytree(self.clone, self.folder, symlinks=True, ignore=ignore)
        self.give(self.folder)

    def localised(self, command):
        """The usual addresses may be the machine's own services, so each gives way to a private one."""
        self.test.assertNotRegex(command, r"\bsudo\b", "it needs the mark of a real host")
        if "gapwatch serve" in command and "--listen" not in command:
            command = command.replace("gapwatch serve", "gapwatch serve --listen 9464")
        command = re.sub(r"gapwatch (watch|record|resize)\b", r"\g<0> --tracing-group=gapwatch-none", command)
        command = re.sub(r"\b(9464|4222)\b", lambda port: str(self.port_for(port[0])), command)
        command = command.replace("net://localhost", self.box.url).replace(SLACK, self.slack.url)
        command = command.replace("nats://localhost:", "nats://127.0.0.1:")
        ours = (self.box.url, self.slack.url, *(f"//127.0.0.1:{port}" for port in self.ports.values()))
        for url in re.findall(r"\w+://\S+", command):
            self.test.assertTrue(any(own in url for own in ours), f"{url} is not the test's own")
        return command

    def port_for(self, usual):
        if usual not in self.ports:
            (self.ports[usual],) = free_ports(1)
        return self.ports[usual]

    def run(self, command, expected=None):
        log = self.box.folder / f"printed-{len(self.box.processes)}"
        words = ["bash", "-o", "pipefail", "-c", self.localised(command).removesuffix("&")]
        is_top = "gapwatch top" in command
        if is_top:
            words = ["script", "-qefc", "stty cols 80 rows 24; exec " + shlex.join(words), "/dev/null"]
        with log.open("w") as output:
            process = self.box.start(
                words,
                env=self.box.environment,
                cwd=self.folder,
                stdin=subprocess.PIPE if is_top else subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **self.box.user,
            )
        if KEEPS_RUNNING.search(command):
            sign = "serving" if re.search("--listen|serve ", command) else "watching|Server is ready|EVENTS/s"
            wait_for(lambda: process.poll() is not None or re.search(sign, log.read_text(errors="replace")), command)
            self.test.assertIsNone(process.poll(), log.read_text(errors="replace"))
            if command.endswith("&"):
                self.running.append((command, process, log))
                return
            process.communicate("q", timeout=60) if is_top else process.terminate()
        self.judge(command, process, log, expected)

    def judge(self, command, process, log, expected=None):
        status, printed = process.wait(120), log.read_text(errors="replace")
        if expected is not None:
            self.test.assertTrue(matches(expected, printed), f"{command} printed:\n{printed}")
        allowed = (0, 1, 2) if expected else (0, 1) if HAS_VERDICT.search(command) else (0,)
        self.test.assertIn(status, allowed, f"{command} printed:\n{printed}")
        self.test.assertTrue(printed or not re.search("gapwatch (query|why|stats|list)|curl", command), command)

    def end_block(self):
        running, self.running = self.running[::-1], []
        for _, process, _ in running:
            stop(process)
        for command, process, log in running:
            if "gapwatch" in command:
                self.judge(command, process, log)
