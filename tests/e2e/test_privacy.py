"""What a second user of the machine gets from gapwatch's files and ports."""

import os
import re
import stat
import subprocess
import sys
import unittest
import urllib.parse

from harness import GAPWATCH, RECORDING, gapwatch, scratch

needs_root = unittest.skipUnless(os.geteuid() == 0, "only root can act as a second user")


class Files(unittest.TestCase):
    def test_all_that_it_writes_is_private_whatever_the_umask(self):
        folder = scratch()
        for arguments in (
            ["analyze", "--store=store", "--output=log", "--output-records=all", RECORDING],
            ["export", "store", "--format=perfetto", "--output=exported.pftrace"],
            ["export", "store", "--format=csv", "--output=exported.csv"],
            ["repair", RECORDING, "--output=repaired"],
        ):
            done = gapwatch(*arguments, cwd=folder, umask=0)
            self.assertLess(done.status, 2, done.stderr)
        modes = {str(path.relative_to(folder)): stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*")}
        self.assertLessEqual({"store", "log", "exported.pftrace", "exported.csv", "repaired/metadata"}, set(modes))
        self.assertEqual({name: oct(mode) for name, mode in modes.items() if mode & 0o077}, {})
