"""Runs the unit tests and then the end-to-end tests, and counts them together. scripts/test builds them first."""

import re
import subprocess
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / "scripts/lib"), str(ROOT / "tests/e2e")]


def is_wanted(name):
    return not sys.argv[1:] or any(part in name for part in sys.argv[1:])


def run_units():
    passed = failed = 0
    for source in sorted((ROOT / "tests/unit").glob("test_*.c")):
        if not is_wanted(source.stem):
            continue
        done = subprocess.run(
            [ROOT / "build-test/tests" / source.stem.replace("_", "-")],
            text=True,
            errors="replace",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=600,
        )
        count = len(re.findall(r"^\[ +OK \]", done.stdout, re.MULTILINE))
        print(f"{source.name}: {count} ok" if done.returncode == 0 else done.stdout, flush=True)
        passed += count
        failed += done.returncode != 0
    return passed, failed


def flatten(suite):
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def main():
    passed, failed = run_units()
    tests = [
        test for test in flatten(unittest.defaultTestLoader.discover(str(ROOT / "tests/e2e"))) if is_wanted(test.id())
    ]
    result = unittest.TextTestRunner(stream=sys.stdout, verbosity=2).run(unittest.TestSuite(tests))
    broken = {getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors}
    passed += result.testsRun - len(broken) - len(result.skipped)
    failed += len(broken)
    print(f"{passed} passed, {failed} failed, {len(result.skipped)} skipped")
    return bool(failed or not passed)


if __name__ == "__main__":
    sys.exit(main())
