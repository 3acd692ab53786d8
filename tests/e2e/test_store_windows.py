"""A store of windows answers as a store of the whole trace does, or says what it lacks."""

import unittest

from harness import RECORDING, analyze, gapwatch, scratch
from sandbox import ROOT

LATE = ROOT / "recordings/late"
MS = 10**6


class Windows(unittest.TestCase):
    def read_whole(self, trace):
        self.trace, self.whole = trace, scratch() / "whole"
        self.begin_ns = analyze(trace, "--store", self.whole).summary["begin_ns"]

    def window(self, begin_ms, end_ms):
        return f"--from={self.begin_ns + round(begin_ms * MS)}", f"--to={self.begin_ns + round(end_ms * MS)}"

    def stored(self, window):
        store = scratch() / "store"
        self.summary = analyze(self.trace, "--store", store, *window).summary
        return store

    def test_cpu_time_is_that_of_the_window(self):
        self.read_whole(RECORDING)
        for begin_ms, end_ms in ((50, 60), (300, 500), (52, 52.001)):
            window = self.window(begin_ms, end_ms)
            store = self.stored(window)
            for cpus in ((), ("--cpu=1",)):
                answer = gapwatch("query", store, "--top-cpu", "--json", *cpus)
                of_whole = gapwatch("query", self.whole, "--top-cpu", "--json", *cpus, *window)
                self.assertEqual((answer.lines, answer.stderr), (of_whole.lines, ""))
                self.assertLessEqual(answer.of("cpu_time")[0]["cpu_ns"]["max"], (end_ms - begin_ms) * MS + 1)
        self.assertEqual(self.summary["events"], 0)

    def test_stays_are_those_that_end_in_the_window(self):
        self.read_whole(LATE)
        window = self.window(334, 488)
        store = self.stored(window)
        for of in ("--of=syscall", "--of=wakeup"):
            part, whole = gapwatch("stats", store, of, "--json"), gapwatch("stats", self.whole, of, "--json", *window)
            counts = [{(it.get("name"), it.get("tid")): it["count"] for it in run.of("stats")} for run in (part, whole)]
            self.assertTrue(counts[0])
            self.assertEqual(*counts)

    def test_a_watch_of_the_whole_trace_replaces_them(self):
        self.read_whole(RECORDING)
        store = self.stored(self.window(300, 500))
        gapwatch("watch", RECORDING, "--until-end", "--store", store)
        stored, whole = (gapwatch("query", it, "--json") for it in (store, self.whole))
        self.assertEqual((stored.totals, stored.gaps), (whole.totals, whole.gaps))

    def test_bounds_allow_for_the_time_that_was_not_stored(self):
        self.read_whole(RECORDING)
        store, wide = self.stored(self.window(380, 400)), self.window(0, 900)
        for command, kind, field, least, most in (
            (("query", "--top-cpu", "--limit=999"), "cpu_time", "cpu_ns", "min", "max"),
            (("query", "--top-cpu", "--limit=999", "--cpu=0"), "cpu_time", "cpu_ns", "min", "max"),
            (("query", "--latency", "--limit=999"), "latency", "wakeup_latency_ns", "certain", "possible"),
            (("query", "--latency", "--limit=999"), "latency", "after_sleep_ns", "certain", "possible"),
            (("stats", "--of=wakeup"), "stats", "max_ns", "min", "max"),
            (("stats", "--of=wakeup"), "stats", "count", "min", "max"),
        ):
            part, whole = (gapwatch(*command, "--json", it, *wide) for it in (store, self.whole))
            self.assertIn("leave out 880 ms of that time", part.stderr)
            truths = {row["tid"]: row[field] for row in whole.of(kind)}
            rows = [row for row in part.of(kind) if row["tid"] in truths and row[field][most] is not None]
            self.assertTrue(part.of(kind))
            self.assertEqual([row for row in rows if row[field][most] < truths[row["tid"]][least]], [])

    def test_check_passes_only_for_what_was_stored(self):
        self.read_whole(LATE)
        window = self.window(100, 900)
        store = self.stored(window)
        for asked, result in (((), "pass"), (window, "pass"), (self.window(0, 900), "cannot_tell")):
            loss, events, limit = gapwatch("check", store, "--json", "--limit=wakeup:*<10s", *asked).of("check")
            self.assertEqual((loss["result"], limit["result"]), (result, result))
            self.assertEqual((events["events"], events["events_exact"]), (self.summary["events"], result == "pass"))
        self.assertRegex(gapwatch("check", self.whole, *window).text, r"about [\d,]+ events")

    def test_why_is_certain_only_inside_the_window(self):
        self.read_whole(LATE)
        (whole,) = gapwatch("why", self.whole, "--comm=control", "--json").of("explanation")
        begin_ms = (whole["begin_ns"] - self.begin_ns) / MS
        store = self.stored(self.window(begin_ms + 2, begin_ms + 12))
        span = (f"--from={whole['begin_ns']}", f"--to={whole['end_ns']}")
        (part,) = gapwatch("why", store, "--comm=control", "--json", *span).of("explanation")
        self.assertEqual(sum(it["duration_ns"] for it in part["parts"] if it["certainty"] == "certain"), 10 * MS)

    def test_a_window_that_a_gap_may_reach_is_not_free_of_loss(self):
        self.read_whole(RECORDING)
        window = self.window(431.5, 433)
        store = self.stored(window)
        self.assertEqual(gapwatch("query", self.whole, "--loss-free", "--json", *window).lines, [])
        self.assertEqual(self.summary["gaps"], 0)
        run = gapwatch("query", store, "--loss-free", "--json")
        self.assertEqual(run.lines, [])
        self.assertIn("may reach into it", run.stderr)


if __name__ == "__main__":
    unittest.main()
