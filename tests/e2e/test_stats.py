"""`stats`, held to what babeltrace2 prints."""

import functools
import shutil
import sqlite3
import subprocess
import unittest
from collections import defaultdict

from harness import RECORDING, ROOT, SHARED, gapwatch, needs_shared, scratch, stored, unpack
from sandbox import Sandbox
from stays import Stay, broken_bounds, grouped, inexact, read_events, restore, stays_of

MODELS = ROOT / "configs/models"
LATE = ROOT / "recordings/late/kernel"
QUESTIONS = [("wakeup", "thread"), ("first_run", "thread"), ("syscall", "name"), ("syscall", "thread")]
QUESTIONS += [("irq", "name"), ("softirq", "name"), ("softirq", "key")]
STAMPS_APART_NS = 50_000  # Each session stamps an event by itself.


@functools.cache
def own_twin():
    folder = scratch()
    subprocess.run(["tar", "--zstd", "-xf", ROOT / "tests/data/twin.tar.zst", "-C", folder], check=True)
    return folder


def stats(*arguments):
    return gapwatch("stats", "--json", *arguments)


class Figures(unittest.TestCase):
    def faults(self, store, truth, find):
        """Yields what `find` says of each question that the truth has stays for."""
        self.assertTrue(truth["wakeup"])
        for of, by in QUESTIONS:
            if truth[of]:
                records = stats(store, "--of", of, "--by", by).of("stats")
                self.assertTrue(records, of)
                yield from ((of, by, *fault) for fault in find(records, grouped(truth[of], by), by))

    def assert_exact(self, trace):
        self.assertEqual(list(self.faults(stored(trace), stays_of(read_events(trace)), inexact)), [])

    def assert_twin_holds(self, twin):
        truth = stays_of(restore(read_events(twin / "lossy"), read_events(twin / "full")))
        allowing = functools.partial(broken_bounds, slack_ns=STAMPS_APART_NS)
        self.assertEqual(list(self.faults(stored(twin / "lossy"), truth, allowing)), [])
        return truth

    def test_with_no_loss_counts_and_maxima_are_exact(self):
        for trace in (own_twin() / "full", LATE):
            with self.subTest(trace.name):
                self.assert_exact(trace)

    def test_with_a_quarter_lost_every_bound_holds(self):
        self.assert_twin_holds(own_twin())

    def test_the_slowest_are_the_true_ones(self):
        waits = sorted(stays_of(read_events(LATE))["wakeup"], key=lambda stay: stay.begin - stay.end)
        found = stats(LATE, "--slowest", 20).of("slow")
        self.assertEqual([Stay(it["tid"], None, None, it["begin_ns"], it["end_ns"]) for it in found], waits[:20])
        self.assertEqual({it["certainty"] for it in found}, {"certain"})

    def test_a_store_of_format_1_answers_what_it_can(self):
        old = scratch() / "old.db"
        subprocess.run(["zstd", "-qd", ROOT / "tests/data/stores/format-1.db.zst", "-o", old], check=True)
        for of, by in (("wakeup", "thread"), ("syscall", "name")):
            new = {it[{"thread": "tid"}.get(by, by)]: it for it in stats(stored(RECORDING), "--of", of).of("stats")}
            found = stats(old, "--of", of, "--source", "*/*").of("stats")
            sure, all_sure = (sum(it["count"]["min"] for it in records) for records in (found, new.values()))
            self.assertGreater(sure, 0.8 * all_sure)
            for record in found:
                for name in ("count", "p50_ns", "max_ns") if record["count"]["min"] else ():
                    was, now = record[name], new[record[{"thread": "tid"}.get(by, by)]][name]
                    self.assertLessEqual(max(was["min"], now["min"]), min(was["max"], now["max"]), record)

    @needs_shared
    def test_published_traces_are_exact(self):
        for name in ("wget", "arm32"):
            with self.subTest(name):
                self.assert_exact(unpack("public", name))

    @needs_shared
    def test_lossless_twins_are_exact(self):
        for name in ("forks", "scheduler-only"):
            with self.subTest(name):
                self.assert_exact(unpack("twins", name) / "full")

    @needs_shared
    def test_a_loss_of_3_percent_leaves_narrow_bounds_and_points_at_the_worst_wait(self):
        twin = unpack("twins", "periodic")
        worst = max(self.assert_twin_holds(twin)["wakeup"], key=lambda stay: stay.end - stay.begin)
        found = stats(stored(twin / "lossy"), "--tid", worst.tid, "--slowest", 3)
        (figures,), first = found.of("stats"), found.of("slow")[0]
        self.assertLess(figures["p50_ns"]["max"], 2.2 * figures["p50_ns"]["min"])
        self.assertEqual(first["certainty"], "possible")
        self.assertTrue(first["gap"] and first["begin_ns"] <= worst.begin and worst.end <= first["end_ns"])

    @needs_shared
    def test_every_bound_holds_where_events_were_cut(self):
        cut = scratch()
        subprocess.run([SHARED / "tools/cut-events", unpack("twins", "periodic") / "full", cut, "3"], check=True)
        truth = stays_of(read_events(unpack("twins", "periodic") / "full"))
        self.assertEqual(list(self.faults(stored(cut / "lossy"), truth, broken_bounds)), [])

    @needs_shared
    def test_a_recorder_brings_back_the_worst_wait(self):
        twin = unpack("twins", "periodic-recorder")
        worst = max(stays_of(read_events(twin / "full"))["wakeup"], key=lambda stay: stay.end - stay.begin)
        (found,) = stats(twin / "lossy", "--recorder", twin / "recorder", "--tid", worst.tid, "--slowest", 1).of("slow")
        self.assertEqual(found["certainty"], "recovered")
        self.assertAlmostEqual(found["duration_ns"]["max"], worst.end - worst.begin, delta=STAMPS_APART_NS)


