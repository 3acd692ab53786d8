"""A test in which gapwatch may talk to a session daemon: the sandbox's own, as the sandbox's user."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

from alerting import AlertTest
from harness import GAPWATCH, MODEL, Watch, on_cpu, paused
from own_daemon import install
from sandbox import children, finish_pool

LARGE = "--subbuf-size=1M --num-subbuf=8"


class Record(Watch):
    command = "record"


def child_named(process, name):
    (child,) = (pid for pid in children(process) if Path(f"/proc/{pid}/comm").read_text() == name + "\n")
    return child


class DaemonTest(AlertTest):
    def setUp(self):
        super().setUp()
        install(self.box, GAPWATCH, MODEL)
        self.model = self.box.folder / MODEL.name
        self.net = f"--set-url=net://127.0.0.1:{self.box.control_port}:{self.box.data_port}"

    def start_daemons(self):
        self.relay = self.box.start_relay()
        self.session_daemon = self.box.start_session_daemon()

    def launch(self, *arguments, kind=Watch, **options):
        sanitizers = {name: os.environ[name] for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")}
        sanitizers["ASAN_OPTIONS"] += ":verify_asan_link_order=0"  # A test may preload a library.
        self.watch = kind(
            self,
            "--tracing-group=gapwatch-none",
            *arguments,
            program=self.box.folder / "gapwatch",
            env=self.box.environment | sanitizers | {"TMPDIR": str(self.box.folder)},
            cwd=self.box.folder,
            stdin=subprocess.DEVNULL,
            **self.box.user,
            **options,
        )
        if "--listen" in arguments:
            self.address = self.watch.address
        return self.watch

    def attach(self, *arguments):
        return self.launch("--model", self.model, *arguments, self.box.url).await_notice("watching")

    def configure_session(self, name, where, channel, *rules):
        """Each rule is the arguments of an `enable-event`."""
        self.box.lttng("create", name, *where.split())
        self.box.lttng("enable-channel", "-u", "-s", name, *channel.split(), "jobs")
        self.box.lttng("add-context", "-u", "-s", name, "-c", "jobs", "-t", "vtid", "-t", "procname")
        for rule in rules or [["pool:job_*"]]:
            self.box.lttng("enable-event", "-u", "-s", name, "-c", "jobs", *rule)
        self.box.lttng("start", name)

    def shell(self, commands):
        commands = commands.replace("gapwatch resize", "gapwatch resize --tracing-group=gapwatch-none")
        shell = self.box.start_private(["sh", "-c", commands], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        printed = shell.communicate(timeout=120)[0]
        self.assertEqual(shell.returncode, 0, commands + printed)

    def setting(self, label, session="s"):
        return int(re.search(rf"{label}: +(\d+)", self.box.lttng("list", session))[1]) % 2**63

    def work(self, jobs, bursts=1, pause_ms=0):
        """One worker on one CPU, so that one buffer takes it all. Returns how many events it emitted."""
        return finish_pool(self.start_work(jobs, bursts, pause_ms))

    def start_work(self, jobs, bursts, pause_ms, is_gated=False):
        with on_cpu(min(os.sched_getaffinity(0))):
            return self.box.start_pool(1, bursts, jobs, pause_ms, is_gated)

    @contextlib.contextmanager
    def consumer_paused(self, jobs, bursts=1, pause_ms=0):
        """Runs a workload of which the consumer takes nothing before the block ends. Yields the count of events."""
        # It registers first, since a session's first program needs the consumer to make its buffers.
        pool = self.start_work(jobs, bursts, pause_ms, is_gated=True)
        with paused(self.consumer()):
            yield finish_pool(pool)

    def unread_burst(self, jobs):
        with self.consumer_paused(jobs) as emitted:
            return emitted
