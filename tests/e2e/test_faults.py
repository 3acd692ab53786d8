"""Input past each limit, damage anywhere in a trace, too few descriptors, and the failure of each allocation.

GAPWATCH_FAULTS=all runs the largest inputs too, far more damage, and every allocation instead of a sample."""

import os
import random
import re
import shutil
import subprocess
import threading
import unittest
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from ctf2 import as_ctf2
from harness import GAPWATCH, MODEL, RECORDING, ROOT, TOTALS, Output
from harness import analyze, gapwatch, needs_mounts, scratch, with_mounts
from limits import LIMITS, cap_memory, prepare
from replay import Replay

RUNS_ALL = os.environ.get("GAPWATCH_FAULTS") == "all"
POOL = ROOT / "tests/fuzz/pool"
PER_CHANNEL = ROOT / "tests/data/per-channel"
PACKET_BYTES, HEADER_BYTES = 8192, 84
WHOLE = {"events": 6786, "events_lost": 574, "packets_lost": 0, "gaps": 3}  # Of RECORDING.


def totals(summary):
    return {key: summary[key] for key in TOTALS}


def assert_gaps_add_up(test, run):
    for summary in run.of("summary"):
        gaps = [gap for gap in run.gaps if gap["source"] == summary["source"]]
        test.assertEqual(summary["gaps"], len(gaps))
        for key in ("events_lost", "packets_lost"):
            test.assertEqual(summary[key] or 0, sum(gap[key] or 0 for gap in gaps), key)


class Limits(unittest.TestCase):
    def test_each_refusal_names_its_limit_and_costs_another_trace_nothing(self):
        for limit in LIMITS:
            if RUNS_ALL or not limit.is_large:
                with self.subTest(limit.name):
                    folder = scratch()
                    run = gapwatch(*prepare(limit, folder), "--json", RECORDING)
                    has_models = any(folder.glob("*.yaml"))
                    shutil.rmtree(folder)
                    self.assertEqual(run.status, 2)
                    self.assertIn(limit.message, run.stderr)
                    found = sorted((row["complete"], row["events"]) for row in run.of("summary"))
                    # A bad model is bad usage, so nothing is read.
                    self.assertEqual(found, [] if has_models else [(False, 0), (True, WHOLE["events"])])
                    for summary in run.of("summary"):
                        self.assertTrue(totals(summary) == WHOLE or summary["verdict"] == "unverifiable", summary)

    def test_threads_that_memory_has_no_room_for_cost_certainty_and_no_count(self):
        trace = scratch() / "trace"
        self.addCleanup(shutil.rmtree, trace)
        subprocess.run([ROOT / "build/tests/synthesize", trace, "8", "2000000", "4000000"], check=True)
        # The sanitizers cannot start under a cap.
        command = [ROOT / "build/gapwatch", "analyze", "--json", "--records=summary", trace]
        free, capped = (
            subprocess.run(command, capture_output=True, text=True, preexec_fn=cap) for cap in (None, cap_memory)
        )
        self.assertEqual((free.returncode, capped.returncode), (1, 2), capped.stderr)
        self.assertIn("or has memory for", capped.stderr)
        self.assertEqual(Output([capped.stdout]).totals, Output([free.stdout]).totals)

    @needs_mounts
    def test_a_control_group_caps_the_threads_too(self):
        trace = scratch() / "trace"
        self.addCleanup(shutil.rmtree, trace)
        subprocess.run([ROOT / "build/tests/synthesize", trace, "8", "300000", "600000"], check=True)
        # The files of a group that is nearly full, since a test cannot count on being allowed to make a real one.
        group = "mount -t tmpfs group /sys/fs/cgroup; cd /sys/fs/cgroup; mkdir memory"
        group += "; echo 9000000 | tee memory.max >memory/memory.limit_in_bytes"
        free, capped = (
            subprocess.run([program, "analyze", "--json", "--records=summary", trace], capture_output=True, text=True)
            for program in (ROOT / "build/gapwatch", with_mounts(group))
        )
        self.assertEqual((free.returncode, capped.returncode), (1, 2), capped.stderr)
        self.assertIn("or has memory for", capped.stderr)
        self.assertEqual(Output([capped.stdout]).totals, Output([free.stdout]).totals)


def damage(data, chance):
    """Cuts the bytes short, or flips a few or many bits, often in a packet's header."""
    if chance.random() < 0.3:
        return data[: chance.randrange(len(data))]
    data = bytearray(data)
    for _ in range(chance.choice((1, 3, 100))):
        at = chance.randrange(len(data))
        data[at if chance.random() < 0.5 else at - at % PACKET_BYTES + at % HEADER_BYTES] ^= 1 << chance.randrange(8)
    return data


