"""What a refusal costs past each limit, with the address space capped at 256 MiB; and what following a folder
costs beside `analyze`."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import Command, measure
from inputs import GAPWATCH, synthetic_trace
from limits import LIMITS, cap_memory, prepare


def bench_following() -> None:
    trace = synthetic_trace(8, 10_000, 2_000_000)
    commands = (["watch", "--until-end"], ["analyze"])
    pairs = [[measure([GAPWATCH, *command, "--json", trace]) for command in commands] for _ in range(5)]
    ratios = [watch.seconds / analyze.seconds for watch, analyze in pairs]
    print(f"watch DIR: {statistics.median(ratios):.2f}x the CPU of analyze ({min(ratios):.2f} to {max(ratios):.2f})")


def main() -> None:
    bench_following()
    faults = []
    for limit in LIMITS:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as said:
            command: Command = ["time", "-qf", "\n%M", GAPWATCH, *prepare(limit, Path(folder))]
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
