"""A trace is clean, and a stretch certain, only on evidence. The small traces were made for the project, with LTTng
2.13, with perf, or by a script in another producer's layout."""

import functools
import gzip
import shutil
import struct
import subprocess
import unittest

from harness import GAPWATCH, MODEL, RECORDING, ROOT, SHARED, Watch, analyze, gapwatch, needs_shared, scratch
from replay import HUP, NEW_STREAMS, NEW_STREAMS_HUP, NEXT_INDEX, OK, RETRY, Replay, index_packets
from store_case import query, sql

MS = 1_000_000


@functools.cache
def traces():
    folder = scratch()
    subprocess.run(["tar", "--zstd", "-xf", ROOT / "tests/data/evidence.tar.zst", "-C", folder], check=True)
    return folder


def copy_of(trace):
    return shutil.copytree(trace, scratch() / "trace")


class Evidence(unittest.TestCase):
    def read(self, trace, *options):
        """Reads it for a program, in two passes, and for a person, in one. Both must come to the same verdict."""
        run = analyze("--records", "all", *options, traces() / trace)
        person = gapwatch("analyze", *options, traces() / trace)
        run.words = person.text + person.stderr
        self.assertEqual(person.status, run.status)
        self.assertIn(f": {run.summary['verdict']}", person.text)
        self.assert_stored_alike(run, person, *options, traces() / trace)
        return run

    def assert_stored_alike(self, run, person, *arguments):
        """A store takes it in one pass, and again in two if it contradicts itself."""
        store = scratch() / "store"
        storing = gapwatch("analyze", "--store", store, *arguments)
        self.assertEqual((storing.text, storing.stderr, storing.status), (person.text, person.stderr, person.status))
        stored = query(store)
        self.assertEqual(stored.stderr, "")
        for kind in ("source", "gap", "incoherence", "inferred", "interval", "thread", "summary"):
            self.assertEqual(*(sorted(map(str, it.of(kind))) for it in (stored, run)), kind)

    def assert_verdict(self, run, status, verdict, *doubts):
        summary = run.summary
        self.assertEqual((run.status, summary["verdict"], summary["doubts"]), (status, verdict, list(doubts)))
        self.assertEqual(summary["trusted"], status == 0)

    def longest_certain_ns(self, run, state=None):
        rows = (it for it in run.of("interval") if it["certainty"] == "certain" and state in (None, it["state"]))
        return max((it["end_ns"] - it["begin_ns"] for it in rows), default=0)


class Verdicts(Evidence):
    def test_a_trace_with_no_events(self):
        run = self.read("no-events")
        self.assert_verdict(run, 1, "unverifiable", "no_events")
        self.assertIn("Check the names of the enabled events", run.words)

    def test_tracers_that_do_not_count_their_loss(self):
        runs = [self.read("no-counter", "--model", traces() / "no-counter.yaml")]
        runs += [self.read(name) for name in ("perf-converted", "perf-scheduler")]
        for run in runs:
            self.assert_verdict(run, 1, "unverifiable", "loss_uncounted")
            self.assertEqual((run.summary["events_lost"], self.longest_certain_ns(run)), (None, 0))
            self.assertNotIn("lttng ", run.words)
        self.assertEqual(runs[2].summary["source"], "box/perf-scheduler")
        self.assertEqual({it["model"] for it in runs[2].of("interval")}, {"thread", "cpu"})

    def test_a_clock_that_restarts(self):
        run = self.read("clock-restarts")
        self.assert_verdict(run, 1, "unverifiable", "loss_uncounted", "time_backwards")
        self.assertRegex(run.words, r"Time went back by up to \d.* s, so \d+ events")

    def test_a_buffer_that_is_full_at_the_end_gives_a_lower_bound(self):
        run = self.read("full-at-end", "--max-loss", "0.1%")
        self.assert_verdict(run, 1, "damaged", "ended_full")
        self.assertIs(run.summary["events_lost_exact"], False)
        self.assertIn("at least 2 lost", run.words)
        self.assertNotIn("--subbuf-size", run.words)

    def test_a_narrow_counter_wraps(self):
        run = self.read("short-counter")
        self.assertEqual((run.summary["events_lost"], run.summary["advice"]), (600, None))

    def test_what_is_assumed_is_said(self):
        run = self.read("frozen")
        self.assertIn(f"Assumed: {run.summary['assumes']}.", run.words)
        self.assertIsNone(self.read("frozen", "--partial").summary["assumes"])


