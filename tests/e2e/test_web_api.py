"""The JSON API, held to the records that were printed while its store was filled."""

import json
import random
import shutil
import subprocess
import time
import unittest
from collections import Counter, defaultdict

from browser import served_address
from harness import RECORDING, TOTALS, Watch, analyze, gapwatch, scratch
from nats import Cluster
from sandbox import ROOT, Sandbox, wait_for
from store_case import sql
from test_fleet import CONNECTED, Collect
from test_follow import begin
from web_case import GARBAGE, SCRIPT, Client, Server, stored_recording

CERTAINTIES = ("certain", "inferred", "unknown", "recovered")


def canonical(records):
    added = ("row", "words", "state_words")
    return sorted(json.dumps({key: r[key] for key in r if key not in added}, sort_keys=True) for r in records)


def columns_of(runs):
    return {column for first, end, *_ in runs for column in range(first, end)}


class Api(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        store, cls.printed = stored_recording()
        cls.server = Server(cls.addClassCleanup, store)
        cls.get, cls.summary = staticmethod(cls.server.get), cls.printed.summary
        cls.intervals = defaultdict(list)
        for interval in cls.printed.of("interval"):
            if interval["model"] == "thread":
                cls.intervals[interval["tid"]].append(interval)

    def thread_rows(self, **parameters):
        return self.get("rows", models="thread", **parameters)["rows"]

    def test_a_source_has_its_summarys_totals(self):
        (source,) = self.get("sources")["sources"]
        for key in (*TOTALS, "source", "incoherences", "inferred", "begin_ns", "end_ns", "complete"):
            self.assertEqual(source[key], self.summary[key], key)
        self.assertEqual(source["state"], "ended")

    def test_records_are_as_they_were_printed(self):
        for kind in ("gap", "incoherence", "inferred", "thread", "summary"):
            found = self.get("records", types=kind, limit=10000)
            self.assertTrue(found["records"], kind)
            self.assertEqual((canonical(found["records"]), found["cut"]), (canonical(self.printed.of(kind)), False))
        self.assertTrue(self.get("records", types="interval", limit=5)["cut"])
        (latest,) = self.get("records", types="gap", latest=1)["records"]
        self.assertEqual(latest["begin_ns"], max(gap["begin_ns"] for gap in self.printed.gaps))

    def test_a_gap_leads_to_what_it_explains(self):
        for gap in {each["gap"] for each in self.printed.of("incoherence")} - {None}:
            found = self.get("records", types="incoherence", gap=gap)["records"]
            self.assertEqual(canonical(found), canonical(r for r in self.printed.of("incoherence") if r["gap"] == gap))

    def test_rates_add_up_however_they_are_divided(self):
        lost = Counter()
        for gap in self.printed.gaps:
            lost[gap["cpu"]] += gap["events_lost"] or 0
        for buckets in (1, 7, 2000):
            streams = self.get("rates", buckets=buckets)["streams"]
            self.assertEqual(+Counter({s["cpu"]: sum(s["series"]["events_lost"]) for s in streams}), +lost)
            self.assertAlmostEqual(sum(sum(s["series"]["events"]) for s in streams), self.summary["events"], delta=2)

    def test_threads_have_the_bounds_of_their_records(self):
        expected = defaultdict(Counter)
        for thread in self.printed.of("thread"):
            expected[thread["tid"]].update(thread["cpu_ns"])
        threads = self.get("threads", limit=1000)["threads"]
        self.assertEqual({thread["tid"]: thread["cpu_ns"] for thread in threads}, expected)
        estimates = [thread["cpu_ns"]["estimate"] for thread in threads]
        self.assertEqual(estimates, sorted(estimates, reverse=True))

    def test_alerts_are_the_latest_of_each(self):
        latest = {alert["id"]: alert for alert in self.printed.of("alert")}
        self.assertTrue(latest)
        self.assertEqual(canonical(self.get("alerts")["alerts"]), canonical(latest.values()))

    def test_advice_is_the_summarys(self):
        self.assertTrue(self.summary["advice"])
        expected = [{key: self.summary[key] for key in ("source", "advice")}]
        self.assertEqual(self.get("advice", source=self.summary["source"])["advice"], expected)

    def test_rows_are_filtered_sorted_and_paged(self):
        rows = self.thread_rows(sort="tid")
        self.assertEqual([row["tid"] for row in rows], sorted(self.intervals))
        self.assertEqual(self.thread_rows(sort="tid", offset=2, limit=3), rows[2:5])
        self.assertEqual(self.get("rows", models="thread", sort="tid", find=rows[4]["id"])["found"], 4)
        self.assertEqual(self.thread_rows(sort="tid", filter=f"{rows[1]['tid']}, {rows[3]['tid']}"), rows[1:4:2])
        self.assertEqual({row["comm"] for row in self.thread_rows(filter="SCRIPT")}, {SCRIPT})
        self.assertIn(GARBAGE, {row["comm"] for row in rows})
        first = [(row["model"], row["key"]) for row in self.get("rows", limit=2)["rows"]]
        self.assertEqual(first, [("cpu", "0"), ("cpu", "1")])

    def test_models_that_are_not_shown_are_still_named_with_their_states(self):
        few = self.get("rows", models="cpu")
        every = self.get("rows", models=",".join(few["models"]))
        self.assertIn("thread", few["models"])
        self.assertEqual({row["model"] for row in few["rows"]}, {"cpu"})
        self.assertEqual({row["model"] for row in every["rows"]}, set(few["models"]))
        self.assertEqual(set(few["states"]), set(every["states"]))

    def test_rows_that_are_busy_in_a_part_come_first(self):
        for run in [i for each in self.intervals.values() for i in each if i["state"] == "running"][::40]:
            begin, end = run["begin_ns"], run["begin_ns"] + 1
            busy = {
                tid
                for tid, intervals in self.intervals.items()
                if any(i["state"] == "running" and i["begin_ns"] <= begin < i["end_ns"] for i in intervals)
            }
            tids = [row["tid"] for row in self.thread_rows(busy_from=begin, busy_to=end)]
            self.assertEqual((set(tids[: len(busy)]), set(tids)), (busy, set(self.intervals)))

    def test_the_questions_about_one_moment_name_what_they_lack(self):
        for path, cause in (
            ("repair?at=5", "needs row and at"),
            ("repair?row=x&at=5", "not the id of a row"),
            ("repair?row=t1.1.thread&at=soon", "not a time"),
            ("why?source=s&from=1&to=2", "needs source, tid, from and to"),
            ("why?source=s&tid=1&from=2&to=1", "from is not before to"),
            ("stats?slowest=101", "slowest"),
        ):
            status, text = self.server.fetch(f"/api/{path}")
            self.assertEqual(status, 400, path)
            self.assertIn(cause, json.loads(text)["error"])
        source, edge = self.summary["source"], 2**62 - 2
        self.assertEqual(self.get("stats", of="nothing")["stats"], [])
        for at in (-edge, 0, edge - 1):
            self.assertIsNone(self.get("repair", row="c0.1.cpu", at=at)["incoherence"])
            self.assertEqual(self.get("stats", from_=at, to=at + 1)["slowest"], [])
        why = self.get("why", source=source, tid=170, from_=0, to=edge)["explanation"]
        self.assertEqual(sum(part["duration_ns"] for part in why["parts"]), edge)

    def test_a_source_is_a_name_and_no_pattern(self):
        self.assertTrue(self.get("rows", source=self.summary["source"])["rows"])
        for source in ("*", self.summary["source"][:-1] + "?", "[", "\\"):
            self.assertEqual(self.get("rows", source=source)["rows"], [], source)

    def check_spans(self, drawn, intervals, time_of):
        """Nothing doubtful is drawn as certain, and no state is drawn where it was not, to within two columns."""
        for first, end, certainty, *shares in drawn["spans"]:
            near = [i for i in intervals if i["begin_ns"] < time_of(end + 2) and i["end_ns"] > time_of(first - 2)]
            self.assertIn(CERTAINTIES[certainty], {interval["certainty"] for interval in near})
            states = {state for state, share in zip(drawn["states"], shares) if share}
            self.assertLessEqual(states, {interval["state"] for interval in near})
            if certainty == 0 and end - first > 4:
                inside = [i for i in near if i["begin_ns"] < time_of(end - 2) and i["end_ns"] > time_of(first + 2)]
                self.assertEqual({interval["certainty"] for interval in inside}, {"certain"})

    def test_the_timeline_agrees_with_the_intervals_at_every_scale(self):
        rows = self.thread_rows(limit=12)
        chance, drawn_count = random.Random(1), Counter()
        whole = self.summary["end_ns"] - self.summary["begin_ns"]
        for shift in range(whole.bit_length() - 6):
            begin = chance.choice(self.printed.gaps)["begin_ns"] - chance.randrange(whole >> shift)
            span, ids = whole >> shift, ",".join(row["id"] for row in rows)
            picture = self.get("timeline", from_=begin, to=begin + span, width=chance.randrange(40, 900), rows=ids)
            width = picture["width"]

            def column_of(time_ns):
                return (time_ns - begin) * width // span

            for row, drawn in zip(rows, picture["rows"], strict=True):
                with self.subTest(shift=shift, tid=row["tid"]):
                    intervals = self.intervals[row["tid"]]
                    self.check_spans(drawn, intervals, lambda column: begin + column * span // width)
                    covered = set()
                    for interval in intervals:
                        first, end = max(0, column_of(interval["begin_ns"]) + 3), column_of(interval["end_ns"]) - 2
                        covered.update(range(first, min(end, width)))
                    self.assertLessEqual(covered, columns_of(drawn["spans"]))
                    marks = {
                        column_of(each["time_ns"])
                        for each in self.printed.of("incoherence")
                        if (each["model"], each["tid"]) == ("thread", row["tid"])
                    }
                    self.assertEqual(columns_of(drawn["incoherences"]), marks & set(range(width)))
                    drawn_count.update(span[2] for span in drawn["spans"])
            starts = {column_of(gap["begin_ns"]) for gap in self.printed.gaps}
            self.assertLessEqual(starts & set(range(width)), columns_of(picture["gaps"]))
        self.assertTrue(drawn_count[0] and drawn_count[1], drawn_count)

    def test_a_bad_parameter_is_named(self):
        for query, name in (
            ("rates?buckets=0", "buckets"),
            ("rates?buckets=2001", "buckets"),
            ("rates?from=soon", "from"),
            ("rates?to=99999999999999999999", "to"),
            ("rates?from=5&to=5", "from is not before to"),
            ("threads?last=long", "last"),
            ("sources?limit=-1", "limit"),
            ("rows?sort=size", "sort"),
            ("rows?busy_to=5", "busy_from is not before"),
            ("timeline?width=4097", "width"),
            ("timeline?rows=t1", "id of a row"),
            ("timeline?rows=" + ",".join(["t1.1.thread"] * 129), "more than 128"),
            ("records?types=gaps,things", "types"),
            ("records?gap=%ff%22", "gap"),
            ("records?latest=1", "latest"),
        ):
            status, text = self.server.fetch(f"/api/{query}")
            self.assertEqual(status, 400, query)
            self.assertIn(name, json.loads(text)["error"])

    def test_any_range_is_answered_or_refused(self):
        rows = ",".join(row["id"] for row in self.get("rows", limit=4)["rows"])
        times = ("", 0, -(2**63), -(2**62), 1 - 2**62, 2**62 - 2, 2**62, 2**63 - 1, self.summary["end_ns"])
        for path in ("rates", "threads", "rows", "timeline", "records"):
            for first in times:
                for last in times:
                    status, text = self.server.fetch(f"/api/{path}?from={first}&to={last}&rows={rows}&limit=2&width=9")
                    self.assertEqual(status, 400 if "error" in json.loads(text) else 200, text)


class Threads(unittest.TestCase):
    def test_reused_ids_and_lost_ends_are_told_as_query_tells_them(self):
        trace, store = scratch() / "trace", scratch() / "store"
        subprocess.run([ROOT / "build/tests/synthesize", trace, "4", "20", "400000"], check=True)
        analyze("--store", store, trace)
        # The simulator soon uses every id again, so no thread would stay presumed gone.
        sql(store, "UPDATE threads SET exited = 2 WHERE tid % 2 AND end_ns = (SELECT max(end_ns) FROM threads)")
        asked = gapwatch("query", "--json", "--top-cpu", "--limit=100000", store).of("cpu_time")
        served = Server(self.addCleanup, store).get("threads", limit=100000)["threads"]
        asked, served = (
            sorted((t["tid"], t["presumed_gone"], *t["cpu_ns"].values()) for t in threads if t["cpu_ns"]["estimate"])
            for threads in (asked, served)
        )
        self.assertEqual(served, asked)
        self.assertGreater(len(asked), len({thread[0] for thread in asked}))
        self.assertIn(True, [thread[1] for thread in asked])

    def test_live_bounds_hold_for_a_run_that_has_not_ended(self):
        whole, held = scratch() / "trace", scratch()
        subprocess.run([ROOT / "build/tests/synthesize", whole, "4", "20", "40000", "lossless"], check=True)
        begin(self, held, whole)
        for stream in whole.glob("channel*"):
            shutil.copy(stream, held)
        for period in ("60s", "1ms"):
            with self.subTest(period):
                printed = analyze("--records=interval,summary", "--period", period, whole)
                watch = Watch(self, "--listen", 0, "--period", period, "--horizon=100ms", held)
                client = Client(served_address(watch.await_notice("serving").stderr))
                answers = [None]

                def has_settled():
                    time.sleep(1)
                    answers.append(client.get("threads", limit=100000))
                    return answers[-1] == answers[-2] and answers[-1]["threads"]

                wait_for(has_settled, "the threads")
                answer, ran, least, most = answers[-1], Counter(), Counter(), Counter()
                for run in printed.of("interval"):
                    if (run["model"], run["state"], run["certainty"]) == ("thread", "running", "certain"):
                        ran[run["tid"]] += max(min(run["end_ns"], answer["to_ns"]) - run["begin_ns"], 0)
                for thread in answer["threads"]:
                    least[thread["tid"]] += thread["cpu_ns"]["min"]
                    most[thread["tid"]] += thread["cpu_ns"]["max"]
                self.assertEqual([tid for tid in ran if not least[tid] <= ran[tid] <= most[tid]], [])
                self.assertTrue(any(least[tid] < ran[tid] for tid in ran))


class Collected(unittest.TestCase):
    def test_a_silent_host_comes_before_one_that_lost_events(self):
        box = self.enterContext(Sandbox())
        bus = Cluster(box, 1).start()
        collector = Collect(self, bus.url, "--store", box.folder / "all.db", "--listen", 0).await_notice(CONNECTED)
        client = Client(served_address(collector.await_notice("serving").stderr))

        def publish(host, *arguments):
            return Watch(self, *arguments, "--store", box.folder / host, "--publish", bus.url, "--host-name", host)

        def listed():
            return [(each["source"], each["silent"], each["events_lost"]) for each in client.get("sources")["sources"]]

        silent = publish("silent", box.url, "--heartbeat=200ms").await_notice(CONNECTED)
        summary = publish("guest", RECORDING, "--until-end").finish().summary
        silent.process.kill()
        expected = [("silent", True, 0), (summary["source"], False, summary["events_lost"])]
        wait_for(lambda: listed() == expected, "both hosts")
        streams = client.get("rates", source=summary["source"])["streams"]
        self.assertEqual(sum(stream["events_lost"] for stream in streams), summary["events_lost"])
        # Only gaps and totals have travelled, which must not look like a CPU that lost everything.
        self.assertEqual({stream["events"] for stream in streams}, {None})
        self.assertEqual([row["key"] for row in client.get("rows")["rows"]], [str(s["cpu"]) for s in streams])