class Models(unittest.TestCase):
    @needs_shared
    def test_ros2_callbacks_go_by_their_symbols(self):
        trace, symbols, begun, lengths = unpack("public", "ros2"), {}, {}, defaultdict(list)
        for event in read_events(trace):
            if event.name == "ros2:rclcpp_callback_register":
                symbols[event.field("vpid"), event.field("callback")] = event.fields.split('symbol = "')[1][:-3]
            elif event.name == "ros2:callback_start":
                begun[event.field("vtid"), event.field("callback")] = event.time
            elif event.name == "ros2:callback_end":
                begin = begun.pop((event.field("vtid"), event.field("callback")))
                lengths[symbols[event.field("vpid"), event.field("callback")]].append(event.time - begin)
        found = stats(trace, "--model", MODELS / "ros2-callback.yaml", "--of", "ros2_callback", "--name", "running")
        self.assertEqual(list(inexact(found.of("stats"), lengths, "name")), [])

    def test_functions_go_by_their_binary_and_offset(self):
        box = Sandbox()
        self.addCleanup(box.__exit__)
        source, program = box.folder / "calls.c", box.folder / "calls"
        source.write_text("void leaf(void) {} int main(void) { for (int i = 0; i < 7; i++) leaf(); }")
        subprocess.run(["cc", "-fPIE", "-pie", "-finstrument-functions", source, "-o", program], check=True)
        box.start_session_daemon()
        box.lttng("create", "calls", f"--output={box.traces}")
        box.lttng("enable-event", "-u", "lttng_ust_cyg_profile:*,lttng_ust_statedump:bin_info")
        box.lttng("add-context", "-u", "-t", "vtid", "-t", "vpid")
        box.lttng("start")
        for _ in range(2):
            box.start_private(["env", "LD_PRELOAD=liblttng-ust-cyg-profile.so.1", program]).wait(60)
        box.lttng("destroy")
        rows = (line.split() for line in subprocess.check_output(["nm", program], text=True).splitlines())
        names = {row[2]: f"calls+{int(row[0], 16):#x}" for row in rows if len(row) == 3}
        found = stats(box.traces, "--model", MODELS / "function.yaml", "--of", "function").of("stats")
        self.assertEqual({it["name"]: it["count"]["max"] for it in found}, {names["main"]: 2, names["leaf"]: 14})


class Asking(unittest.TestCase):
    def test_a_folder_answers_as_its_store_does_and_leaves_nothing_behind(self):
        folder = scratch()
        direct = gapwatch("stats", RECORDING, "--slowest", 3, "--histogram", env={"TMPDIR": folder})
        self.assertEqual((direct.status, list(folder.iterdir())), (0, []))
        self.assertEqual(direct.text, gapwatch("stats", stored(RECORDING), "--slowest", 3, "--histogram").text)
        for words in ("at least", "at most", "the gap at", "##"):
            self.assertIn(words, direct.text)

    def test_a_session_that_may_hide_events_gets_estimates_and_no_bounds(self):
        found = stats(LATE, "--partial", "--comm", "control")
        (doubted,), (exact,) = found.of("stats"), stats(stored(LATE), "--comm", "control").of("stats")
        self.assertEqual(doubted["max_ns"], {"min": 0, "estimate": exact["max_ns"]["max"], "max": None})
        self.assertEqual((doubted["count"]["min"], doubted["count"]["max"]), (0, None))
        self.assertIn("have no bounds", found.stderr)

    def test_a_trace_that_cannot_be_read_in_full_is_status_2(self):
        trace = shutil.copytree(LATE, scratch() / "cut")
        stream = max(trace.glob("chan*"), key=lambda path: path.stat().st_size)
        stream.write_bytes(stream.read_bytes()[:-5000])
        self.assertEqual(stats(trace).status, 2)

    def test_a_bad_question_is_refused(self):
        cases = {
            "--comm contrl": 'no thread has a name that matches "contrl"',
            "--tid 99999": "no thread with the id 99999",
            "--of wakeups": 'no "wakeups" to measure; the input has wakeup,',
            "--of syscall --name fsnyc": 'no system call that matches "fsnyc"',
            "--of softirq --by thread": "are not threads",
            "--by key": "with no key",
            "--by cpu": "not thread, name or key",
            "--slowest 0": "--slowest",
            "another": "one store or trace folder",
        }
        for options, message in cases.items():
            with self.subTest(options):
                run = stats(stored(LATE), *options.split())
                self.assertEqual((run.status, run.lines), (2, []))
                self.assertIn(message, run.stderr)
        for path, message in ((scratch() / "absent", "give a store or a trace folder"), (scratch(), "no trace")):
            self.assertRegex(stats(path).stderr.lower(), f"^[^\n]*({message}|metadata)[^\n]*\n$")

    def test_a_damaged_digest_is_an_error(self):
        store = shutil.copy(stored(LATE), scratch())
        with sqlite3.connect(store) as database:
            database.execute(
                "INSERT INTO digests SELECT NULL, trace_id, 0, id, 'wakeup', begin_ns, end_ns, x'ff', x'0101'"
                " FROM segments"
            )
        database.close()
        run = stats(store)
        self.assertEqual((run.status, run.lines), (2, []))
        self.assertIn("a digest", run.stderr)
