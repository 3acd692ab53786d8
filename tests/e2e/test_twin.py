"""The project's own twin, so that a fresh clone tests truth: one run, recorded with loss and without."""

import copy
import subprocess
import unittest

from harness import ROOT, analyze, gapwatch, scratch
from replay import Replay
from twin import Truth, faults, shares


def records_of(run):
    return {kind: run.of(kind) for kind in ("summary", "gap", "interval", "thread")}


def longest(intervals, **wanted):
    return max((it for it in intervals if wanted.items() <= it.items()), key=lambda it: it["end_ns"] - it["begin_ns"])


class Twin(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = scratch()
        subprocess.run(["tar", "--zstd", "-xf", ROOT / "tests/data/twin.tar.zst", "-C", cls.folder], check=True)
        cls.truth = Truth(cls.folder)
        cls.best = records_of(analyze("--records=all", cls.folder / "lossy"))

    def assert_sound(self, records):
        self.assertEqual(faults(self.truth, records), {})
        self.assertEqual((records["summary"][0]["verdict"], records["summary"][0]["unexplained"]), ("damaged", 0))
        figures = shares(self.truth, records)
        self.assertGreater(figures["cpus_certain"], 0.85)
        self.assertGreater(figures["runs_certain"], 0.8)
        self.assertGreater(figures["cpu_time_bounded"], 0.99)
        self.assertGreater(figures["state_right"], 0.9)
        return figures

    def test_the_full_recording_is_clean_and_the_other_lacks_a_quarter(self):
        self.assertEqual(analyze(self.folder / "full").summary["verdict"], "clean")
        self.assertEqual((self.truth.kept, len(self.truth.lost)), (12296, 4381))

    def test_nothing_certain_is_wrong_and_best_guesses_better_than_the_thesis(self):
        best = self.assert_sound(self.best)
        thesis = self.assert_sound(records_of(analyze("--records=all", "--strategy=thesis", self.folder / "lossy")))
        self.assertGreater(best["who_ran"], max(thesis["who_ran"], 0.45))

    def test_nor_when_packets_arrive_as_they_would_live(self):
        relay = Replay(self.folder / "lossy")
        self.addCleanup(relay.close)
        self.assert_sound(records_of(gapwatch("watch", "--json", "--records=all", "--until-end", relay.url)))

    def test_each_falsified_record_is_found(self):
        def certain_run(records):
            return longest(records["interval"], state="running", certainty="certain")

        def busiest(records):
            return max(records["thread"], key=lambda it: it["cpu_ns"]["min"])

        def largest_gap(records):
            return max(records["gap"], key=lambda it: it["events_lost"] or 0)

        def guess(records):
            return longest(records["interval"], model="cpu", certainty="inferred")

        cases = [
            ("miscounted", lambda records: records["summary"][0], "events", lambda count: count + 1),
            ("miscounted", lambda records: records["summary"][0], "events_lost", lambda count: count - 1),
            ("miscounted", largest_gap, "events_lost", lambda count: count + 1),
            ("uncovered", largest_gap, "outer_end_ns", lambda end: end - 10_000_000),
            ("certain_wrong_ns", certain_run, "state", lambda _: "blocked"),
            ("certain_wrong_ns", certain_run, "cpu", lambda cpu: 1 - cpu),
            ("certain_wrong_ns", certain_run, "begin_ns", lambda begin: begin - 1),
            ("certain_wrong_ns", guess, "certainty", lambda _: "certain"),
            ("bounds_broken", busiest, "cpu_ns", lambda bounds: bounds | {"max": bounds["min"]}),
            ("bounds_broken", busiest, "cpu_ns", lambda bounds: bounds | {"min": bounds["max"]}),
            ("latency_broken", busiest, "wakeup_latency_ns", lambda _: {"certain": 0, "possible": 0}),
            ("latency_broken", busiest, "wakeup_latency_ns", lambda _: {"certain": 10**9, "possible": 10**9}),
        ]
        for number, (fault, choose, field, change) in enumerate(cases):
            with self.subTest(fault, number=number):
                records = copy.deepcopy(self.best)
                record = choose(records)
                record[field] = change(record[field])
                self.assertEqual(list(faults(self.truth, records)), [fault])

    def test_silence_and_false_guesses_do_not_pass(self):
        intervals = self.best["interval"]
        wrong = {"state": "runnable"}
        for name, records in {
            "nothing is certain": {"interval": [it for it in intervals if it["certainty"] != "certain"]},
            "nothing is guessed": {"interval": [it for it in intervals if it["certainty"] != "inferred"]},
            "no bounds": {"thread": []},
            "false guesses": {"interval": [it | wrong if it["certainty"] == "inferred" else it for it in intervals]},
        }.items():
            with self.subTest(name), self.assertRaises(self.failureException):
                self.assert_sound(self.best | records)
