"""What the tests of the store share."""

import os
import shlex
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from harness import GAPWATCH, Output, gapwatch, scratch
from sandbox import ROOT

FIXTURES = ROOT / "tests/data/stores"


def query(store, *arguments, records="all"):
    return gapwatch("query", store, "--json", "--records", records, *arguments)


def sql(store, statement):
    with closing(sqlite3.connect(store, timeout=60, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


class SmallDisk:
    """A real file system, which is mounted in a namespace of its own. `program` runs gapwatch there."""

    def __init__(self, test, size):
        self.folder = scratch()
        script = 'mount -t tmpfs -o "size=$0" small "$1" && echo mounted && read -r _'
        holder = subprocess.Popen(
            ["unshare", "-rm", "sh", "-c", script, size, self.folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        test.addCleanup(holder.communicate)
        if not holder.stdout.readline():
            test.skipTest("needs to mount a tmpfs in a user namespace")
        self.filler = Path(f"/proc/{holder.pid}/root{self.folder}/filler")
        self.program = scratch() / "gapwatch"
        self.program.write_text(
            f'#!/bin/sh\nexec nsenter -t {holder.pid} -U -m --preserve-credentials {shlex.quote(str(GAPWATCH))} "$@"\n'
        )
        self.program.chmod(0o755)

    def gapwatch(self, *arguments):
        done = subprocess.run([self.program, *arguments], capture_output=True, encoding="utf-8", timeout=120)
        return Output(done.stdout.splitlines(keepends=True), done.stderr, done.returncode)

    def fill(self, spare_bytes=0):
        subprocess.run(["dd", "if=/dev/zero", f"of={self.filler}", "bs=4k"], stderr=subprocess.DEVNULL)
        os.truncate(self.filler, max(self.filler.stat().st_size - spare_bytes, 0))

    def empty(self):
        self.filler.unlink()
