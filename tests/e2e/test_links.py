"""What ties records together: incoherences to their inferred events, gaps to their recoveries, threads to parents."""

import subprocess
import unittest

from harness import RECORDING, analyze, gapwatch, needs_shared, scratch, unpack
from sandbox import ROOT
from store_case import FIXTURES, query, sql


def moves(event, incoherence):
    if incoherence["model"] == "cpu":
        return (event["name"], event["cpu"]) == ("sched_switch", incoherence["key"])
    if incoherence["model"] == "thread":
        return incoherence["tid"] in [event["fields"].get(name) for name in ("tid", "prev_tid", "next_tid")]
    whose = "tid" if incoherence["model"] == "syscall" else "cpu"
    return (event["model"], event[whose]) == (incoherence["model"], incoherence[whose])


class Repairs(unittest.TestCase):
    def assert_linked(self, folder):
        run = analyze("--records", "incoherence,inferred", folder)
        inferred = {event["id"]: event for event in run.of("inferred")}
        self.assertEqual(len(inferred) + len({it["id"] for it in run.of("incoherence")}), len(run.lines))
        self.assertTrue(run.of("incoherence"))
        for found in run.of("incoherence"):
            events = [inferred[id] for id in found["inferred"]]
            self.assertTrue(events and all(moves(event, found) for event in events), found)
            if found["model"] == "cpu":
                self.assertEqual(events[0]["fields"]["prev_tid"], found.get("running_tid", 0))
            elif (found["model"], found["state"]) == ("thread", "blocked"):
                self.assertEqual([event["name"] for event in events].count("sched_wakeup"), 1, found)

    def test_each_incoherence_lists_the_events_that_repair_it(self):
        self.assert_linked(RECORDING)

    @needs_shared
    def test_also_in_long_gaps_and_with_no_gap(self):
        self.assert_linked(unpack("twins", "pipes") / "lossy")
        self.assert_linked(unpack("public", "sched-switch-deleted"))

    def test_a_store_of_format_1_gets_them_when_it_is_migrated(self):
        store, fresh = scratch() / "store", scratch() / "store"
        store.write_bytes(subprocess.check_output(["zstd", "-dc", FIXTURES / "format-1.db.zst"]))
        before = query(store, "--source", "guest/*")
        self.assertEqual({it["inferred"] for it in before.of("incoherence")}, {None})
        self.assertEqual(sql(store, "PRAGMA user_version"), [(1,)])

        self.assertIn("now has format 2", analyze(ROOT / "tests/data/per-channel", "--store", store).stderr)
        after, today = query(store, "--source", "guest/*"), analyze(RECORDING, "--store", fresh)
        self.assertEqual(
            {it["id"]: it["inferred"] for it in after.of("incoherence")},
            {it["id"]: it["inferred"] for it in today.of("incoherence")},
        )
        self.assertEqual(*([line for line in it.lines if '"type":"incoherence"' not in line] for it in (before, after)))
        tables = "SELECT name, sql FROM sqlite_schema ORDER BY name"
        self.assertEqual(sql(store, tables), sql(fresh, tables))
        self.assertEqual(analyze(ROOT / "tests/data/per-channel", "--store", store).stderr, "")


class Others(unittest.TestCase):
    def test_a_thread_has_its_parent_and_its_first_run_apart(self):
        run = analyze("--records", "thread,interval", ROOT / "recordings/late/kernel")
        threads = {it["comm"]: it for it in run.of("thread")}
        self.assertEqual({threads[name]["parent_tid"] for name in ("hog", "sink")}, {threads["late"]["tid"]})
        for thread in threads.values():
            waits = [it for it in run.of("interval") if it["tid"] == thread["tid"] and it["stay"] == "whole"]
            lengths = {
                kind: max((it["end_ns"] - it["begin_ns"] for it in waits if it.get("wait") == kind), default=0)
                for kind in ("wakeup", "first_run")
            }
            if lengths["first_run"]:
                self.assertEqual(thread["after_sleep_ns"], dict.fromkeys(("certain", "possible"), lengths["wakeup"]))
                self.assertEqual(thread["wakeup_latency_ns"]["certain"], max(lengths.values()))

    @needs_shared
    def test_recoveries_are_stored_and_chosen_with_their_gaps(self):
        twin, store = unpack("twins", "short-recorder"), scratch() / "store"
        run = analyze("--records", "all", twin / "lossy", "--recorder", twin / "recorder", "--store", store)
        recoveries = run.of("recovery")
        self.assertGreater(len({it["result"] for it in recoveries}), 1)
        self.assertCountEqual(query(store, records="recovery").of("recovery"), recoveries)
        on_cpu = query(store, "--cpu", "1", records="recovery").of("recovery")
        self.assertCountEqual(on_cpu, [it for it in recoveries if it["cpu"] == 1])
        self.assertEqual(sql(store, "SELECT sum(events_recovered) FROM traces"), [(run.summary["events_recovered"],)])
        self.assertIn("recovery", gapwatch("query", store, "--records", "recovery").text)