class Restarts(Evidence):
    def again(self, trace, *options):
        """A second run on the same store reads nothing new, and must judge as the first did."""
        store = scratch() / "store"
        command = ("watch", trace, "--until-end", "--store", store, *options)
        first, second = gapwatch(*command, "--json"), gapwatch(*command, "--json")
        stored = gapwatch("query", store, "--json", "--records", "summary")
        self.assertEqual((first.summary["earlier"], second.summary["events"], second.status), (None, 0, first.status))
        for key in ("verdict", "trusted", "doubts", "complete"):
            self.assertEqual((second.summary[key], stored.summary[key]), (first.summary[key],) * 2, key)
        self.assertEqual(stored.summary, first.summary)
        self.assertLessEqual(second.summary["earlier"].items(), first.summary.items())
        second.words = gapwatch(*command).text
        return second

    def test_loss_stays(self):
        run = self.again(RECORDING)
        self.assert_verdict(run, 1, "damaged")
        self.assertRegex(run.words, r"in earlier runs: [\d,]+ events read, 574 lost")
        self.assertIn("cannot be trusted", run.words)

    def test_doubts_stay(self):
        trace = copy_of(RECORDING)
        (trace / "channel0_0").unlink()
        run = self.again(trace)
        self.assertEqual(run.summary["doubts"], ["cpu_unobserved"])
        self.assertIn("The host has a CPU 0", run.words)
        self.assert_verdict(self.again(traces() / "full-at-end"), 1, "damaged", "ended_full")

    def test_a_clean_trace_stays_clean(self):
        self.assert_verdict(self.again(traces() / "paused"), 0, "clean")


