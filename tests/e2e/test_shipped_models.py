"""The models in configs/models, and others that are keyed as the kernel's are, on real traces."""

import re
import shutil
import subprocess
import unittest

from harness import RECORDING, analyze, gapwatch, needs_shared, scratch, unpack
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


class BlockIo(unittest.TestCase):
    @needs_shared
    def test_each_request_lasts_as_long_as_babeltrace_shows(self):
        trace = unpack("public", "apt")
        printed = subprocess.check_output(["babeltrace2", "--clock-seconds", trace], text=True, errors="replace")
        issued, wanted = {}, set()
        pattern = r"(?m)^\[(\d+)\.(\d+)\].* block_rq_(issue|complete): .*dev = (\d+), sector = (\d+), nr_sector = [1-9]"
        for seconds, ns, event, *key in re.findall(pattern, printed):
            if event == "issue":
                issued.setdefault("/".join(key), int(seconds + ns))
            elif "/".join(key) in issued:
                wanted.add(("/".join(key), issued.pop("/".join(key)), int(seconds + ns), "certain"))
        found = analyze("--records=interval,summary", "--model", MODELS / "block-io.yaml", trace)
        rows = [it for it in found.of("interval") if it["model"] == "block_io"]
        self.assertEqual(found.status, 0)
        self.assertGreater(len(wanted), 10)
        self.assertEqual({(it["key"], it["begin_ns"], it["end_ns"], it["certainty"]) for it in rows}, wanted)


class KernelKeys(unittest.TestCase):
    def model(self, key, entry, exit):
        path = scratch() / "own.yaml"
        path.write_text(
            f"{{name: own, key: {key}, states: [out, in], transitions: "
            f"[{{event: {entry}, from: out, to: in}}, {{event: {exit}, from: in, to: out}}]}}"
        )
        return path

    def assert_agrees(self, model, built_in, is_theirs, field):
        """Its certain stays must be most of a built-in model's, and never overlap a certain stay of another kind."""
        found = analyze("--records=all", "--model", model, RECORDING)
        certain = [it for it in found.of("interval") if it["certainty"] == "certain"]

        def stays(is_wanted):
            return {(it[field], it["begin_ns"], it["end_ns"]) for it in certain if is_wanted(it)}

        ours = stays(lambda it: it["model"] == "own" and it["state"] == "in")
        theirs = stays(lambda it: it["model"] == built_in and is_theirs(it))
        others = stays(lambda it: it["model"] == built_in and not is_theirs(it))
        clashes = [(a, b) for a in ours - theirs for b in others if a[0] == b[0] and a[1] < b[2] and b[1] < a[2]]
        self.assertEqual((found.summary["unexplained"], clashes), (0, []))
        self.assertGreater(len(ours & theirs), 0.9 * len(theirs))

    def test_the_running_thread(self):
        model = self.model("$thread", "syscall_entry_write", "syscall_exit_write")
        self.assert_agrees(model, "syscall", lambda it: it.get("syscall") == "write", "tid")

    def test_the_thread_and_a_field(self):
        model = self.model("[vec, $thread]", "irq_softirq_entry", "irq_softirq_exit")
        rows = [it for it in analyze("--records=interval", "--model", model, RECORDING).of("interval") if "key" in it]
        self.assertEqual({it["key"].split("/")[1] == str(it["tid"]) for it in rows if it["model"] == "own"}, {True})

    def test_the_cpu(self):
        model = self.model("$cpu", "irq_softirq_entry", "irq_softirq_exit")
        self.assert_agrees(model, "softirq", lambda it: it["state"] == "softirq", "cpu")

    def test_an_event_that_a_built_in_model_misses_too_is_inferred_once(self):
        model = self.model("$cpu", "irq_softirq_entry", "irq_softirq_exit")
        alone, both = (analyze("--records=all", "--strategy=thesis", *it, RECORDING) for it in ([], ["--model", model]))
        self.assertIn("own", {it["model"] for it in both.of("incoherence")})
        self.assertEqual(both.of("inferred"), alone.of("inferred"))

    def test_eval_scores_the_same_with_a_model_of_the_same_events(self):
        trace = scratch() / "trace"
        subprocess.run([ROOT / "build/tests/synthesize", trace, "2", "8", "30000", "lossless"], check=True)
        model = scratch() / "own.yaml"
        model.write_text("{name: x, key: $cpu, states: [on], transitions: [{event: sched_switch, from: any, to: on}]}")
        alone, both = (gapwatch("eval", "--json", *it, trace).of("evaluation")[:2] for it in ([], ["--model", model]))
        self.assertGreater(alone[0]["switch_recall"], 0.9)
        self.assertEqual(both, alone)

    def test_another_name_with_a_dollar_is_refused(self):
        self.assertIn('or $cpu, not "$core"', gapwatch("check-config", self.model("$core", "a", "b")).stderr)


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
        program = shutil.copy(ROOT / "build-test/tests/lockers", box.folder)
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
