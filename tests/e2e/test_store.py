"""A store on disk: what it refuses, replaces and removes, and what other programs see in it."""

import json
import sqlite3
import subprocess
import unittest
from contextlib import closing

from harness import MODEL, RECORDING, Output, Watch, analyze, gapwatch, scratch
from sandbox import ROOT, wait_for
from store_case import FIXTURES, SmallDisk, query, sql


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


class Stored(unittest.TestCase):
    def setUp(self):
        self.folder = scratch()
        self.store = self.folder / "a store?#%41.db"

    def fill(self, *arguments):
        return analyze("--records", "all", "--store", self.store, *(arguments or [RECORDING]))

    def test_findings_are_plain_tables_in_one_file(self):
        run = self.fill()
        self.assertEqual((run.stderr, list(contents(self.folder))), ("", [self.store.name]))
        self.assertEqual(sql(self.store, "PRAGMA journal_mode"), [("wal",)])
        for table, kind, columns in (
            ("gaps", "gap", ("id", "cpu", "begin_ns", "end_ns", "events_lost", "cause")),
            ("incoherences", "incoherence", ("time_ns", "model", "tid", "comm", "state", "event", "gap")),
            ("alerts", "alert", ("id", "rule", "status", "severity")),
            ("threads", "thread", ("tid", "comm", "begin_ns", "end_ns")),
        ):
            printed = [tuple(record[column] for column in columns) for record in run.of(kind)]
            self.assertTrue(printed)
            self.assertEqual(sql(self.store, f"SELECT {', '.join(columns)} FROM {table}"), printed)

    def test_the_manual_s_queries_run(self):
        self.fill()
        blocks = (ROOT / "docs/store.md").read_text().split("```sql\n")[1:]
        self.assertTrue(blocks)
        for statement in filter(str.strip, "".join(block.split("```")[0] for block in blocks).split(";")):
            self.assertTrue(sql(self.store, statement), statement)

    def test_what_is_not_a_store_of_this_format_is_refused_untouched(self):
        self.fill()
        sql(self.store, "PRAGMA user_version = 3")
        (self.folder / "notes").write_text("not a database\n" * 100)
        (self.folder / "tiny").write_text("x")
        with closing(sqlite3.connect(self.folder / "other")) as other:
            other.executescript("PRAGMA journal_mode = WAL; CREATE TABLE traces (x)")
        (self.folder / "folder").mkdir()
        before = contents(self.folder)
        for name, cause in (
            (self.store.name, "format 3"),
            ("notes", "not a gapwatch store"),
            ("tiny", "not a gapwatch store"),
            ("other", "SQLite database, but not a gapwatch store"),
            ("folder", "folder|directory"),
            ("no/such/folder", "No such file"),
        ):
            for run in (analyze(RECORDING, "--store", self.folder / name), gapwatch("query", self.folder / name)):
                self.assertEqual((run.status, run.lines), (2, []))
                self.assertRegex(run.stderr, cause)
                self.assertEqual(contents(self.folder), before)

    def test_an_empty_file_becomes_a_store(self):
        self.store.touch()
        self.assertEqual(sorted(self.fill().lines), sorted(query(self.store).lines))

    def test_damage_is_an_error_and_never_a_wrong_record(self):
        printed = set(self.fill().lines)
        sql(self.store, "UPDATE slabs SET data = zeroblob(length(data)) WHERE id = (SELECT min(id) + 3 FROM slabs)")
        run = query(self.store)
        self.assertEqual(run.status, 2)
        self.assertIn("damaged", run.stderr)
        self.assertLess(set(run.lines), printed)

    def test_a_trace_that_is_analysed_again_replaces_itself_but_a_part_does_not(self):
        self.fill(RECORDING, "--from", "+100ms", "--to", "+200ms")
        self.fill()
        whole = self.fill(RECORDING, "--strategy", "thesis")
        self.assertIn("already has more", self.fill(RECORDING, "--to", "+300ms").stderr)
        self.assertEqual(sorted(query(self.store).lines), sorted(whole.lines))

    def test_a_window_whose_records_would_count_twice_is_refused(self):
        first = self.fill(RECORDING, "--from", "+100ms", "--to", "+395ms")
        for start in ("+300ms", "+395ms", "+600ms"):
            run = self.fill(RECORDING, "--from", start)
            self.assertEqual(run.status, 2)
            self.assertIn("they would count twice. Store a part that covers both", run.stderr)
            self.assertEqual(sorted(query(self.store).lines), sorted(first.lines))
        both = self.fill(RECORDING, "--from", "+100ms")
        self.assertEqual(sorted(query(self.store).lines), sorted(both.lines))

    def test_a_limit_does_not_pass_over_a_session_whose_timeline_is_gone(self):
        late = self.fill(ROOT / "recordings/late").summary["source"]
        sql(self.store, "UPDATE segments SET stored_ms = stored_ms - 3 * 86400000")
        self.fill(RECORDING, "--store-detail-age=2d")
        run = gapwatch("check", self.store, "--json", "--max-loss=100%", "--limit=wakeup:*<1000s")
        results = [it["result"] for it in run.of("check") if (it["source"], it["condition"]) == (late, "limit")]
        self.assertEqual(results, ["cannot_tell"])
        self.assertIn(f"retention has removed the timeline of {late}", gapwatch("stats", self.store).stderr)

    def test_the_log_keeps_one_repair_of_an_incoherence_that_is_found_again(self):
        """With a new store, the second run is like one whose predecessor was killed before its first commit."""
        log, repairs = self.folder / "log", []
        for strategy in ("best", "thesis"):
            options = ("--until-end", "--records=incoherence,inferred", "--strategy", strategy, "--output", log)
            run = gapwatch("watch", RECORDING, "--json", "--store", self.folder / strategy, *options)
            repairs.append({it["id"]: it["inferred"] for it in run.of("incoherence")})
        logged = Output(log.read_text().splitlines())
        first, second = repairs
        self.assertEqual({it["id"]: it["inferred"] for it in logged.of("incoherence")}, second | first)
        self.assertEqual(len(logged.of("incoherence")), len(second | first))
        rivals = {link for found in first for link in second.get(found, ())} - set(sum(first.values(), []))
        self.assertTrue(rivals)
        self.assertEqual(rivals & {it["id"] for it in logged.of("inferred")}, set())

    def test_age_takes_detail_and_then_the_rest(self):
        self.fill()
        for table in ("traces", "segments", "sources", "gaps", "incoherences", "threads", "alerts", "summaries"):
            sql(self.store, f"UPDATE {table} SET stored_ms = stored_ms - 3 * 86400000")
        other = (ROOT / "tests/fuzz/pool", "--model", MODEL)
        for ages, kinds in (
            (("--store-detail-age=4d",), {"interval", "inferred", "thread", "gap"}),
            (("--store-detail-age=2d", "--store-max-age=4d"), {"thread", "gap"}),
            (("--store-max-age=2d",), set()),
        ):
            fresh = self.fill(*other, *ages)
            stored = query(self.store)
            left = {
                kind
                for kind in ("interval", "inferred", "thread", "gap")
                if any(record["source"] == "guest/lossy" for record in stored.of(kind))
            }
            self.assertEqual(left, kinds)
        self.assertEqual(sorted(stored.lines), sorted(fresh.lines))

    def test_a_lower_limit_shrinks_the_file_and_keeps_the_gaps(self):
        trace = self.folder / "trace"
        subprocess.run([ROOT / "build-test/tests/synthesize", trace, "2", "20", "300000"], check=True)
        gaps = analyze(trace, "--store", self.store).of("gap")
        self.assertGreater(self.store.stat().st_size, 1.2 * 2**20)
        self.assertIn("at its limit", self.fill(RECORDING, "--store-max-size", "1M").stderr)
        self.assertLessEqual(self.store.stat().st_size, 2**20)
        self.assertCountEqual(query(self.store, "--source", "simulated/host", records="gap").of("gap"), gaps)
        self.assertTrue(query(self.store, "--source", "guest/lossy", records="interval").lines)

    def test_a_second_writer_is_refused_and_readers_are_not(self):
        Watch(self, RECORDING, "--store", self.store).await_record("gap")
        second = self.fill()
        self.assertEqual((second.status, second.lines), (2, []))
        self.assertIn("another gapwatch is writing", second.stderr)
        wait_for(lambda: query(self.store, records="gap").lines, "a stored gap")

    def test_analyze_on_a_full_disk_says_so_and_keeps_what_was_committed(self):
        disk = SmallDisk(self, "1m")
        store = disk.folder / "store"
        first = disk.gapwatch("analyze", "--json", "--records", "all", RECORDING, "--store", store)
        for spare in (0, 40_000):
            disk.fill(spare)
            second = disk.gapwatch("analyze", "--json", ROOT / "tests/fuzz/pool", "--model", MODEL, "--store", store)
            self.assertEqual((second.status, len(second.of("summary"))), (2, 1))
            self.assertRegex(second.stderr, "cannot write the store .*(full|No space)")
            stored = disk.gapwatch("query", "--json", "--records", "all", store)
            self.assertEqual(sorted(stored.lines), sorted(first.lines))

    def test_the_stores_of_earlier_versions_open_and_can_be_added_to(self):
        fixtures = sorted(FIXTURES.glob("format-*.db.zst"))
        self.assertTrue(fixtures)
        for fixture in fixtures:
            self.store.write_bytes(subprocess.check_output(["zstd", "-dc", fixture]))
            printed = subprocess.check_output(["zstd", "-dc", str(fixture).replace(".db.", ".jsonl.")]).splitlines()
            stored = query(self.store).lines
            self.assertEqual(len(stored), len(printed))
            # Records may gain fields.
            for old, new in zip(map(json.loads, printed), map(json.loads, stored)):
                self.assertEqual({key: new[key] for key in old}, old)
            self.assertEqual(sorted(self.fill().lines), sorted(query(self.store, "--source", "guest/lossy").lines))
