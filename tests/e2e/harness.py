"""What the end-to-end tests share. They run the sanitized build."""

import atexit
import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

from browser import served_address
from sandbox import ROOT, SHARED, stop, wait_for

GAPWATCH = Path(os.environ.get("GAPWATCH_PROGRAM", ROOT / "build-test/gapwatch"))
RECORDING = ROOT / "recordings/hackbench"
MODEL = ROOT / "configs/models/worker-pool.yaml"
TOTALS = ("events", "events_lost", "packets_lost", "gaps")
# A sanitizer's finding must not look like one of gapwatch's own statuses.
os.environ.update(ASAN_OPTIONS="exitcode=99", UBSAN_OPTIONS="exitcode=99:print_stacktrace=1")

SCRATCH = Path(tempfile.mkdtemp(prefix="gapwatch-test-"))
atexit.register(shutil.rmtree, SCRATCH)

needs_shared = unittest.skipUnless((SHARED / "traces").is_dir(), f"needs the recordings and tools in {SHARED}")
needs_mounts = unittest.skipIf(
    subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "trial", SCRATCH], capture_output=True).returncode,
    "needs root, or user namespaces",
)


def with_mounts(script, program=GAPWATCH):
    """A program that is gapwatch, with mounts of its own that the script makes."""
    wrapper = scratch() / "gapwatch"
    wrapper.write_text(f"""#!/bin/sh\nexec unshare -rm sh -ec '{script}; exec "$@"' sh {program} "$@"\n""")
    wrapper.chmod(0o755)
    return wrapper


def has_stopped(pid):
    """One thread takes the signal, and the others run on until it gets a CPU."""
    try:
        stats = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/stat")]
    except OSError:  # A thread has just ended.
        return False
    return all(stat.rpartition(") ")[2][0] in "TZX" for stat in stats)


@contextlib.contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: has_stopped(pid), "every thread to stop")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def on_cpu(cpu):
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cpus)


def scratch():
    return Path(tempfile.mkdtemp(dir=SCRATCH))


@functools.cache
def unpack(kind, name):
    folder = scratch()
    subprocess.run(
        ["tar", "--zstd", "--no-same-owner", "-xf", SHARED / f"traces/{kind}/{name}.tar.zst", "-C", folder], check=True
    )
    return folder / name


class Output:
    """What one run printed."""

    def __init__(self, lines, stderr="", status=None):
        self.lines, self.stderr, self.status = lines, stderr, status

    @property
    def text(self):
        return "".join(self.lines)

    def of(self, kind):
        return [json.loads(line) for line in self.lines[:] if line.startswith(f'{{"type":"{kind}"')]

    @property
    def summary(self):
        (summary,) = self.of("summary")
        return summary

    @property
    def totals(self):
        return {key: self.summary[key] for key in TOTALS}

    @property
    def gaps(self):
        return sorted(self.of("gap"), key=lambda gap: gap["id"])


def gapwatch(*arguments, **options):
    done = subprocess.run(
        [GAPWATCH, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=120, **options
    )
    assert done.returncode in (0, 1, 2), done.stderr
    return Output(done.stdout.splitlines(keepends=True), done.stderr, done.returncode)


def analyze(*arguments):
    return gapwatch("analyze", "--json", *arguments)


class Watch(Output):
    """A `gapwatch watch --json` that is running. It is stopped when the test ends."""

    command = "watch"

    def __init__(self, test, *arguments, program=GAPWATCH, **options):
        super().__init__([])
        self.process = subprocess.Popen(
            [program, self.command, "--json", *map(str, arguments)],
            encoding="utf-8",
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            **options,
        )
        self.readers = [threading.Thread(target=read) for read in (self.read_records, self.read_diagnostics)]
        for reader in self.readers:
            reader.start()
        test.addCleanup(self.close)

    def read_records(self):
        for line in self.process.stdout:
            self.lines.append(line)

    def read_diagnostics(self):
        for line in self.process.stderr:
            self.stderr += line

    def close(self):
        self.process.terminate()
        self.finish()
        stop(self.process)
        self.process.stderr.close()

    def wait_for(self, condition, what, seconds=60):
        """On giving up, it shows what gapwatch said instead."""
        try:
            wait_for(condition, what, seconds)
        except TimeoutError as error:
            error.add_note(self.stderr[-2000:] + "".join(line[:400].rstrip() + "\n" for line in self.lines[-10:]))
            raise

    def await_notice(self, text, count=1):
        self.wait_for(lambda: self.stderr.count(text) >= count or self.process.poll() is not None, repr(text))
        assert self.stderr.count(text) >= count, self.stderr
        return self

    @property
    def address(self):
        return served_address(self.await_notice("serving").stderr).removesuffix("/")

    def await_record(self, kind, is_it=lambda record: True):
        self.wait_for(lambda: any(map(is_it, self.of(kind))), f"a record of type {kind}")

    def finish(self):
        self.status = self.process.wait(120)
        for reader in self.readers:
            reader.join()
        assert self.status != 99, self.stderr
        return self


def assert_decoders_agree(test, folder):
    printed = [
        subprocess.run(
            [ROOT / "build-test/tests/print-events", reader, folder],
            check=True,
            capture_output=True,
            env=os.environ | ({"ASAN_OPTIONS": "detect_leaks=0"} if reader == "babeltrace" else {}),
        )
        for reader in ("native", "babeltrace")
    ]
    ours, theirs = (sorted(done.stdout.splitlines()) for done in printed)
    test.assertTrue(theirs)
    test.assertEqual(len(ours), len(theirs))
    test.assertIsNone(next((pair for pair in zip(ours, theirs) if pair[0] != pair[1]), None))


@functools.cache
def stored(*arguments):
    store = scratch() / "store"
    assert analyze(*arguments, "--store", store).status < 2
    return store


@functools.cache
def stored_and_printed(*arguments, records="all"):
    store = scratch() / "store.db"
    return store, analyze(*arguments, "--records", records, "--store", store)
