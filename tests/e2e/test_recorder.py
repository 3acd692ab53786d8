"""`analyze --recorder` on recordings of the real kernel tracer, against their truth."""

import shutil
import unittest

import scores
from harness import analyze, gapwatch, needs_shared, scratch, unpack


def recover(twin, *options, recorder=None):
    return analyze(twin / "lossy", "--recorder", recorder or twin / "recorder", *options)


@needs_shared
class Recorders(unittest.TestCase):
    def score(self, name):
        twin = unpack("twins", name)
        run = recover(twin, "--records", "all")
        figures = scores.measure(run.lines, twin)
        self.assertEqual(scores.faults(figures, "overflow"), {})
        self.assertGreaterEqual(figures["recovered_right"], 0.99)
        return run, figures, {record["result"] for record in run.of("recovery")}

    def test_a_recorder_of_all_events_gives_back_every_one(self):
        run, figures, results = self.score("periodic-recorder")
        self.assertEqual((results, run.summary["events_recovered"], run.status), ({"whole"}, 17923, 0))
        self.assertEqual((run.summary["verdict"], run.of("inferred"), run.of("incoherence")), ("damaged", [], []))
        self.assertGreaterEqual(figures["who_ran"], 0.97)

    def test_a_recorder_of_the_scheduler_gives_back_who_ran_and_no_system_call(self):
        run, figures, results = self.score("pipes-recorder")
        self.assertEqual((results, run.summary["trusted"]), ({"partial"}, False))
        self.assertEqual({r["model"] for r in run.of("interval") if r["certainty"] == "recovered"}, {"thread", "cpu"})
        self.assertGreaterEqual(figures["who_ran"], 0.97)
        self.assertLessEqual(figures["cpu_time_error"], 0.02)

    def test_a_short_ring_gives_back_only_what_it_spans(self):
        run, _, results = self.score("short-recorder")
        self.assertEqual((results, run.summary["trusted"]), ({"whole", "not_spanned"}, False))
        lost = [r for r in run.of("recovery") if r["result"] == "not_spanned"]
        for interval in (r for r in run.of("interval") if r["certainty"] == "recovered" and r["model"] == "cpu"):
            middle = (interval["begin_ns"] + interval["end_ns"]) // 2
            self.assertFalse([r for r in lost if r["cpu"] == interval["cpu"] and r["begin_ns"] < middle < r["end_ns"]])

    def test_a_store_keeps_what_was_recovered(self):
        store = scratch() / "store"
        run = recover(unpack("twins", "short-recorder"), "--records", "all", "--store", store)
        stored = gapwatch("query", "--json", "--records", "recovery,interval", store)
        for kind in ("recovery", "interval"):
            sides = ([line for line in side.lines if f'"type":"{kind}"' in line] for side in (run, stored))
            self.assertCountEqual(*sides)

    def test_a_folder_that_holds_both_is_one_source(self):
        both, twin = scratch(), unpack("twins", "pipes-recorder")
        for name in ("lossy", "recorder"):
            shutil.copytree(twin / name, both / name)
        self.assertEqual(analyze(both, "--recorder", both).summary, recover(twin).summary)

    def test_a_stranger_is_refused_by_name(self):
        twin, other = unpack("twins", "pipes-recorder"), unpack("twins", "short-recorder") / "recorder"
        reasons = {other: "another boot", twin / "lossy": "not a second session", scratch(): "no trace"}
        for recorder, reason in reasons.items():
            run = recover(twin, recorder=recorder)
            self.assertEqual((run.status, run.text), (2, ""))
            self.assertRegex(run.stderr, f'{recorder}.*{reason}|{reason} in "{recorder}')

    def test_a_trace_is_refused_as_the_recorder_of_its_snapshots(self):
        twin = unpack("twins", "pipes-recorder")
        run = gapwatch("analyze", twin / "recorder", "--recorder", twin / "lossy")
        self.assertEqual((run.status, run.text), (2, ""))
        self.assertIn("swapped", run.stderr)

    def test_snapshots_can_be_renamed(self):
        twin, recorder = unpack("twins", "pipes-recorder"), scratch()
        for number, snapshot in enumerate(sorted((twin / "recorder").rglob("metadata"))):
            shutil.copytree(snapshot.parent, recorder / f"part{number}")
        self.assertEqual(recover(twin, recorder=recorder).of("recovery"), recover(twin).of("recovery"))

    def test_a_snapshot_that_is_cut_short_is_an_error(self):
        twin, recorder = unpack("twins", "pipes-recorder"), scratch() / "recorder"
        shutil.copytree(twin / "recorder", recorder)
        stream = next(recorder.rglob("channel0_1"))
        stream.write_bytes(stream.read_bytes()[:100000])
        run = recover(twin, recorder=recorder)
        self.assertEqual(run.status, 2)
        self.assertIn(f'"{stream}" is damaged or cut short', run.stderr)


if __name__ == "__main__":
    unittest.main()