class LossFree(Evidence):
    def ask(self, trace, *options):
        self.store = scratch() / "store"
        self.printed = analyze("--records", "all", "--store", self.store, *options, traces() / trace)
        return gapwatch("query", self.store, "--json", "--loss-free")

    def test_an_unverifiable_trace_has_no_such_stretch(self):
        trace = copy_of(RECORDING)
        (trace / "channel0_0").unlink()
        for each, doubt in ((trace, "cpu_unobserved"), ("perf-scheduler", "loss_uncounted")):
            answer = self.ask(each)
            self.assertEqual((answer.status, answer.lines), (0, []))
            self.assertRegex(answer.stderr, f"cannot show that any stretch is free of loss: .*{doubt}")

    def test_a_pause_is_left_out(self):
        stretches = self.ask("paused", "--model", MODEL).of("loss_free")
        summary = self.printed.summary
        self.assertEqual(len(stretches), summary["counters"]["tracer_pauses"] + 1)
        self.assertEqual((stretches[0]["begin_ns"], stretches[-1]["end_ns"]), (summary["begin_ns"], summary["end_ns"]))
        middle_ns = (stretches[0]["end_ns"] + stretches[1]["begin_ns"]) // 2
        across = [it for it in self.printed.of("interval") if it["begin_ns"] <= middle_ns < it["end_ns"]]
        self.assertTrue(across)
        self.assertNotIn("certain", [it["certainty"] for it in across])

        sql(self.store, "DELETE FROM facts WHERE name GLOB 'trace/*'")
        answer = gapwatch("query", self.store, "--json", "--loss-free")
        self.assertEqual(answer.lines, [])
        self.assertIn("does not say when", answer.stderr)

    def test_so_is_the_time_before_a_stream_whose_first_packets_are_gone(self):
        stream = copy_of(RECORDING) / "channel0_1"
        packets = index_packets(stream.read_bytes())
        _, start, _ = packets[len(packets) // 2]
        stream.write_bytes(stream.read_bytes()[start:])
        first = self.ask(stream.parent).of("loss_free")[0]
        self.assertGreaterEqual(first["begin_ns"], self.printed.summary["begin_ns"] + 10 * MS)
        other = gapwatch("query", self.store, "--json", "--loss-free", "--cpu", 0).of("loss_free")[0]
        self.assertEqual(other["begin_ns"], self.printed.summary["begin_ns"])

    def test_and_the_time_after_a_buffer_filled_for_good(self):
        stream = copy_of(RECORDING) / "channel0_1"
        _, end, _ = index_packets(stream.read_bytes())[3]
        stream.write_bytes(stream.read_bytes()[:end])
        last = self.ask(stream.parent).of("loss_free")[-1]
        self.assertEqual(self.printed.summary["doubts"], ["ended_full"])
        self.assertLess(last["end_ns"], self.printed.summary["end_ns"] - 100 * MS)

    def test_facts_go_with_the_trace_that_is_replaced(self):
        self.ask("paused")
        analyze("--store", self.store, traces() / "paused")
        names = sql(self.store, "SELECT name FROM facts WHERE name GLOB 'trace/*'")
        self.assertCountEqual([name.split("/")[-1] for (name,) in names], ["streams", "unobserved"])


class Streams(Evidence):
    def paused_without(self, change):
        trace = copy_of(traces() / "paused")
        change(trace / "jobs_1")
        return self.read(trace, "--model", MODEL)

    def test_a_stream_that_its_index_lists_must_be_there(self):
        def compress(path):
            path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes()))
            path.unlink()

        for change in (compress, lambda path: path.unlink(), lambda path: path.write_bytes(b"")):
            run = self.paused_without(change)
            self.assert_verdict(run, 2, "unverifiable", "input_unread")
            self.assertIn("jobs_1", run.stderr)
            self.assertEqual(self.longest_certain_ns(run), 0)

    def test_with_no_index_an_empty_file_or_a_higher_cpu_shows_it(self):
        for name, remove in (("jobs_0", True), ("jobs_0", False), ("jobs_1", False)):
            with self.subTest(name=name, remove=remove):
                trace = copy_of(traces() / "paused")
                shutil.rmtree(trace / "index")
                (trace / name).unlink() if remove else (trace / name).write_bytes(b"")
                run = self.read(trace, "--model", MODEL)
                self.assert_verdict(run, 1, "unverifiable", "cpu_unobserved")
                self.assertIn(f"CPU {name[-1]}, and the trace has nothing", run.words)
                self.assertEqual(self.longest_certain_ns(run), 0)

    def test_so_must_its_last_packet(self):
        run = self.paused_without(lambda path: path.write_bytes(path.read_bytes()[:-4096]))
        self.assert_verdict(run, 2, "unverifiable", "input_unread")

    def test_a_spare_copy_beside_it_is_no_fault(self):
        run = self.paused_without(lambda path: path.with_suffix(".gz").write_bytes(gzip.compress(path.read_bytes())))
        self.assert_verdict(run, 0, "clean")

    def test_streams_that_are_all_compressed_are_named(self):
        trace = copy_of(RECORDING)
        subprocess.run(["gzip", *trace.glob("channel*")], check=True)
        run = self.read(trace)
        self.assertEqual(run.status, 2)
        self.assertIn('channel0_0.gz", so its CPU is unobserved; if it is compressed, unpack it', run.stderr)

    def test_a_cpu_that_only_wake_ups_show_is_unobserved(self):
        trace = copy_of(RECORDING)
        (trace / "channel0_0").unlink()
        run = self.read(trace)
        self.assertEqual((run.summary["doubts"], run.summary["unexplained"]), (["cpu_unobserved"], 0))
        self.assertLessEqual(run.summary["certain_share"]["cpu"], 0.5)
        self.assertEqual(self.longest_certain_ns(run, "runnable") + self.longest_certain_ns(run, "blocked"), 0)

    def test_another_session_s_files_are_named_and_left_out(self):
        run = self.read("folder-reused")
        self.assert_verdict(run, 0, "clean")
        self.assertEqual(run.summary["events"], 44)
        self.assertIn('jobs_1_1" and 13 more', run.stderr)

    def test_snapshots_of_lttng_modules_2_14(self):
        run = self.read("snapshots-2.14")
        self.assert_verdict(run, 0, "clean")
        self.assertEqual(run.summary["events"], 90)

    def test_packets_between_snapshots_get_no_advice_to_discard(self):
        folder = scratch()
        for number, keep in enumerate((slice(0, 2), slice(5, None))):
            part = shutil.copytree(RECORDING, folder / f"snapshot-1-20260301-031200-{number}/kernel")
            for path in part.glob("channel*"):
                data = path.read_bytes()
                offsets = [packet.offset for packet in index_packets(data)] + [len(data)]
                path.write_bytes(data[offsets[keep][0] : offsets[keep][-1]])
        run = self.read(folder)
        self.assertIn("overwritten between two snapshots", run.words)
        self.assertNotIn("--discard", run.words)


class Certainty(Evidence):
    def test_a_filter_or_a_tracker_takes_it_from_the_whole_trace(self):
        for name in ("filter", "tracker"):
            run = self.read(f"{name}/lossy")
            self.assert_verdict(run, 1, "damaged")
            self.assertEqual(self.longest_certain_ns(run), 0)
            self.assertEqual({it["cpu_ns"]["min"] for it in run.of("thread")}, {0})
            self.assertIn("Time that is certain: thread 0%, cpu 0%", run.words)

    def test_a_stretch_that_no_recorded_event_closes(self):
        self.assertEqual(self.longest_certain_ns(self.read("user-filter", "--model", MODEL)), 0)
        self.assertEqual(self.longest_certain_ns(self.read("disabled-midway"), "syscall"), 0)

    def test_a_pause_is_not_called_a_gap(self):
        run = gapwatch("check", traces() / "paused", "--model", MODEL, "--limit=worker:idle<200ms")
        self.assertIn("untraced time may hide", " ".join(run.text.split()))
        self.assertNotIn("gap", run.text.replace("gapwatch", ""))

    def test_a_pause_on_disk(self):
        run = self.read("paused", "--model", MODEL)
        self.assert_verdict(run, 0, "clean")
        self.assertTrue(0 < self.longest_certain_ns(run) < 1000 * MS)
        self.assertIn("stopped once", run.words)
        self.assertIn("settings hide some events", self.read("paused", "--model", MODEL, "--partial").words)

    def test_switches_that_are_enabled_and_never_occur(self):
        trace = copy_of(traces() / "seccomp-trap")
        metadata = (trace / "metadata").read_text()
        declared = next(line for line in metadata.splitlines() if '"sched_switch"' in line)
        (trace / "metadata").write_text(
            metadata.replace('"sched_switch"', '"other"') + "\n" + declared.replace("id=0;", "id=99;", 1)
        )
        run = self.read(trace)
        self.assert_verdict(run, 1, "unverifiable", "switches_absent")
        self.assertEqual((run.words.count("sched_switch"), len(run.of("source"))), (1, 1))


