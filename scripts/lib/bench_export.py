"""Compares `export`, `repair` and `--reader babeltrace` with what babeltrace2 takes for the nearest job."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import inputs
from bench import Command, compare
from inputs import GAPWATCH, count


def into_new(folder: Path, command: Command) -> Command:
    """Neither writer of CTF will reuse a folder."""
    return ["sh", "-c", 'rm -rf "$0"; "$@" --output "$0"', folder, *command]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench export", description=__doc__)
    parser.add_argument("trace", nargs="?", type=Path, help="by default, a simulated host")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    trace = options.trace or inputs.synthetic_trace(8, 10_000, 2_000_000)
    events, lost = count(trace)
    print(f"{trace.name}: {events:,} events, {lost / (events + lost):.1%} lost", flush=True)
    with tempfile.TemporaryDirectory() as work:
        store, copy = Path(work, "store.db"), Path(work, "copy")
        subprocess.run([GAPWATCH, "analyze", trace, "--store", store], stdout=subprocess.DEVNULL)
        for name in ("csv", "perfetto"):
            export: Command = [GAPWATCH, "export", store, "--format", name, "--output", "-"]
            compare(f"export --format {name}, against text", export, ["babeltrace2", trace], events, options.runs)
        compare(
            "repair, against -o ctf",
            into_new(copy, [GAPWATCH, "repair", trace]),
            into_new(copy, ["babeltrace2", trace, "-o", "ctf"]),
            events,
            options.runs,
        )
    compare(
        "--reader babeltrace, against -o dummy",
        [GAPWATCH, "analyze", "--reader", "babeltrace", trace],
        ["babeltrace2", "-o", "dummy", trace],
        events,
        options.runs,
    )


if __name__ == "__main__":
    main()
