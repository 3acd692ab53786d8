"""A job on the real kernel tracer, in QEMU."""

import contextlib
import functools
import os
import signal
import subprocess
import time
from pathlib import Path

from harness import scratch
from inputs import KERNEL_GUEST
from sandbox import children, wait_for

BOOTS = 4
BOOT_SECONDS = 120
SILENT_SECONDS = 25
BEAT = "both CPUs are alive\n"
# The loop is no child of the job's shell, whose `wait` would never end.
PROLOGUE = f"""
(sh -c 'renice -20 $$; while taskset 1 true && taskset 2 true; do echo {BEAT.strip()}; sleep 2; done' &)
set -x
"""


class LockedUp(Exception):
    """The guest's kernel has stopped running. A job that hangs on a running kernel is a failure, not this.

    Linux turns a tracepoint on or off by patching its own code, through a passing breakpoint. Now and then QEMU 7.2
    keeps its translation of that breakpoint, and each CPU that comes there traps for ever. In the scheduler,
    interrupts are off, so not even the kernel's watchdog speaks.
    """


def again_if_locked_up(function):
    @functools.wraps(function)
    def attempt(*arguments):
        for _ in range(BOOTS - 1):
            try:
                return function(*arguments)
            except LockedUp:
                print("(the guest's kernel locked up, so it is booted again)", end=" ", flush=True)
        return function(*arguments)

    return attempt


class Guest:
    """QEMU is ended when the `with` block is left."""

    def __init__(self, box, job, **settings):
        self.out = scratch()
        self.beats = 0
        self.deadline = None
        (self.out / "job").write_text(PROLOGUE + job)
        with (self.out / "console").open("w") as console:
            self.process = box.start(
                [KERNEL_GUEST, self.out / "job", self.out],
                env=os.environ | {"KCFLAGS": "-g0"} | settings,  # The first boot builds modules, and strips them.
                stdout=console,
                stderr=subprocess.STDOUT,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # QEMU is in a process group of its own, and would outlive the script.
        if self.process.poll() is None and (emulator := self.emulator()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(emulator, signal.SIGTERM)
            self.process.wait()

    def emulator(self):
        """The id of the command that runs QEMU, if there is one now."""
        for child in children(self.process):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if b"\0qemu-system-x86_64\0-" in Path(f"/proc/{child}/cmdline").read_bytes():
                    return child
        return None

    def printed(self):
        return (self.out / "console").read_text(errors="replace")

    @property
    def console(self):
        return self.printed().replace(BEAT, "")

    def is_locked_up(self):
        printed = self.printed()
        if printed.count(BEAT) > self.beats:
            self.beats, self.deadline = printed.count(BEAT), time.monotonic() + SILENT_SECONDS
        elif self.deadline is None and self.emulator():
            self.deadline = time.monotonic() + BOOT_SECONDS
        return "BUG: soft lockup" in printed or (self.deadline is not None and time.monotonic() > self.deadline)

    def wait_for(self, condition, what):
        """Returns early if the guest ends."""
        wait_for(lambda: self.process.poll() is not None or self.is_locked_up() or condition(), what, seconds=900)
        if self.process.poll() is None and self.is_locked_up():
            raise LockedUp(self.console)

    def finish(self):
        self.wait_for(lambda: False, "the guest's end")
        assert self.process.returncode == 0, self.console
