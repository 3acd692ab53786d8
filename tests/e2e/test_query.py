"""`gapwatch query`, on stores that `analyze` has written."""

import json
import os
import random
import sqlite3
import time
import unittest
from collections import Counter
from contextlib import closing

from harness import RECORDING, gapwatch, needs_shared, scratch, stored_and_printed, unpack
from scores import TWINS

MS = 1_000_000


def ask(store, *arguments, **options):
    run = gapwatch("query", store, *arguments, **options)
    assert run.status == 0, run.stderr
    return run


def records(store, *arguments, **options):
    return [json.loads(line) for line in ask(store, "--json", *arguments, **options).lines]


def altered(store, statement):
    copy = scratch() / "altered.db"
    with closing(sqlite3.connect(store)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)
        assert target.execute(statement).rowcount
        target.commit()
    return copy


def without_periods(store):
    """A copy such as a crash leaves: only the threads that ended have been reported on."""
    return altered(store, "DELETE FROM threads WHERE exited = 0")


def overlap(begin, end, window):
    return max(min(end, window[1]) - max(begin, window[0]), 0)


class Choosing(unittest.TestCase):
    def setUp(self):
        self.store, self.printed = stored_and_printed(RECORDING, "--period", "100ms")
        self.begin_ns = self.printed.summary["begin_ns"]

    def test_all_records_are_those_that_were_printed(self):
        self.assertCountEqual(ask(self.store, "--json", "--records", "all").lines, self.printed.lines)
        self.assertEqual(
            {row["type"] for row in records(self.store)}, {"source", "gap", "incoherence", "alert", "summary"}
        )

    def test_each_filter_takes_what_it_says(self):
        begin, end = self.begin_ns + 390 * MS, self.begin_ns + 400 * MS
        cases = {
            "--tid 170,173": lambda row: row["tid"] in (170, 173),
            "--comm cyc* --tid 170": lambda row: row["tid"] == 170 or (row["comm"] or "").startswith("cyc"),
            "--comm lttng-consumerd-and-more": lambda row: row["comm"] == "lttng-consumerd",
            "--cpu 1 --model thread": lambda row: (row["cpu"], row["model"]) == (1, "thread"),
            "--certainty Inferred,unknown": lambda row: row["certainty"] != "certain",
            "--from +390ms --to +400ms --source */lossy": lambda row: row["begin_ns"] < end and row["end_ns"] > begin,
            f"--at {begin}": lambda row: row["begin_ns"] <= begin < row["end_ns"],
        }
        intervals = self.printed.of("interval")
        for options, is_wanted in cases.items():
            with self.subTest(options):
                found = Counter(map(str, records(self.store, "--records", "interval", *options.split())))
                self.assertTrue(0 < found.total() < len(intervals))
                self.assertEqual(found, Counter(map(str, filter(is_wanted, intervals))))

    def test_a_time_of_day_is_the_latest_that_the_store_has(self):
        instant = self.begin_ns + 395 * MS
        clock = time.strftime("%H:%M:%S", time.gmtime(instant // 10**9 - 5 * 3600)) + f".{instant % 10**9:09}"
        found = records(self.store, "--model", "cpu", "--at", clock, env=os.environ | {"TZ": "EST5"})
        self.assertEqual(found, records(self.store, "--model", "cpu", "--at", instant))
        self.assertEqual(sum(row["type"] == "interval" for row in found), 2)

    def test_the_table_is_in_order_of_time_and_says_when_it_is_cut(self):
        run = ask(self.store, "--records", "interval,gap", "--from", "+380ms", "--limit", "200")
        self.assertEqual(run.lines[0].split(), "TIME LENGTH TYPE CPU WHO CERTAINTY WHAT".split())
        times = [line[:26] for line in run.lines[1:]]
        self.assertEqual((len(times), times), (200, sorted(times)))
        self.assertIn("the first 200 of", run.stderr)
        self.assertEqual(len(records(self.store, "--records", "all", "--limit", "7")), 7)

    def test_a_bad_question_is_refused(self):
        cases = {
            "--source nowhere": "no stored trace matches --source",
            "--from +2s --to +1s": "is after --to",
            "--certainty sure": "not certain, recovered, inferred or unknown",
            "--cpu -1": "not a whole number",
            "--top-cpu --latency": "cannot go with --top-cpu",
            "--latency --cpu 0": "cannot go with --cpu",
            "--comm cyclictest --comm cyclictset": "no thread has a name that matches \"cyclictset\"",
            "--loss-free --tid 1": "cannot go with --tid",
            "--totals --from +1s": "cannot go with a time",
            "--min-length 1s": "needs --loss-free",
        }
        for options, message in cases.items():
            with self.subTest(options):
                run = gapwatch("query", self.store, *options.split())
                self.assertEqual((run.status, run.lines), (2, []))
                self.assertIn(message, run.stderr)
        self.assertIn("outside the stored events", ask(self.store, "--at", "+1h").stderr)

    def test_totals_are_the_summary_s(self):
        (totals,) = records(self.store, "--totals")
        for key in ("events", "events_lost", "gaps", "incoherences", "inferred", "complete", "begin_ns", "end_ns"):
            self.assertEqual(totals[key], self.printed.summary[key], key)

    def test_the_table_of_totals_says_if_records_could_not_be_stored(self):
        self.assertNotIn("NOT STORED", ask(self.store, "--totals").lines[0])
        copy = altered(self.store, "UPDATE traces SET dropped = 1234")
        heading, row = ask(copy, "--totals").lines
        self.assertEqual((heading[-19:], row[-7:], len(row)), ("RECORDS NOT STORED\n", " 1,234\n", len(heading)))

    def test_top_threads_add_up_their_records(self):
        sums = {}
        for row in self.printed.of("thread"):
            sums.setdefault(row["tid"], Counter()).update(row["cpu_ns"])
        expected = sorted(sums.items(), key=lambda item: -item[1]["estimate"])[:10]
        self.assertEqual([(row["tid"], row["cpu_ns"]) for row in records(self.store, "--top-cpu")], expected)

    def test_cpu_time_on_one_cpu_is_what_it_ran(self):
        cpu, ran = 1, Counter()
        for row in self.printed.of("interval"):
            if (row["model"], row["cpu"], row["certainty"]) == ("cpu", cpu, "certain"):
                ran[row.get("running_tid")] += row["end_ns"] - row["begin_ns"]
        anywhere = {row["tid"]: row["cpu_ns"] for row in records(self.store, "--top-cpu", "--limit", 999)}
        rows = records(self.store, "--top-cpu", "--cpu", cpu)
        self.assertEqual(len(rows), 10)
        for row in rows:
            self.assertEqual(row["cpu_ns"]["min"], ran[row["tid"]])
            self.assertTrue(ran[row["tid"]] <= row["cpu_ns"]["max"] <= anywhere[row["tid"]]["max"], row)

    def test_several_models_are_all_shown(self):
        rows = records(self.store, "--records", "interval", "--model", "softirq", "--model", "cpu")
        wanted = [row for row in self.printed.of("interval") if row["model"] in ("softirq", "cpu")]
        self.assertEqual(Counter(row["model"] for row in rows), Counter(row["model"] for row in wanted))

    def test_the_worst_wait_is_found_where_it_happened(self):
        rows = [row for row in records(self.store, "--latency") if row["time_ns"]]
        self.assertGreaterEqual(len(rows), 8)
        for row in rows:
            begin, length = row["time_ns"], row["wakeup_latency_ns"]["certain"]
            options = ("--model", "thread", "--tid", row["tid"], "--records", "interval")
            stays = records(self.store, *options, "--from", begin, "--to", begin + length)
            self.assertEqual({(stay["state"], stay["certainty"]) for stay in stays}, {("runnable", "certain")})

    def test_loss_free_stretches_are_the_rest_of_the_gaps(self):
        edges = [self.begin_ns, self.printed.summary["end_ns"]]
        edges += [gap[key] for gap in self.printed.gaps for key in ("outer_begin_ns", "outer_end_ns")]
        stretches = [(row["begin_ns"], row["end_ns"]) for row in records(self.store, "--loss-free")]
        for instant in (edge + step for edge in edges for step in (-1, 0)):
            is_free = edges[0] <= instant < edges[1] and not any(
                gap["outer_begin_ns"] <= instant < gap["outer_end_ns"] for gap in self.printed.gaps
            )
            self.assertEqual(any(begin <= instant < end for begin, end in stretches), is_free)
        (whole,) = records(self.store, "--loss-free", "--cpu", "1")
        self.assertEqual([whole["begin_ns"], whole["end_ns"]], edges[:2])
        long = [(row["begin_ns"], row["end_ns"]) for row in records(self.store, "--loss-free", "--min-length", "200ms")]
        self.assertEqual(long, [(begin, end) for begin, end in stretches if end - begin >= 200 * MS])


@needs_shared
class Truth(unittest.TestCase):
    def test_every_twin_comes_back_as_it_was_printed(self):
        for name in TWINS:
            with self.subTest(name):
                store, printed = stored_and_printed(unpack("twins", name) / "lossy", "--period", "250ms")
                self.assertTrue(sorted(ask(store, "--json", "--records", "all").lines) == sorted(printed.lines))

    def assert_bounds_hold(self, store, threads, window):
        options = ("--from", window[0], "--to", window[1], "--comm", "*")
        used = records(store, "--top-cpu", *options)
        self.assertTrue(used)
        for row in used:
            stays, bounds = threads.get(str(row["tid"]), []), row["cpu_ns"]
            true = sum(overlap(begin, end, window) for begin, end, state, *_ in stays if state == "running")
            self.assertGreaterEqual(true, bounds["min"], (window, row))
            self.assertTrue(true <= bounds["max"] or row["presumed_gone"], (window, row, true))
            self.assertTrue(bounds["min"] <= bounds["estimate"] <= bounds["max"], row)
        for row in records(store, "--latency", *options):
            stays, bounds = threads.get(str(row["tid"]), []), row["wakeup_latency_ns"]
            waits = [
                stay[:2]
                for before, stay in zip([[0, 0, "new"], *stays], stays)
                if stay[2] == "runnable" and before[2] != "running"
            ]
            touching = [end - begin for begin, end in waits if overlap(begin, end, window)]
            inside = [end - begin for begin, end in waits if window[0] < begin and end < window[1]]
            self.assertLessEqual(bounds["certain"], max(touching, default=0), (window, row))
            self.assertTrue(bounds["possible"] >= max(inside, default=0) or row["presumed_gone"], (window, row))

    def test_bounds_hold_in_any_window_and_after_a_crash(self):
        chance = random.Random(5)
        for name in ("forks", "periodic", "overwrite"):
            twin = unpack("twins", name)
            truth = json.loads((twin / "truth.json").read_text())
            store, _ = stored_and_printed(twin / "lossy", "--period", "250ms")
            for kept in (store, without_periods(store)):
                for _ in range(int(os.environ.get("GAPWATCH_SEEDS", 2))):
                    with self.subTest(name, store=kept.name):
                        window = sorted(chance.sample(range(truth["begin_ns"], truth["end_ns"]), 2))
                        self.assert_bounds_hold(kept, truth["threads"], window)

    def test_with_no_loss_the_bounds_meet(self):
        twin = unpack("twins", "periodic")
        store, _ = stored_and_printed(twin / "full", "--period", "250ms")
        rows = records(store, "--top-cpu", "--from", "+333ms", "--to", "+1111ms")
        self.assertEqual([row["cpu_ns"]["min"] for row in rows], [row["cpu_ns"]["max"] for row in rows])
        self.assertTrue(rows)

    def test_a_stretch_with_an_unexplained_incoherence_says_so(self):
        store, _ = stored_and_printed(unpack("public", "sched-switch-deleted"))
        self.assertEqual([row["unexplained"] for row in records(store, "--loss-free")], [1])
