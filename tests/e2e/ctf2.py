"""Debian's LTTng writes only CTF 1.8, so CTF 2 is tested on real streams whose metadata has been translated."""

import shutil
import subprocess

from harness import ROOT, scratch


def as_ctf2(folder):
    copy = shutil.copytree(folder, scratch() / folder.name)
    for metadata in copy.rglob("metadata"):
        metadata.write_bytes(subprocess.check_output([ROOT / "build-test/tests/to-ctf2", metadata]))
    return copy


def printed_events(folder):
    return subprocess.check_output([ROOT / "build-test/tests/print-events", "native", folder])