class HealthyHosts(Evidence):
    def test_a_frozen_thread(self):
        run = self.read("frozen")
        self.assert_verdict(run, 0, "clean")
        self.assertLess(self.longest_certain_ns(run, "runnable"), MS)

    def test_calls_that_seccomp_traps(self):
        self.assert_verdict(self.read("seccomp-trap"), 0, "clean")

    def test_containers_are_told_apart_or_named(self):
        run = self.read("containers", "--model", MODEL)
        self.assert_verdict(run, 0, "clean")
        threads = {(it["tid"], it["key"]) for it in run.of("interval")}
        self.assertEqual(len(threads), 2 * len({tid for tid, _ in threads}))
        trace = copy_of(traces() / "containers")
        (metadata,) = trace.rglob("metadata")
        metadata.write_bytes(metadata.read_bytes().replace(b"pid_ns", b"ipc_ns"))
        self.assertIn("If it traces containers", self.read(trace, "--model", MODEL).stderr)

    def test_a_cpu_that_lttng_2_15_has_not_used_is_no_stalled_stream(self):
        def never_end(command, reply):
            if command == NEXT_INDEX and reply[56:60] == struct.pack(">I", HUP):
                return reply[:56] + struct.pack(">I", RETRY) + reply[60:]
            return struct.pack(">2I", OK, 0) if command == NEW_STREAMS and reply[3] == NEW_STREAMS_HUP else reply

        trace, config = copy_of(RECORDING), scratch() / "gapwatch.yaml"
        config.write_text("alerts: {rules: {stream_stalled: {hold: 3s}}}")
        (trace / "channel0_2").touch()
        metadata = trace / "metadata"
        metadata.write_bytes(metadata.read_bytes().replace(b"tracer_minor = 13", b"tracer_minor = 15"))
        relay = Replay(trace, never_end)
        self.addCleanup(relay.close)
        watch = Watch(self, "--config", config, relay.url)
        watch.await_record("alert", lambda alert: alert["rule"] == "stream_stalled")
        self.assertIn("from 2 of 3 streams", watch.text)


class Metadata(Evidence):
    def test_the_newest_clock_offset_holds_and_a_rotation_is_no_pause(self):
        run = self.read("clock-corrected")
        self.assertGreater(run.summary["begin_ns"], 10**18)
        self.assertEqual(run.summary["counters"]["tracer_pauses"], 0)
        self.assertIn("all times follow the newest", run.stderr)

    def test_an_id_that_two_events_have_is_named(self):
        run = self.read("same-id-twice")
        self.assertEqual(run.status, 2)
        self.assertIn('its id 0 is also that of the event "a"', run.stderr)

    def test_a_length_in_the_event_header_and_a_trace_with_an_empty_name(self):
        trace = scratch() / "board"
        trace.mkdir()
        (trace / "metadata").write_text(
            """/* CTF 1.8 */
            typealias integer { size = 8; } := u8;
            trace { major = 1; minor = 8; byte_order = le; };
            env { trace_name = ""; };
            stream { event.header := struct { u8 id; u8 timestamp; u8 size; }; };
            event { name = task_in; id = 0; fields := struct { u8 data[stream.event.header.size]; u8 task; }; };
            event { name = task_out; id = 1; fields := struct { u8 task; }; };"""
        )
        (trace / "stream").write_bytes(struct.pack("10B", 0, 10, 2, 99, 99, 7, 1, 30, 0, 7))
        run = self.read(trace, "--model", traces() / "no-counter.yaml")
        self.assertEqual((run.summary["source"], run.summary["events"]), ("unknown/board", 2))
        self.assertEqual([(it["key"], it["begin_ns"], it["end_ns"]) for it in run.of("interval")], [(7, 10, 30)])


@needs_shared
class Shared(unittest.TestCase):
    def test_the_cases_that_are_kept_outside_the_project(self):
        done = subprocess.run([SHARED / "cases/check", GAPWATCH], cwd=ROOT, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
