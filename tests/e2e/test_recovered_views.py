"""The page, top and the exports tell what was recovered from what was inferred."""

import collections
import csv
import functools
import io

from harness import analyze, gapwatch, needs_shared, scratch, unpack
from page_case import PageTest
from test_export import Perfetto, joined
from test_top import Terminal
from web_case import Server


@functools.cache
def recovered(name):
    twin, store = unpack("twins", name), scratch() / "store"
    analyze("--store", store, "--recorder", twin / "recorder", twin / "lossy")
    return store, gapwatch("query", store, "--json", "--records", "gap,recovery,summary")


@needs_shared
class Recovered(PageTest):
    def test_a_loss_that_all_came_back_is_shown_as_such(self):
        store, printed = recovered("periodic-recorder")
        server, lost = Server(self.addCleanup, store), printed.summary["events_lost"]
        self.browser.open(server.address)
        self.assertEqual(self.browser.await_text(".verdict.good h1"), f"{lost:,} events lost, and all recovered")
        self.assertIn(f"{lost:,}\nrecovered", self.browser.texts(".figures div"))
        Terminal(self, server.address, size=(120, 40)).shows("all recovered", f"{lost:,} recovered; ")

    def test_the_page_marks_only_the_gaps_and_intervals_that_came_back(self):
        store, printed = recovered("short-recorder")
        server = Server(self.addCleanup, store)
        self.browser.open(server.address)
        self.assertNotIn("recovered", self.browser.await_text(".verdict.bad h1"))
        self.assertIn(f"{printed.summary['events_recovered']:,}\nrecovered", self.browser.texts(".figures div"))
        cpus = {row["key"]: row["id"] for row in server.get("rows", models="cpu")["rows"]}
        for has_worked, said in ((True, "came back"), (False, "Nothing came back")):
            alike = [it for it in printed.of("recovery") if (it["result"] in ("whole", "partial")) == has_worked]
            it = max(alike, key=lambda it: it["end_ns"] - it["begin_ns"])
            third, row = (it["end_ns"] - it["begin_ns"]) // 3, cpus[str(it["cpu"])]
            middle = {"from": it["begin_ns"] + third, "to": it["end_ns"] - third}
            (drawn,) = server.get("timeline", rows=row, width=100, **middle)["rows"]
            self.assertEqual((drawn["gaps"], drawn["recovered"]), ([[0, 100]], [[0, 100]] if has_worked else []))
            self.assertEqual({span[2] == 3 for span in drawn["spans"]}, {has_worked})
            self.open_timeline(server, pick="gap", id=it["gap"], at=it["begin_ns"], **middle)
            self.assertIn(said, self.browser.await_text("#details", it["gap"]))
            self.open_timeline(server, pick="interval", id=row, at=middle["from"], **middle)
            self.assertEqual("Recovered: as true" in self.browser.await_text("#details", "Length"), has_worked)

    def test_the_exports_name_each_certainty_and_each_recovery(self):
        store, printed = recovered("short-recorder")
        results = [(it["result"] in ("whole", "partial"), it) for it in printed.of("recovery")]
        first = next(a for (is_a, a), (is_b, _) in zip(results, results[1:]) if is_a != is_b)
        window = ("--from", first["begin_ns"] - 50_000_000, "--to", first["end_ns"] + 100_000_000)
        queried = gapwatch("query", store, "--json", "--records", "interval,recovery", *window)
        certainties = collections.Counter(it["certainty"] for it in queried.of("interval"))
        self.assertTrue(certainties["recovered"] and certainties["inferred"], certainties)
        recoveries = sorted((it["gap"], it["result"], it["events_recovered"]) for it in queried.of("recovery"))

        rows = [*csv.DictReader(io.StringIO(gapwatch("export", store, "--format=csv", "--output=-", *window).text))]
        self.assertEqual(collections.Counter(it["certainty"] for it in rows if it["type"] == "interval"), certainties)
        told = [(it["gap"], it["recovery"], int(it["events_recovered"])) for it in rows if it["type"] == "recovery"]
        self.assertEqual(sorted(told), recoveries)

        path = scratch() / "trace"
        gapwatch("export", store, "--format=perfetto", "--output", path, *window)
        trace = Perfetto(path)
        self.assertEqual(sorted(tuple(it[4].values()) for it in trace.on("recoveries")), recoveries)
        of_threads = [it for it in trace.on("certainty") if len(it[0]) == 2]
        for certainty in ("recovered", "inferred"):
            self.assertEqual(
                joined((it[0][0], 0, *it[2:4]) for it in of_threads if certainty in it[1]),
                joined(
                    (it["tid"], 0, max(it["begin_ns"], window[1]), min(it["end_ns"], window[3]))
                    for it in queried.of("interval")
                    if (it["model"], it["certainty"]) == ("thread", certainty)
                ),
            )
