"""Runs the unit tests and the end-to-end tests, a few files at a time, and counts them together.

scripts/test builds them first. GAPWATCH_TEST_JOBS says how many files run at once.
"""

import os
import re
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "scripts/lib"), str(ROOT / "tests/e2e")]
# They go first.
LONGEST = ("test_recordings.py", "test_alert_rules.py", "test_live_faults.py", "test_soundness.c")
# These run again under ThreadSanitizer. Between them they start, stall and stop each of gapwatch's threads.
THREADED = (
    "test_large.Cores",
    "test_output_matrix",
    "test_outputs.Live.test_a_full_disk_that_is_freed_costs_no_record_and_health_returns",
    "test_record.Recording.test_a_command_is_recorded_in_full_and_nothing_is_left",
    "test_web_server.Events.test_serve_follows_a_store_that_is_being_written",
)
TSAN = {
    "GAPWATCH_PROGRAM": str(ROOT / "build-tsan/gapwatch"),
    "GAPWATCH_MATRIX_FAULTS": "stuck recovered",
    "TSAN_OPTIONS": "exitcode=99:halt_on_error=1:atexit_sleep_ms=0",
}
COUNTS = re.compile(r"\n(\d+) passed, (\d+) failed, (\d+) skipped\n\Z")


def is_wanted(name):
    return not sys.argv[1:] or any(part in name for part in sys.argv[1:])


def capture(command, variables):
    return subprocess.run(
        command, env=os.environ | variables, errors="replace", stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def run_unit(program):
    done = capture(["timeout", "600", program], TSAN if "build-tsan" in program.parts else {})
    passed = len(re.findall(r"^\[ +OK \]", done.stdout, re.MULTILINE))
    has_failed = done.returncode != 0 or not passed
    return done.stdout if has_failed else "", (passed, int(has_failed), 0)


def run_module(names, variables=None):
    done = capture([sys.executable, "-B", __file__, "--here", *names], variables or {})
    counts = COUNTS.search(done.stdout)
    if not counts or done.returncode:
        return done.stdout, (0, 1, 0)
    return done.stdout[: counts.start()].split("\n" + "-" * 70 + "\nRan ")[0], tuple(map(int, counts.groups()))


def run_here(names):
    result = unittest.TextTestRunner(stream=sys.stdout, verbosity=2).run(
        unittest.defaultTestLoader.loadTestsFromNames(names)
    )
    broken = {getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors}
    passed = max(result.testsRun - len(broken) - len(result.skipped), 0)
    print(f"{passed} passed, {len(broken)} failed, {len(result.skipped)} skipped")


def flatten(suite):
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def find_jobs():
    modules = {}
    loader = unittest.TestLoader()
    for test in flatten(loader.discover(str(ROOT / "tests/e2e"))):
        # A file that cannot be imported is run by its name, to fail with the reason.
        name = test.id().removeprefix("unittest.loader._FailedTest.")
        if is_wanted(name):
            modules.setdefault(name.split(".")[0] + ".py", []).append(name)
    units = [source for source in sorted((ROOT / "tests/unit").glob("test_*.c")) if is_wanted(source.stem)]
    jobs = [(module, run_module, names) for module, names in modules.items()]
    jobs += [(unit.name, run_unit, ROOT / "build-test/tests" / unit.stem.replace("_", "-")) for unit in units]
    if is_wanted("tsan"):
        jobs.append(("tsan", lambda names: run_module(names, TSAN), THREADED))
        jobs.append(("tsan: test_queue.c", run_unit, ROOT / "build-tsan/tests/test-queue"))
    return sorted(jobs, key=lambda job: job[0] not in LONGEST)


def boots_a_guest(job):
    """The first of these builds the guest's image beside the other tests. The rest need the machine to themselves."""
    return job[1] is run_module and "from guest import" in (ROOT / "tests/e2e" / job[0]).read_text()


def timed(name, run, what):
    began = time.monotonic()
    text, counts = run(what)
    return f"{name}: {counts[0]} ok in {time.monotonic() - began:.0f} s\n{text}".rstrip(), counts


def main():
    results = []

    def report(text, counts):
        print(text + "\n", end="", flush=True)
        results.append(counts)

    jobs = find_jobs()
    alone = list(filter(boots_a_guest, jobs))[1:]
    together = sorted((job for job in jobs if job not in alone), key=lambda job: not boots_a_guest(job))
    with ThreadPoolExecutor(int(os.environ.get("GAPWATCH_TEST_JOBS", min(os.cpu_count() + 2, 8)))) as pool:
        list(pool.map(lambda job: report(*timed(*job)), together))
    for job in alone:
        report(*timed(*job))
    totals = [sum(counts[i] for counts in results) for i in range(3)]
    print("{} passed, {} failed, {} skipped".format(*totals))
    return bool(totals[1] or not totals[0])


if __name__ == "__main__":
    sys.exit(run_here(sys.argv[2:]) if sys.argv[1:2] == ["--here"] else main())
