"""The models in configs/models, on real traces."""

import shutil
import subprocess
import unittest

from harness import analyze, needs_shared, unpack
from sandbox import ROOT, Sandbox

MODELS = ROOT / "configs/models"
THREADS = 4


class Ros2(unittest.TestCase):
    @needs_shared
    def test_a_published_trace_is_coherent(self):
        found = analyze("--records=all", "--model", MODELS / "ros2-callback.yaml", unpack("public", "ros2"))
        self.assertEqual((found.status, found.summary["incoherences"], found.summary["inferred"]), (0, 0, 0))
        runs = [interval for interval in found.of("interval") if interval["state"] == "running"]
        self.assertEqual(len(runs), 6065)  # As many as babeltrace2 prints of ros2:callback_start.
        self.assertEqual({run["certainty"] for run in runs}, {"certain"})


class Mutexes(unittest.TestCase):
    def trace(self, rounds, channel):
        """Returns the folder of a trace, and the address of the contended mutex."""
        box = Sandbox()
        self.addCleanup(box.__exit__)
        box.start_session_daemon()
        box.lttng("create", "locks", f"--output={box.traces}")
        box.lttng("enable-channel", "-u", *channel.split(), "locks")
        box.lttng("add-context", "-u", "-t", "vtid")
        box.lttng("enable-event", "-u", "-c", "locks", "lttng_ust_pthread:*")
        box.lttng("start")
        program = shutil.copy(ROOT / "build-test/tests/fleet/lockers", box.folder)
        command = ["env", "LD_PRELOAD=liblttng-ust-pthread-wrapper.so.1", program, str(rounds)]
        address = box.start_private(command, stdout=subprocess.PIPE).communicate(timeout=120)[0].strip()
        box.lttng("destroy")
        return box.traces, address

    def test_every_ordinary_use_is_coherent(self):
        folder, address = self.trace(200, "--subbuf-size=1M --num-subbuf=4")
        found = analyze("--records=all", "--model", MODELS / "pthread-mutex.yaml", folder)
        self.assertEqual((found.status, found.summary["incoherences"], found.summary["inferred"]), (0, 0, 0))
        stays = [interval for interval in found.of("interval") if interval["key"].endswith(f"/{address}")]
        for state in ("waiting", "held"):
            certainties = [stay["certainty"] for stay in stays if stay["state"] == state]
            self.assertEqual(certainties, ["certain"] * THREADS * 200)

        strict = folder / "strict.yaml"
        strict.write_text((MODELS / "pthread-mutex.yaml").read_text().replace("[free, held] #", "free #"))
        wrong = analyze("--model", strict, folder).of("incoherence")
        self.assertTrue(wrong)
        self.assertFalse([each for each in wrong if each["key"].endswith(f"/{address}")])

    def test_loss_explains_every_incoherence(self):
        folder, _ = self.trace(5000, "--subbuf-size=4k --num-subbuf=2 --read-timer=2000")
        summary = analyze("--model", MODELS / "pthread-mutex.yaml", folder).summary
        self.assertGreater(summary["events_lost"], 0)
        self.assertEqual(summary["unexplained"], 0)
