"""Lets gapwatch, and the commands that it prints, reach a sandbox's session daemon and no other."""

import shutil
from pathlib import Path

from sandbox import Sandbox


def install(box: Sandbox, *files: Path) -> None:
    """Puts copies where the sandbox's user can reach them, and first on its PATH, beside an `lttng` that a member of
    the tracing group cannot take to root's daemon."""
    for file in files:
        shutil.copy(file, box.folder)
    lttng = box.folder / "lttng"
    lttng.write_text(f'#!/bin/sh\nexec {shutil.which("lttng")} --no-sessiond --group=gapwatch-none "$@"\n')
    lttng.chmod(0o755)
    box.environment["PATH"] = f"{box.folder}:{box.environment['PATH']}"
