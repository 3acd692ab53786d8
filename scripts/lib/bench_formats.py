"""What a refusal costs past each limit, with the address space capped at 256 MiB."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from inputs import GAPWATCH
from limits import LIMITS, prepare

CAP_BYTES = 256 << 20


def cap_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))


def main() -> None:
    faults = []
    for limit in LIMITS:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as said:
            command = ["time", "-qf", "\n%M", GAPWATCH, *prepare(limit, Path(folder))]
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=said, preexec_fn=cap_memory)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            said.seek(0)
            text = said.read()
        if process.returncode != 2 or limit.message not in text:
            faults.append(f"{limit.name}: status {process.returncode}: {text}")
        seconds, peak_mib = usage.ru_utime + usage.ru_stime, int(text.split()[-1]) / 1024
        print(f"  {limit.name:<36}{seconds:5.2f} s of CPU {peak_mib:5.0f} MiB", flush=True)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
