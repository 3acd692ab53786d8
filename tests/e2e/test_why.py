"""`why`: planted causes, an independent computation, and what it says when events are lost."""

import subprocess
import unittest
from collections import Counter

from harness import MODEL, RECORDING, analyze, gapwatch, needs_shared, scratch, stored, unpack
from sandbox import ROOT, SHARED
from store_case import FIXTURES
from why_oracle import UNSEEN, Schedule, awaited_runs_of, parts_of

LATE = ROOT / "recordings/late"  # tests/workloads/late.c says what was planted.
KNOWN = ("certain", "recovered")


def why(*arguments):
    return gapwatch("why", "--json", *arguments).of("explanation")


def by_thread(store, tids, *arguments):
    return {it["tid"]: it for it in why(store, "--tid", ",".join(map(str, tids)), *arguments)}


def middle_of(schedule):
    """A span, and the threads whose state is known at its start."""
    begin, end = (schedule.begin + (schedule.end - schedule.begin) * fifths // 5 for fifths in (2, 3))
    return begin, end, [tid for tid, history in list(schedule.threads.items()) if tid and history.at(begin)]


class Planted(unittest.TestCase):
    def explain(self, comm, *arguments):
        (found,) = why(stored(LATE, "--model", MODEL), "--comm", comm, *arguments)
        self.assertEqual((found["comm"], found["certainty"]), (comm, "certain"))
        self.assertGreater(found["parts"][0]["duration_ns"], 0.9 * found["duration_ns"])
        return found, found["parts"][0]

    def test_a_hog_of_higher_priority(self):
        found, first = self.explain("control", "--worst")
        self.assertEqual((first["cause"], first["comm"], first["cpu"]), ("thread", "hog", 1))
        self.assertEqual((first["priority"], found["priority"], found["waker"]["kind"]), (-91, -51, "timer"))

    def test_the_holder_of_a_lock(self):
        _, first = self.explain("waiter", "--of", "syscall")
        self.assertEqual((first["cause"], first["call"], first["awaited"]), ("blocked", "futex", "thread"))
        self.assertEqual([link["comm"] for link in first["chain"]], ["holder"])
        self.assertEqual((first["path"][0]["cause"], first["path"][0]["certainty"]), ("running", "certain"))

    def test_a_chain_of_three_pipes(self):
        _, first = self.explain("sink", "--of", "syscall", "--name", "read")
        self.assertEqual(
            [(link["comm"], link["call"]) for link in first["chain"]],
            [("relay-2", "read"), ("relay-1", "read"), ("source", None)],
        )
        self.assertEqual(sum(step["duration_ns"] for step in first["path"]), first["duration_ns"])

    def test_a_timer_that_interrupts_another_thread(self):
        _, first = self.explain("sleeper", "--of", "syscall")
        self.assertEqual((first["call"], first["awaited"], first["chain"]), ("clock_nanosleep", "timer", []))

    def test_soft_interrupts(self):
        found, first = self.explain("server")
        self.assertEqual((first["cause"], first["name"], found["waker"]["device"]), ("softirq", "NET_RX", "network"))

    def test_a_model_s_thread_is_found_across_pid_namespaces(self):
        store = stored(LATE, "--model", MODEL)
        jobs = gapwatch("query", store, "--json", "--model", "worker").of("interval")
        job = max((it for it in jobs if it["state"] == "working"), key=lambda it: it["end_ns"] - it["begin_ns"])
        (found,) = why(store, "--of", "worker", "--tid", job["tid"])
        self.assertEqual((found["begin_ns"], found["end_ns"]), (job["begin_ns"], job["end_ns"]))
        self.assertNotEqual(found["tid"], job["tid"])
        self.assertEqual((found["comm"], found["certainty"]), ("waiter", "certain"))
        self.assertEqual(found["parts"][0]["chain"][0]["comm"], "holder")

    def test_an_instant_is_widened_to_its_wait(self):
        worst, _ = self.explain("control")
        for time in (worst["begin_ns"], worst["end_ns"] - 1):
            self.assertEqual(self.explain("control", "--at", time)[0], worst)
        call, _ = self.explain("sink", "--of", "syscall")
        sleep, _ = self.explain("sink", "--at", (call["begin_ns"] + call["end_ns"]) // 2)
        self.assertEqual({part["cause"] for part in sleep["parts"]}, {"blocked", "thread"})
        self.assertEqual(parts_of(sleep)["blocked", None, "read"], parts_of(call)["blocked", None, "read"])


class Asking(unittest.TestCase):
    def test_a_folder_and_its_store_give_one_answer_whatever_the_period(self):
        for question in (["--worst"], ["--of", "syscall"], ["--comm", "sink", "--from", "+0s"]):
            self.assertEqual(why(LATE, *question), why(stored(LATE, "--period", "1ms"), *question))

    def test_events_are_those_of_the_span(self):
        run = gapwatch("why", "--json", LATE, "--comm", "server", "--events")
        (found,), events = run.of("explanation"), run.of("event")
        self.assertEqual([events[0]["name"], events[0]["fields"]["comm"]], ["sched_waking", "server"])
        self.assertEqual([events[-1]["time_ns"], events[-1]["fields"]["next_comm"]], [found["end_ns"], "server"])
        self.assertEqual({event["cpu"] for event in events}, {1})
        from_store = gapwatch("why", "--json", stored(LATE), "--comm", "server", "--events-in", LATE)
        self.assertEqual(from_store.lines, run.lines)

    def test_a_question_with_no_answer_is_refused_with_its_reason(self):
        for arguments, reason in (
            (["--comm", "nobody"], '"nobody"'),
            (["--tid", "99999"], "no timeline of the thread 99999"),
            (["--of", "worker"], "load it with --model"),
            (["--of", "irq"], "--of takes"),
            (["--of", "syscall", "--name", "fsync"], "no finished stay"),
            (["--name", "read"], "--name needs --of"),
            (["--at", "+1s"], "choose a thread"),
            (["--comm", "sink", "--at", "+1ms"], "does not show"),
            (["--events"], "--events-in"),
        ):
            with self.subTest(arguments):
                run = gapwatch("why", stored(LATE), *arguments)
                self.assertEqual((run.status, run.lines), (2, []))
                self.assertIn(reason, run.stderr)
        self.assertIn("no scheduler events", gapwatch("why", LATE / "ust").stderr)

    def test_a_timer_is_named_without_the_timer_s_events(self):
        (found,) = why(stored(RECORDING), "--comm", "cyclictest", "--of", "syscall", "--name", "clock_nanosleep")
        self.assertEqual((found["parts"][0]["awaited"], found["waker"]["certainty"]), ("timer", "certain"))

    def test_a_gap_on_the_way_is_named(self):
        gap = max(analyze(RECORDING).gaps, key=lambda gap: gap["end_ns"] - gap["begin_ns"])
        found = why(stored(RECORDING), "--comm", "hackbench", "--from", gap["begin_ns"], "--to", gap["end_ns"])
        self.assertTrue(found)
        for it in found:
            self.assertNotIn(it["certainty"], KNOWN)
            self.assertEqual(sum(parts_of(it).values()), gap["end_ns"] - gap["begin_ns"])
        self.assertTrue(any(gap["id"] in [named["id"] for named in it["gaps"]] for it in found))

    def test_a_store_of_format_1_answers_without_wakers(self):
        store = scratch() / "store"
        store.write_bytes(subprocess.check_output(["zstd", "-dc", FIXTURES / "format-1.db.zst"]))
        (old,), (new,) = (why(it, "--comm", "cyclictest") for it in (store, stored(RECORDING)))
        self.assertEqual(*((it["begin_ns"], it["end_ns"], parts_of(it)) for it in (old, new)))
        self.assertIsNone(old["waker"])


class Independent(unittest.TestCase):
    def assert_agrees(self, folder, *encoding):
        schedule, store = Schedule(folder, *encoding), stored(folder)
        tids = [tid for tid in schedule.threads if tid]
        worst = by_thread(store, tids, "--worst")
        self.assertEqual(set(worst), {tid for tid in tids if schedule.waits[tid]})
        self.assertGreater(len(worst), 10)
        for tid, found in worst.items():
            self.assertEqual((found["begin_ns"], found["end_ns"], found["waker"]["tid"]), schedule.worst(tid))
            self.assertEqual(parts_of(found), schedule.parts(tid, found["begin_ns"], found["end_ns"]))

        begin, end, tids = middle_of(schedule)
        spans = by_thread(store, tids, "--from", begin, "--to", end)
        for tid in tids:
            self.assertEqual(parts_of(spans[tid]), schedule.parts(tid, begin, end), tid)
            expected, (runs, is_whole) = schedule.awaited_runs(tid, begin, end), awaited_runs_of(spans[tid])
            if UNSEEN not in expected:
                self.assertEqual(runs, expected if is_whole else runs & expected, tid)

    def test_the_project_s_recording(self):
        self.assert_agrees(LATE / "kernel")

    @needs_shared
    def test_lossless_twins(self):
        for name in ("periodic", "forks", "scheduler-only"):
            with self.subTest(name):
                self.assert_agrees(unpack("twins", name) / "full")

    @needs_shared
    def test_public_traces(self):
        for name, part, preempted, dead in (
            ("wget", "", 4096, 128),
            ("tracefile-rotation", "", 4096, 128),
            ("cat-kernel-ust", "cat-kernel", 4096, 128),
            ("arm32", "", 1024, 64),
        ):
            with self.subTest(name):
                self.assert_agrees(unpack("public", name) / part, (0, preempted), (dead,))

    @needs_shared
    def test_what_is_called_certain_holds_in_the_uncut_trace(self):
        full, cut = unpack("twins", "forks") / "full", scratch() / "cut"
        subprocess.run([SHARED / "tools/cut-events", full, cut, "10"], check=True, capture_output=True)
        schedule = Schedule(full)
        begin, end, tids = middle_of(schedule)
        times = Counter()
        for tid, found in by_thread(stored(cut / "lossy"), tids, "--from", begin, "--to", end).items():
            self.assertEqual(sum(parts_of(found).values()), end - begin)
            known = parts_of({"parts": [part for part in found["parts"] if part["certainty"] in KNOWN]})
            true = schedule.parts(tid, begin, end)
            # A cause that is vaguer than the truth is still true.
            vague = (("blocked", None, None), ("runnable", None, None))
            named = Counter({key: ns for key, ns in known.items() if key not in vague})
            self.assertEqual(named - true, Counter(), tid)
            times.update(known=sum(named.values()), other=end - begin - sum(known.values()))
        self.assertTrue(times["known"] and times["other"])


@needs_shared
class Recorded(unittest.TestCase):
    def test_a_recorder_gives_back_the_worst_wait(self):
        twin = unpack("twins", "periodic-recorder")
        (true,), (lossy,) = (why(twin / name, "--comm", "cyclictest") for name in ("full", "lossy"))
        (found,) = why(twin / "lossy", "--recorder", twin / "recorder", "--comm", "cyclictest")
        self.assertLess(lossy["duration_ns"], true["duration_ns"])
        self.assertGreater(lossy["possible_ns"], true["duration_ns"])
        self.assertEqual((found["certainty"], found["tid"]), ("recovered", true["tid"]))
        self.assertEqual(found["parts"][0]["tid"], true["parts"][0]["tid"])
        self.assertAlmostEqual(found["duration_ns"] / true["duration_ns"], 1, delta=0.01)
        self.assertTrue(found["gaps"])

    def test_the_disk_is_found_behind_the_journal(self):
        (found,) = why(unpack("public", "apt"), "--of", "syscall", "--name", "fsync")
        self.assertEqual((found["parts"][0]["awaited"], found["parts"][0]["chain"][0]["comm"]), ("disk", "jbd2/sda1-8"))

    def test_a_ros_2_callback_has_its_symbol(self):
        model = ROOT / "configs/models/ros2-callback.yaml"
        (found,) = why(unpack("public", "ros2"), "--model", model, "--of", "ros2_callback", "--name", "*SourceNode*")
        self.assertRegex(found["name"], "SourceNode")
        self.assertEqual((found["state"], found["certainty"]), ("running", "unknown"))
