"""Input past each limit, damage anywhere in a trace, and the failure of each allocation.

GAPWATCH_FAULTS=all runs the largest inputs too, far more damage, and every allocation instead of a sample."""

import os
import random
import re
import shutil
import subprocess
import unittest

from ctf2 import as_ctf2
from harness import GAPWATCH, MODEL, RECORDING, ROOT, analyze, gapwatch, scratch
from limits import LIMITS, prepare

RUNS_ALL = os.environ.get("GAPWATCH_FAULTS") == "all"
POOL = ROOT / "tests/fuzz/pool"
PACKET_BYTES, HEADER_BYTES = 8192, 84


class Limits(unittest.TestCase):
    def test_each_refusal_names_its_limit(self):
        for limit in LIMITS:
            if RUNS_ALL or not limit.is_large:
                with self.subTest(limit.name):
                    folder = scratch()
                    run = gapwatch(*prepare(limit, folder))
                    shutil.rmtree(folder)
                    self.assertEqual(run.status, 2)
                    self.assertIn(limit.message, run.stderr)


def damage(data, chance):
    """Cuts the bytes short, or flips a few or many bits, often in a packet's header."""
    if chance.random() < 0.3:
        return data[: chance.randrange(len(data))]
    data = bytearray(data)
    for _ in range(chance.choice((1, 3, 100))):
        at = chance.randrange(len(data))
        data[at if chance.random() < 0.5 else at - at % PACKET_BYTES + at % HEADER_BYTES] ^= 1 << chance.randrange(8)
    return data


class Damage(unittest.TestCase):
    def test_the_other_stream_is_still_reported(self):
        chance, trace = random.Random(1), shutil.copytree(RECORDING, scratch() / "trace")
        whole = analyze(RECORDING)
        for cpu in (0, 1):
            stream = trace / f"channel0_{cpu}"
            data = stream.read_bytes()
            stream.unlink()
            alone = analyze(trace).summary["events"]
            for number in range(300 if RUNS_ALL else 6):
                with self.subTest(cpu=cpu, number=number):
                    stream.write_bytes(damage(data, chance))
                    run = analyze("--records", "all", trace)
                    self.assertGreaterEqual(run.summary["events"], alone)
                    others = {gap["id"] for gap in whole.gaps if gap["cpu"] != cpu}
                    self.assertLessEqual(others, {gap["id"] for gap in run.gaps})
            stream.write_bytes(data)

    def test_the_other_trace_is_still_reported(self):
        chance, events = random.Random(2), analyze(POOL).summary["events"]
        for trace in (shutil.copytree(RECORDING, scratch() / "trace"), as_ctf2(RECORDING)):
            data = (trace / "metadata").read_bytes()
            for number in range(200 if RUNS_ALL else 4):
                with self.subTest(number=number):
                    head = chance.choice((PACKET_BYTES, len(data) - len(data) % PACKET_BYTES))
                    (trace / "metadata").write_bytes(damage(data[:head], chance) + data[head:])
                    summaries = {row["source"]: row for row in analyze("--records", "all", trace, POOL).of("summary")}
                    self.assertEqual((summaries["vm/pool"]["events"], summaries["vm/pool"]["complete"]), (events, True))

    def test_a_false_size_costs_one_packet(self):
        trace = shutil.copytree(RECORDING, scratch() / "trace")
        data = bytearray((trace / "channel0_1").read_bytes())
        data[2 * PACKET_BYTES + 59] ^= 1
        (trace / "channel0_1").write_bytes(data)
        run = analyze(trace)
        self.assertIn("is damaged at byte 16384: the packet's size", run.stderr)
        self.assertEqual([gap["packets_lost"] for gap in run.gaps if gap["cause"] == "undecodable"], [1])


class Allocations(unittest.TestCase):
    """Each failure must end in an error that names memory, or change nothing."""

    def run_failing(self, number, arguments):
        environment = {
            "LD_PRELOAD": str(ROOT / "build-test/tests/formats/libfailing-malloc.so"),
            "ASAN_OPTIONS": "exitcode=99:verify_asan_link_order=0:detect_leaks=0",
            "GAPWATCH_FAIL_AT": str(number),
        }
        folder = scratch()
        done = subprocess.run(
            [os.environ.get("GAPWATCH_FAULTS_PROGRAM", GAPWATCH), *arguments],
            env=os.environ | environment,
            cwd=folder,
            capture_output=True,
            errors="replace",
            timeout=120,
        )
        shutil.rmtree(folder)
        return done, (done.returncode, re.findall(r'{"type":"(?:summary|gap)".*', done.stdout))

    def check(self, *arguments):
        done, expected = self.run_failing(0, arguments)
        self.assertIn(done.returncode, (0, 1), done.stderr[-2000:])
        calls = re.findall(r"^allocation (\d+) (\w+)$", done.stderr, re.MULTILINE)
        # The first call from each chain of callers.
        firsts = sorted({callers: int(number) for number, callers in reversed(calls)}.values())
        numbers = range(1, len(calls) + 1) if RUNS_ALL else firsts[:: len(firsts) // 25]
        errors = 0
        for number in numbers:
            with self.subTest(number):
                done, outcome = self.run_failing(number, arguments)
                if outcome != expected:
                    self.assertEqual(done.returncode, 2, done.stderr[-2000:])
                    self.assertIn("memory", done.stderr)
                    errors += 1
        self.assertGreater(errors, len(numbers) / 4)
        if RUNS_ALL:
            print(f"{len(numbers)} allocations, {errors} errors ... ", end="", flush=True)

    def test_analyze_with_repair(self):
        trace = scratch() / "trace"
        subprocess.run([ROOT / "build/tests/synthesize", trace, "2", "6", "40000"], check=True)
        self.check("analyze", "--json", "--output=log", trace)

    def test_analyze_of_ctf_2_with_a_model(self):
        self.check("analyze", "--json", "--model", MODEL, as_ctf2(POOL))

    def test_watch_of_a_folder(self):
        self.check("watch", "--json", "--until-end", "--model", MODEL, POOL)
