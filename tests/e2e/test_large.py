"""Traces that are large enough to be sought in, or to be read side by side."""

import itertools
import os
import re
import shutil
import subprocess
import time
import unittest

from harness import GAPWATCH, RECORDING, analyze, gapwatch, on_cpu, scratch
from sandbox import ROOT, wait_for
from store_case import query, sql


def simulate(events, threads=100, *more):
    """All are of one source. The length of its metadata gives each an id of its own."""
    folder = scratch() / "trace"
    subprocess.run([ROOT / "build/tests/synthesize", folder, *map(str, (4, threads, events, *more))], check=True)
    with (folder / "metadata").open("a") as metadata:
        metadata.write("\n" * (events // 10_000))
    return folder


class Windows(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.trace = simulate(800_000)
        cls.whole = analyze(cls.trace, "--records", "gap,summary")

    def test_a_window_has_the_gaps_of_a_full_read_and_its_counts_add_up(self):
        begin, end = self.whole.summary["begin_ns"], self.whole.summary["end_ns"] + 1
        edges = [begin + (end - begin) * part // 7 for part in range(8)]
        windows = [(f"--from=+{a - begin}ns", f"--to=+{b - begin}ns") for a, b in zip(edges, edges[1:])]
        runs = [analyze(self.trace, *window) for window in windows]
        self.assertEqual({(run.summary["excerpt"], run.summary["complete"]) for run in runs}, {(True, True)})
        self.assertEqual(sum(run.summary["events"] for run in runs), self.whole.summary["events"])
        self.assertEqual(sum(run.summary["unexplained"] for run in runs), 0)
        for run, a, b in zip(runs, edges, edges[1:]):
            rises = {gap["rise"] for gap in self.whole.gaps if gap["begin_ns"] < b and gap["end_ns"] > a}
            self.assertTrue(rises)
            self.assertEqual(run.gaps, [gap for gap in self.whole.gaps if gap["rise"] in rises])

    def test_the_incoherences_of_an_earlier_gap_are_not_denied(self):
        gap = self.whole.gaps[len(self.whole.gaps) // 2]
        following = min(it["begin_ns"] for it in self.whole.gaps if it["begin_ns"] > gap["end_ns"])
        run = gapwatch("analyze", self.trace, f"--from={gap['end_ns']}", f"--to={following}")
        self.assertRegex(run.text, r"none lost\n +\d+ incoherences")
        self.assertIn("can be trusted: it lost nothing, and an earlier loss explains its incoherences", run.text)

    def test_windows_that_share_no_record_add_up_in_a_store(self):
        trace, store = simulate(3_000_000), scratch() / "store"
        length = analyze(trace).summary["end_ns"] - self.whole.summary["begin_ns"]
        runs = [
            analyze(trace, "--store", store, f"--from=+{ns}ns", f"--to=+{ns + 10**6}ns")
            for ns in (length // 10, length * 9 // 10)
        ]
        self.assertEqual([run.stderr for run in runs], ["", ""])
        totals = gapwatch("query", store, "--totals", "--json").of("totals")
        self.assertEqual([row["events"] for row in totals], [run.summary["events"] for run in runs])
        self.assertEqual([row["complete"] for row in totals], [True, True])

    def test_a_stored_window_bounds_the_wake_ups_of_a_full_read_and_keeps_its_count(self):
        """Threads sleep for longer than the margin that is read, and packets last longer too."""
        trace = simulate(1_000_000, 5_000, "lossless", 1, 10**6, 4 << 20)
        whole, store = scratch() / "whole", scratch() / "store"
        summary = analyze(trace, "--store", whole).summary
        middle = (summary["begin_ns"] + summary["end_ns"]) // 2
        window = (f"--from={middle}", f"--to={middle + 10**7}")
        part = analyze(trace, "--store", store, *window).summary
        self.assertTrue(part["excerpt"])
        known, bounded = (
            {it["tid"]: it for it in gapwatch("stats", db, "--json", *window).of("stats")} for db in (whole, store)
        )
        certain = {tid: it["count"]["min"] for tid, it in known.items() if it["count"]["min"]}
        self.assertTrue(certain)
        self.assertEqual([tid for tid in certain if tid not in bounded or bounded[tid]["count"]["max"] == 0], [])
        (_, events) = gapwatch("check", store, "--json", f"--from={middle + 1}").of("check")
        self.assertAlmostEqual(events["events"] / part["events"], 1, delta=0.5)

    def test_a_window_past_the_end_is_told_the_end(self):
        end = time.strftime("%H:%M:%S", time.localtime(self.whole.summary["end_ns"] // 10**9))
        micros = self.whole.summary["end_ns"] % 10**9 // 1000
        self.assertRegex(gapwatch("analyze", self.trace, "--from=+1h").stderr, f"which ends at .* {end}.{micros:06}")
        self.assertIn("which starts at", gapwatch("analyze", self.trace, "--to=1000000000").stderr)

    def test_a_window_promises_no_figures_for_threads(self):
        gap = self.whole.gaps[0]
        window = (self.trace, f"--from={gap['begin_ns']}", f"--to={gap['end_ns']}")
        self.assertNotIn("each thread's figures", gapwatch("analyze", *window).text)
        self.assertIn("query --top-cpu", gapwatch("analyze", *window, "--comm=*").text)

    def test_the_advice_for_a_window_counts_every_cpu(self):
        for gap in self.whole.gaps[-8:]:
            run = gapwatch("analyze", self.trace, f"--from={gap['begin_ns']}", f"--to={gap['begin_ns'] + 1}")
            self.assertIn("for 4 CPUs", " ".join(run.text.split()))

    def test_what_it_calls_certain_is_so_in_a_longer_read(self):
        middle = (self.whole.summary["end_ns"] - self.whole.summary["begin_ns"]) // 2
        short, long = (
            analyze(self.trace, "--records", "interval", "--from", f"+{middle - ns}ns", "--to", f"+{middle + 10**6}ns")
            for ns in (0, middle // 4)
        )
        at_ns = self.whole.summary["begin_ns"] + middle

        def states(run):
            return {
                (r["model"], r.get("key"), r["tid"], r["state"])
                for r in run.of("interval")
                if r["certainty"] == "certain" and r["begin_ns"] <= at_ns < r["end_ns"]
            }

        self.assertGreater(len(states(short)), 8)
        self.assertEqual(states(short) - states(long), set())


class Unfinished(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.trace = simulate(2_000_000)

    def setUp(self):
        self.store = scratch() / "store"

    def kill_an_import(self):
        """A small store has small segments, so the first comes long before the end."""
        options = ("--quiet", "--period=1ms", "--store-max-size=100M", "--store", self.store)
        unfinished = "SELECT 1 FROM traces t JOIN segments ON trace_id = t.id WHERE state = 1"
        with subprocess.Popen([GAPWATCH, "analyze", *options, self.trace]) as process:
            wait_for(lambda: sql(self.store, unfinished), "a segment")
            process.kill()
        self.assertTrue(sql(self.store, unfinished.replace("segments", "threads")))

    def findings(self):
        return query(self.store, records="gap,alert,summary").lines, gapwatch("check", self.store, "--json").lines

    def test_a_killed_import_shows_no_timeline_and_passes_no_check_until_it_is_done_again(self):
        analyze(RECORDING, "--store", self.store)
        timeline = query(self.store, records="interval,thread").lines
        self.kill_an_import()
        stored = query(self.store, records="interval,thread")
        self.assertEqual(stored.lines, timeline)
        self.assertIn("has not finished", stored.stderr)
        checks = gapwatch("check", self.store, "--json", "--max-loss=100%", "--limit=syscall:*:p50<1000s").of("check")
        results = {it["condition"]: it["result"] for it in checks if it["source"] == "simulated/host"}
        self.assertEqual((results["loss"], results["limit"]), ("cannot_tell", "cannot_tell"))
        analyze(self.trace, "--store", self.store, "--to=+1ms")
        stored = query(self.store, records="interval,thread")
        self.assertEqual((stored.stderr, len({it["trace"] for it in stored.of("interval")})), ("", 2))

    def test_beside_a_whole_copy_it_changes_no_answer_and_a_watch_removes_it(self):
        events = analyze(self.trace, "--store", self.store).summary["events"]
        before = self.findings()
        self.kill_an_import()
        self.assertEqual(self.findings(), before)
        gapwatch("watch", self.trace, "--until-end", "--store", self.store)
        self.assertEqual(sql(self.store, "SELECT state, events FROM traces WHERE trace IS NOT NULL"), [(2, events)])


class Together(unittest.TestCase):
    def test_the_timelines_of_one_source_keep_pace_and_are_those_of_each_trace_alone(self):
        traces = (simulate(300_000), simulate(250_000))
        options = ("--records", "interval", "--tid", "3", "--tid", "4", "--tid", "5")
        intervals = analyze(*traces, *options).of("interval")
        self.assertEqual([len({it[field] for it in intervals}) for field in ("source", "trace")], [1, 2])
        alone = [it for trace in traces for it in analyze(trace, *options).of("interval")]
        self.assertEqual(*(sorted(records, key=lambda it: it["trace"]) for records in (intervals, alone)))
        ends = [it["end_ns"] for it in intervals if it["model"] == "syscall" and it["certainty"] == "certain"]
        behind_ns = max(latest - end for latest, end in zip(itertools.accumulate(ends, max), ends))
        self.assertLess(behind_ns, (max(ends) - min(ends)) / 3)


class Cores(unittest.TestCase):
    def test_the_output_is_the_same_on_one_core_as_on_all(self):
        twin = scratch()
        subprocess.run(["tar", "--zstd", "-xf", ROOT / "tests/data/twin.tar.zst", "-C", twin], check=True)
        cut_short = shutil.copytree(RECORDING, scratch() / "trace")
        stream = max((path for path in cut_short.rglob("channel0_*") if not path.suffix), key=os.path.getsize)
        os.truncate(stream, stream.stat().st_size - 3000)
        traces = (simulate(400_000), simulate(100_000), twin, cut_short, simulate(300_000))
        findings = ("--json", "--records", "gap,incoherence,inferred,alert,summary")
        for options in (("--verbose",), findings, ("--tid", "3")):
            with self.subTest(options):
                with on_cpu(min(os.sched_getaffinity(0))):
                    alone = gapwatch("analyze", *options, *traces)
                together = gapwatch("analyze", *options, *traces)
                texts = (re.sub(r'"(resolved_)?time":"[^"]*"', "", run.text) for run in (together, alone))
                self.assertEqual(*texts)
                self.assertEqual((together.stderr, together.status), (alone.stderr, 2))

    def test_so_are_incidents_which_keep_every_stream_of_the_source(self):
        traces = (simulate(300_000), simulate(250_000))

        def kept(*options):
            folder = scratch()
            gapwatch("analyze", "--incidents", folder, "--incidents-around=5ms", *options, *traces)
            (incident,) = folder.glob("*-events_lost-*")
            return {path.relative_to(incident): path.read_bytes() for path in incident.glob("*/channel*")}

        with on_cpu(min(os.sched_getaffinity(0))):
            alone = kept()
        self.assertEqual((len({path.parent for path in alone}), len(alone)), (2, 8))
        self.assertTrue(kept() == kept("--tid", "3") == alone)

    def test_so_is_the_store(self):
        traces = (simulate(100_000), RECORDING)

        def stored():
            store = scratch() / "store"
            gapwatch("analyze", "--store", store, *traces)
            return gapwatch("query", store, "--json", "--records", "gap,incoherence,inferred,interval,thread").lines

        with on_cpu(min(os.sched_getaffinity(0))):
            alone = stored()
        self.assertGreater(len(alone), 100_000)
        self.assertTrue(sorted(stored()) == sorted(alone))


if __name__ == "__main__":
    unittest.main()