def side_by_side(function, items):
    """Most of a watch's time is spent waiting for the files to settle."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))


def read_damaged(trace, name, count, *others):
    """Yields what `analyze` and `watch` make of copies of a trace in which one file is damaged."""
    chance, data, copies = random.Random(name), (trace / name).read_bytes(), []
    for _ in range(count):
        copies.append(shutil.copytree(trace, scratch() / "trace"))
        # In metadata, what comes first matters most.
        head = chance.choice((PACKET_BYTES, len(data))) if name == "metadata" else len(data)
        damaged = damage(data[:head], chance)
        (copies[-1] / name).write_bytes(damaged + (data[head:] if len(damaged) == head else b""))
    for command in (["analyze", "--records=all"], ["watch", "--until-end"]):
        yield from side_by_side(lambda copy: gapwatch(*command, "--json", copy, *others), copies)
    side_by_side(shutil.rmtree, copies)


def losses(run, cpu):
    return [(gap["id"], gap["events_lost"], gap["packets_lost"]) for gap in run.gaps if gap["cpu"] == cpu]


class Damage(unittest.TestCase):
    def test_the_other_stream_is_still_reported(self):
        whole = analyze(RECORDING)
        for cpu in (0, 1):
            name = f"channel0_{cpu}"
            alone = analyze(shutil.copytree(RECORDING, scratch() / "trace", ignore=shutil.ignore_patterns(name)))
            others = losses(whole, 1 - cpu)
            for number, run in enumerate(read_damaged(RECORDING, name, 150 if RUNS_ALL else 4)):
                with self.subTest(name, number=number):
                    self.assertGreaterEqual(run.summary["events"], alone.summary["events"])
                    self.assertEqual(losses(run, 1 - cpu), others)
                    assert_gaps_add_up(self, run)
                    # CTF has no checksums, so a flipped bit in the counter can change this stream's own loss unseen.
                    if run.summary["complete"] and run.summary["events_lost_exact"]:
                        self.assertEqual(run.summary["events"], WHOLE["events"])

    def test_the_other_trace_is_still_reported(self):
        expected = analyze(POOL).totals
        for version, trace in enumerate((RECORDING, as_ctf2(RECORDING)), 1):
            for number, run in enumerate(read_damaged(trace, "metadata", 100 if RUNS_ALL else 3, POOL)):
                with self.subTest(version=version, number=number):
                    (summary,) = (row for row in run.of("summary") if row["source"] == "vm/pool")
                    self.assertEqual((totals(summary), summary["complete"]), (expected, True))
                    assert_gaps_add_up(self, run)

    def test_a_false_size_costs_one_packet(self):
        trace = shutil.copytree(RECORDING, scratch() / "trace")
        data = bytearray((trace / "channel0_1").read_bytes())
        data[2 * PACKET_BYTES + 59] ^= 1
        (trace / "channel0_1").write_bytes(data)
        run = analyze(trace)
        self.assertIn("is damaged at byte 16384: the packet's size", run.stderr)
        self.assertEqual([gap["packets_lost"] for gap in run.gaps if gap["cause"] == "undecodable"], [1])
        (trace / "channel0_1").write_bytes(data[: 2 * PACKET_BYTES] + data[3 * PACKET_BYTES :])
        events = len(subprocess.run(["babeltrace2", trace], check=True, capture_output=True).stdout.splitlines())
        self.assertLess(events, WHOLE["events"])
        self.assertEqual(run.totals, WHOLE | {"events": events, "packets_lost": 1, "gaps": 4})


def resolve(arguments, cleanups):
    return [argument(cleanups) if callable(argument) else argument for argument in arguments]


def replayed_url(cleanups):
    return cleanups.enter_context(closing(Replay(RECORDING))).url


class Descriptors(unittest.TestCase):
    """Under each limit on open files, a command does its work or says what it lacks."""

    def outcome(self, limit, arguments):
        """Either "told", or the exit status and the totals of each summary."""
        printed = scratch() / "printed"
        with ExitStack() as cleanups:
            process = subprocess.Popen(
                ["prlimit", f"--nofile={limit}", GAPWATCH, *resolve(arguments, cleanups)],
                env=os.environ | {"ASAN_OPTIONS": "exitcode=99:detect_leaks=0"},
                cwd=scratch(),
                stdin=subprocess.DEVNULL,
                stdout=cleanups.enter_context(printed.open("w")),
                stderr=subprocess.PIPE,
                text=True,
            )
            cleanups.enter_context(process)
            cleanups.callback(process.kill)
            watchdog = threading.Timer(60, process.kill)
            watchdog.start()
            cleanups.callback(watchdog.cancel)
            if any("open files" in line for line in process.stderr):
                return "told"
            return process.wait(), [totals(row) for row in Output(printed.read_text().splitlines()).of("summary")]

    def check(self, expected, *arguments):
        outcomes = side_by_side(lambda limit: self.outcome(limit, arguments), range(4, 24))
        self.assertEqual(outcomes, ["told" if outcome == "told" else expected for outcome in outcomes])
        self.assertIn("told", outcomes)
        self.assertIn(expected, outcomes)

    def test_list(self):
        self.check((0, []), "list", replayed_url)

    def test_watch_of_a_relay(self):
        self.check((1, [WHOLE]), "watch", "--json", "--until-end", "--store=store", replayed_url)

    def test_watch_of_a_folder(self):
        self.check((1, [WHOLE]), "watch", "--json", "--until-end", "--listen=127.0.0.1:0", RECORDING)


class Allocations(unittest.TestCase):
    """Each failure must end in an error that names its cause, or change nothing. It never makes a total false."""

    def run_failing(self, number, arguments):
        environment = {
            "LD_PRELOAD": str(ROOT / "build-test/tests/libfailing-malloc.so"),
            "ASAN_OPTIONS": "exitcode=99:verify_asan_link_order=0:detect_leaks=0",
            "GAPWATCH_FAIL_AT": str(number),
        }
        with ExitStack() as cleanups:
            folder = scratch()
            cleanups.callback(shutil.rmtree, folder)
            done = subprocess.run(
                [GAPWATCH, *resolve(arguments, cleanups)],
                env=os.environ | environment,
                cwd=folder,
                capture_output=True,
                errors="replace",
                timeout=120,
            )
            stored = [len(gapwatch("query", "--json", "--records=all", path).lines) for path in folder.glob("store")]
            exported = [path.read_bytes() for path in folder.glob("export")]
        printed = re.sub(r"net://[\d.:]+", "", done.stdout)
        if arguments[0] in ("analyze", "watch"):
            printed = re.findall(r'{"type":"(?:summary|gap)".*', printed)
        return done, (done.returncode, printed, stored, exported)

    def assert_totals_hold(self, summaries, whole):
        """After an error, a summary has the true totals, or says that it is incomplete and has no more than those."""
        for summary in summaries:
            if summary["complete"]:
                self.assertEqual(totals(summary), totals(whole))
            else:
                self.assertFalse(summary["trusted"])
                self.assertLessEqual(summary["events"], whole["events"])
                self.assertLessEqual(summary["events_lost"] or 0, whole["events_lost"])

    def check(self, *arguments, repeats_max=None, is_quick=False):
        done, expected = self.run_failing(0, arguments)
        whole = Output(done.stdout.splitlines())
        self.assertIn(done.returncode, (0, 1), done.stderr[-2000:])
        self.assertNotIn(0, expected[2])
        calls = re.findall(r"^allocation (\d+) (\w+)$", done.stderr, re.MULTILINE)
        by_callers = defaultdict(list)
        for number, callers in calls:
            by_callers[callers].append(int(number))
        chains = list(by_callers.values())
        if RUNS_ALL or is_quick:
            numbers = sorted(number for chain in chains for number in chain[:repeats_max])
        else:
            numbers = [chain[0] for chain in chains[:: len(chains) // 15]]
        errors = 0
        for number, (done, outcome) in zip(numbers, side_by_side(lambda n: self.run_failing(n, arguments), numbers)):
            with self.subTest(number):
                if outcome != expected:
                    self.assertEqual(done.returncode, 2, done.stderr[-2000:])
                    self.assertRegex(done.stderr, "memory|cannot start a thread")
                    if arguments[0] in ("analyze", "watch"):
                        self.assert_totals_hold(Output(done.stdout.splitlines()).of("summary"), whole.summary)
                    errors += 1
        self.assertGreater(errors, len(numbers) / 4)
        if RUNS_ALL:
            print(f"{len(numbers)} of {len(calls)} allocations, {errors} errors ... ", end="", flush=True)

    def test_analyze_with_repair(self):
        trace = scratch() / "trace"
        subprocess.run([ROOT / "build/tests/synthesize", trace, "2", "6", "40000"], check=True)
        self.check("analyze", "--json", "--output=log", trace)

    def test_analyze_of_ctf_2_with_a_model(self):
        self.check("analyze", "--json", "--model", MODEL, PER_CHANNEL)

    def test_analyze_into_a_store(self):
        self.check("analyze", "--json", "--store=store", "--model", MODEL, POOL, repeats_max=1)

    def test_watch_of_a_folder(self):
        self.check("watch", "--json", "--until-end", "--model", MODEL, POOL)

    def test_watch_of_a_relay(self):
        self.check("watch", "--json", "--until-end", replayed_url, repeats_max=1)

    def test_list(self):
        self.check("list", "--json", replayed_url, repeats_max=1, is_quick=True)

    def store(self):
        path = scratch() / "store"
        gapwatch("analyze", "--store", path, RECORDING)
        return path

    def test_query(self):
        self.check("query", "--json", "--records=all", self.store(), repeats_max=1, is_quick=True)

    def test_export(self):
        for form in ("csv", "perfetto"):
            self.check("export", "--format", form, "--output=export", self.store(), repeats_max=1)

    def test_check_config(self):
        self.check("check-config", ROOT / "configs/gapwatch.yaml", repeats_max=1)
