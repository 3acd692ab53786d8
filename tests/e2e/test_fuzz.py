"""Replays each fuzz target's seeds, and the inputs on which it once failed."""

import os
import subprocess
import unittest

from fuzz import FAILED_ONCE
from fuzz_seeds import TARGETS, write_seeds
from harness import ROOT, scratch


class Replay(unittest.TestCase):
    def test_no_input_fails_again(self):
        self.assertLessEqual({folder.name for folder in FAILED_ONCE.glob("*")}, set(TARGETS))
        for target in TARGETS:
            with self.subTest(target):
                seeds = scratch()
                write_seeds(target, ROOT / "build-test", seeds)
                inputs = [*seeds.iterdir(), *FAILED_ONCE.glob(f"{target}/*")]
                done = subprocess.run(
                    [ROOT / "build-test/tests/fuzz/fuzz", *inputs],
                    env=os.environ | {"GAPWATCH_FUZZ": target, "TMPDIR": str(seeds)},
                    capture_output=True,
                    errors="replace",
                    timeout=120,
                )
                self.assertEqual(done.returncode, 0, done.stderr[-4000:])
                self.assertIn(str(inputs[-1]), done.stderr)
