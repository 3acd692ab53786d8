"""Runs libFuzzer on the targets. Their corpora, logs and findings stay in build-fuzz/runs.

The seeds are made from the project's recordings, simulator and models. Most random changes would make a trace
unreadable, so three in four of the changes to a trace only overwrite a field, copy a few bytes, or replace a number in
the metadata.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz_seeds import TARGETS, write_seeds
from sandbox import ROOT

BUILD = ROOT / "build-fuzz"
FAILED_ONCE = ROOT / "tests/fuzz/failed-once"
# Whatever the parsers compare text with is a word worth trying.
SOURCES_OF_WORDS = {
    "tsdl": ["transport/ctf/tsdl*.c"],
    "ctf2": ["transport/ctf/ctf2*.c"],
    "model": ["monitor/model/*.c"],
}


def write_dictionary(target: str, path: Path) -> None:
    sources = [source for pattern in SOURCES_OF_WORDS.get(target, []) for source in ROOT.glob(pattern)]
    words = {word for source in sources for word in re.findall(r'"[\w.:=<>!-]{2,50}"', source.read_text())}
    path.write_text("\n".join(sorted(words | {'"18446744073709551615"'})) + "\n")


def fuzz(target: str, seconds: int) -> bool:
    folder = BUILD / "runs" / target
    write_seeds(target, BUILD, folder / "corpus")
    write_dictionary(target, folder / "words")
    command = [
        shutil.copy(BUILD / "tests/fuzz/fuzz", folder),
        f"-max_total_time={seconds}",
        *"-dict=words -max_len=16384 -timeout=30 -close_fd_mask=3 -print_final_stats=1 corpus".split(),
        *FAILED_ONCE.glob(target),
    ]
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with (folder / "log").open("w") as log, tempfile.TemporaryDirectory(dir=in_memory) as scratch:
        environment = {"GAPWATCH_FUZZ": target, "TMPDIR": scratch, "UBSAN_OPTIONS": "print_stacktrace=1"}
        process = subprocess.Popen(command, cwd=folder, stderr=log, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
    text = (folder / "log").read_text(errors="replace")
    runs, edges = (int((re.findall(rf"{key}: +(\d+)", text) or [0])[-1]) for key in ("executed_units", "cov"))
    verdict = f"FAILED, see {folder / 'log'}" if status else "no finding"
    cpu_s = usage.ru_utime + usage.ru_stime
    print(f"{target}: {runs:,} runs, {cpu_s:.0f} s of CPU, {edges:,} edges: {verdict}", flush=True)
    return not status


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/fuzz")
    parser.add_argument("--seconds", type=int, default=900, help="of wall time for each target")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many run at once")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    options = parser.parse_args()
    for unknown in set(options.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown}")
    with ThreadPoolExecutor(options.jobs) as pool:
        return not all(list(pool.map(lambda target: fuzz(target, options.seconds), options.targets or TARGETS)))


if __name__ == "__main__":
    sys.exit(main())
