"""A job on the real kernel tracer, in QEMU."""

import functools
import os
import signal
import subprocess

from harness import scratch
from inputs import KERNEL_GUEST
from sandbox import children, wait_for


class LockedUp(Exception):
    """The emulated kernel hangs inside the session daemon's calls, about once in 25 boots."""


def again_if_locked_up(function):
    @functools.wraps(function)
    def attempt(*arguments):
        for _ in range(2):
            try:
                return function(*arguments)
            except LockedUp:
                print("(the guest's kernel locked up, so it is booted again)", end=" ", flush=True)
        return function(*arguments)

    return attempt


class Guest:
    def __init__(self, box, job, **settings):
        self.out = scratch()
        (self.out / "job").write_text(job)
        with (self.out / "console").open("w") as console:
            self.process = box.start(
                [KERNEL_GUEST, self.out / "job", self.out],
                env=os.environ | {"KCFLAGS": "-g0"} | settings,  # The first boot builds modules, and strips them.
                stdout=console,
                stderr=subprocess.STDOUT,
            )

    @property
    def console(self):
        return (self.out / "console").read_text(errors="replace")

    def wait_for(self, condition, what):
        """Returns early if the guest ends."""

        def is_locked_up():
            return "BUG: soft lockup" in self.console

        wait_for(lambda: self.process.poll() is not None or is_locked_up() or condition(), what, seconds=900)
        if self.process.poll() is None and is_locked_up():
            # QEMU is in a process group of its own, and would outlive the script.
            for child in children(self.process):
                os.kill(child, signal.SIGTERM)
            self.process.wait()
            raise LockedUp(self.console)

    def finish(self):
        self.wait_for(lambda: False, "the guest's end")
        assert self.process.returncode == 0, self.console
