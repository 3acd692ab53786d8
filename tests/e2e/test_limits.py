"""Limits: `check` on finished traces, and the alerts of `watch` and `analyze`."""

import functools
import json
import re
import shutil
import subprocess
import unittest

from alerting import AlertTest, Receiver, total
from harness import MODEL, RECORDING, ROOT, Watch, analyze, gapwatch, scratch, stored
from replay import Replay
from sandbox import finish_pool
from stays import figures, read_events, stays_of

LATE = ROOT / "recordings/late"  # tests/workloads/late.c says what was planted.


def stored_late():
    return stored(LATE, "--model", MODEL)


@functools.cache
def simulated(seed, stretch=100, events=12000):
    """One run of a simulated workload, with all its times so many times as long."""
    folder = scratch() / "run"
    command = [ROOT / "build-test/tests/synthesize", folder, "2", "6", str(events), "lossless", str(seed)]
    subprocess.run(command, check=True)
    metadata = (folder / "metadata").read_text()
    (folder / "metadata").write_text(metadata.replace("freq = 1000000000", f"freq = {10**9 // stretch}"))
    return folder


def results(*arguments):
    run = gapwatch("check", "--json", *arguments)
    found = [(record["condition"], record["result"]) for record in run.of("check")]
    assert run.status == int(any(result != "pass" for _, result in found)), (run.status, run.stderr)
    return found


def last(*arguments):
    return results(*arguments)[-1][1]


def worst_of_cyclictest():
    return gapwatch("stats", "--json", stored(RECORDING), "--by=name", "--comm=cyclictest").of("stats")[0]["max_ns"]


class Check(unittest.TestCase):
    def test_loss_and_the_number_of_events(self):
        self.assertEqual(results(LATE), [("loss", "pass"), ("events", "pass")])
        self.assertEqual(results(stored(RECORDING)), [("loss", "fail"), ("events", "pass")])
        self.assertEqual(results(stored(RECORDING), "--max-loss=90%")[0], ("loss", "pass"))
        events = analyze(LATE).summary["events"]
        self.assertEqual([last(stored_late(), "--min-events", events + more) for more in (0, 1)], ["pass", "fail"])

    def test_a_window_has_only_its_own_loss_and_events(self):
        quiet = min(gap["begin_ns"] for gap in analyze(RECORDING).of("gap"))
        before = gapwatch("check", "--json", stored(RECORDING), "--to", quiet).of("check")
        self.assertEqual([record["result"] for record in before], ["pass", "pass"])
        self.assertAlmostEqual(before[1]["events"] / analyze("--to", quiet, RECORDING).summary["events"], 1, delta=0.2)

    def test_a_limit_is_judged_to_the_nanosecond(self):
        lengths = [stay.end - stay.begin for stay in stays_of(read_events(LATE / "kernel"))["wakeup"]]
        for name, ns in figures(lengths).items():
            if name != "count":
                limits = [f"--limit=wakeup:*:{name.removesuffix('_ns')}<{ns + more}ns" for more in (0, 1)]
                self.assertEqual(results(stored_late(), *limits)[2:], [("limit", "fail"), ("limit", "pass")], name)

    def test_what_a_gap_may_hide_cannot_be_told(self):
        found = worst_of_cyclictest()
        limits = [f"--limit=wakeup:cyclictest<{ns}ns" for ns in (found["min"], found["max"], found["max"] + 1)]
        self.assertEqual([it[1] for it in results(stored(RECORDING), *limits)[2:]], ["fail", "cannot_tell", "pass"])
        lines = gapwatch("check", stored(RECORDING), *limits).lines
        self.assertEqual([line.split(":")[0] for line in lines], ["FAIL", "PASS", "FAIL", "CANNOT TELL", "PASS"])

    def test_calls_of_one_thread_and_a_model_s_states(self):
        for limit, result in {
            "syscall:futex/waiter<1ms": "fail",
            "syscall:fut*/waiter<10s": "pass",
            "softirq:NET_RX<1us": "fail",
            "worker:working<1ms": "fail",
            "worker:working<10s": "pass",
        }.items():
            self.assertEqual(last(stored_late(), "--limit", limit), result, limit)

    def test_a_wait_that_never_ends_fails(self):
        worst = gapwatch("stats", "--json", stored_late(), "--comm=control", "--slowest=1").of("slow")[0]
        self.assertEqual(last(stored_late(), "--limit=wakeup:control<10ms", "--to", worst["end_ns"] - 1), "fail")

    def test_a_name_that_matches_nothing_is_an_error(self):
        for options, message in {
            "--limit wakeup:contrl<1ms": 'thread that matches "contrl"',
            "--limit syscall:fsync<1ms": 'no system call that matches "fsync"; it has',
            "--limit worker:busy<1ms": 'no state that matches "busy"',
            "--limit latency:control<1ms": 'no "latency" to measure',
            "--limit wakeup:control": "not WHAT:WHO[:FIGURE]<TIME",
            "--limit wakeup:<1ms": "a name is empty",
            "--limit wakeup:control:p95<1ms": '"p95" is not p50, p90, p99 or max',
            "--limit wakeup:control<soon": "soon",
            "--comm contrl": 'matches "contrl"',
            "--baseline absent": 'cannot use the baseline "absent"',
            "--of syscall": "--baseline",
        }.items():
            with self.subTest(options):
                run = gapwatch("check", stored_late(), *options.split())
                self.assertEqual(run.status, 2)
                self.assertIn(message, run.stderr)


class Baseline(unittest.TestCase):
    def test_runs_of_one_workload_pass_and_a_slow_down_of_30_percent_fails(self):
        pairs = [last(stored(simulated(seed)), "--baseline", stored(simulated(seed + 1))) for seed in range(1, 21)]
        self.assertGreaterEqual(pairs.count("pass"), 19)
        slow, usual = simulated(22, 130), simulated(1)
        self.assertEqual(last(slow, "--baseline", usual), "fail")
        self.assertEqual(last(usual, "--baseline", slow), "pass")
        self.assertEqual(last(slow, "--baseline", usual, "--tolerance=60%"), "pass")
        self.assertEqual(last(slow, "--baseline", usual, "--baseline", simulated(23, 130)), "pass")

    def test_in_a_longer_run_a_slow_down_of_30_percent_never_passes_for_chance(self):
        usual = stored(simulated(1, events=50000))
        self.assertEqual({last(simulated(seed, 130, 50000), "--baseline", usual) for seed in range(22, 27)}, {"fail"})

    def test_loss_is_never_taken_for_a_slow_down(self):
        result = last(stored(RECORDING), "--baseline", RECORDING, "--of=syscall", "--name=write")
        self.assertEqual(result, "cannot_tell")

    def test_runs_with_nothing_in_common_cannot_be_compared(self):
        self.assertEqual(last(LATE / "ust", "--baseline", simulated(1)), "cannot_tell")


class Alerts(unittest.TestCase):
    def watch(self, trace, *arguments):
        replay = Replay(trace)
        self.addCleanup(replay.close)
        return Watch(self, "--until-end", *arguments, replay.url).finish()

    def test_a_late_wake_up_reaches_a_webhook_with_its_cause(self):
        receiver, incidents = Receiver(self), scratch()
        limits = ("--limit=wakeup:control<5ms", "--limit=wakeup:sleeper<1s")
        self.watch(LATE / "kernel", *limits, "--webhook", receiver.url, "--incidents", incidents)
        alert = receiver.await_count(2)[0]
        self.assertEqual(receiver.statuses, ["firing", "resolved"])
        self.assertEqual((alert["rule"], alert["severity"]), ("late", "critical"))
        self.assertEqual(alert["subject"], "wakeup:control<5ms")
        self.assertRegex(alert["message"], r"control \(\d+\) took 30.75 ms.* behind hog")
        explanation = alert["explanation"]
        self.assertEqual((explanation["parts"][0]["cause"], explanation["parts"][0]["comm"]), ("thread", "hog"))
        self.assertEqual(sum(part["duration_ns"] for part in explanation["parts"]), alert["end_ns"] - alert["begin_ns"])
        self.assertEqual(alert["tids"], [explanation["tid"]])
        (incident,) = incidents.glob("*-late-*")
        self.assertLessEqual({alert["begin_ns"], alert["end_ns"]}, {event.time for event in read_events(incident)})

    def test_an_alert_resolves_when_its_recording_ends(self):
        run = Watch(self, "--until-end", "--limit=wakeup:control<5ms", LATE).finish()
        self.assertEqual(run.of("alert")[-1]["status"], "resolved")

    def test_the_status_of_analyze_tells_of_its_limits(self):
        for limit, status in {"control<1\u00b5s": 1, "control<1\u00a0s": 0, "contrl<1s": 2}.items():
            self.assertEqual(analyze(LATE, f"--limit=wakeup:{limit}").status, status, limit)
        for limit, status in {"server<1s": 0, "15<20ms": 0, "168<10ms": 1}.items():
            self.assertEqual(analyze(LATE.parent, "--max-loss=50%", f"--limit=wakeup:{limit}").status, status, limit)

    def test_late_and_maybe_late_go_their_own_ways(self):
        pager, chat, config = Receiver(self), Receiver(self), scratch() / "gapwatch.yaml"
        found = worst_of_cyclictest()
        broken, doubted = (f"wakeup:cyclictest<{ns}ns" for ns in (found["min"], found["min"] + 1))
        destinations = [
            {"type": "webhook", "url": pager.url, "min_severity": "critical"},
            {"type": "webhook", "url": chat.url, "rules": ["maybe_late"]},
        ]
        config.write_text(json.dumps({"limits": [broken, doubted], "alerts": {"destinations": destinations}}))
        self.watch(RECORDING, "--config", config)
        self.assertEqual({(it["rule"], it["subject"]) for it in pager.bodies}, {("late", broken)})
        self.assertEqual({it["rule"] for it in chat.bodies}, {"maybe_late"})
        self.assertEqual({it["subject"] for it in chat.bodies}, {broken, doubted})
        self.assertIn("a gap may hide", chat.bodies[0]["message"])

    def test_a_healthy_hour_raises_nothing(self):
        # Its clock ticks 2,000 times as slowly. The metadata is in packets, so each text keeps its length.
        hour = shutil.copytree(LATE / "kernel", scratch() / "hour")
        metadata = (hour / "metadata").read_bytes().replace(b"freq = 1000000000", b"freq =     500000")
        (hour / "metadata").write_bytes(re.sub(rb"(?<=offset = )\d+", lambda it: b"0".ljust(len(it[0])), metadata))
        stays = stays_of(read_events(hour))
        waits, calls = (figures([stay.end - stay.begin for stay in stays[kind]]) for kind in ("wakeup", "syscall"))
        limits = [f"--limit=wakeup:*<{waits['max_ns'] + 1}ns", f"--limit=syscall:*:p90<{calls['p99_ns']}ns"]
        run = self.watch(hour, *limits)
        self.assertGreater(run.summary["end_ns"] - run.summary["begin_ns"], 3600e9)
        self.assertEqual((run.status, run.of("alert")), (0, []))
        limits = [f"--limit=wakeup:*<{waits['max_ns']}ns", f"--limit=syscall:*:p90<{calls['p50_ns']}ns"]
        self.assertEqual(len({alert["subject"] for alert in analyze(hour, *limits).of("alert")}), 2)

    def test_analyze_prints_them_and_explains_a_model_s_stay_from_the_kernel_s_trace(self):
        run = gapwatch("analyze", LATE, "--model", MODEL, "--limit=worker:working<5ms", "--limit=wakeup:contrl<1ms")
        self.assertRegex(" ".join(run.text.split()), r"ALERT .*the state working of worker \d+ took .*holder.*\[late")
        self.assertIn('nothing matched the limit "wakeup:contrl<1ms"', run.stderr)

    def test_a_limit_on_a_model_that_is_not_loaded_is_refused(self):
        for options, message in (((), "a model that --model loads"), (("--model", MODEL), 'no state "busy"')):
            run = gapwatch("watch", "--limit=worker:busy<1ms", *options, LATE)
            self.assertEqual(run.status, 2)
            self.assertIn(message, run.stderr)


class Live(AlertTest):
    def test_an_alert_resolves_by_itself_and_the_histogram_counts_every_stay(self):
        limits = ("--limit=worker:idle<1s", "--limit=worker:working<1h")
        self.follow("--model", MODEL, *limits, channel="--subbuf-size=1M", rules={"late": {"resolve_after": "0"}})
        finish_pool(self.box.start_pool(workers=1, bursts=2, jobs=3, pause_ms=1100))
        alert = self.await_alert("late", "firing")
        self.assertGreater(alert["end_ns"] - alert["begin_ns"], 1e9)
        self.assertEqual((alert["subject"], alert["explanation"]), ("worker:idle<1s", None))
        self.await_metric("gapwatch_limit_duration_seconds_count", 7, "working")
        metrics = self.metrics()
        self.assertEqual(total(metrics, "gapwatch_limit_duration_seconds_bucket", 'idle<1s",le="1"'), 4)
        self.assertEqual(total(metrics, "gapwatch_limit_duration_seconds_bucket", 'idle<1s",le="+Inf"'), 5)
        self.assertEqual(total(metrics, "gapwatch_limit_breaches_total"), 1)
        self.assertEqual(self.await_alert("late", "resolved")["id"], alert["id"])

    def test_a_gap_is_told_once_however_many_threads_come_later(self):
        self.follow("--model", MODEL, "--limit=worker:working<1us", "--limit=worker:idle<1s")
        self.overflow()
        finish_pool(self.box.start_pool(workers=1, bursts=1, jobs=1, pause_ms=0))
        self.await_alert("maybe_late", "firing")
        read, lost = "gapwatch_events_total", "gapwatch_events_lost_total"
        self.watch.wait_for(lambda: self.metric(read) + self.metric(lost) == self.emitted + 2, "every packet")
        counts = [self.await_jobs_of_new_threads() for _ in range(2)]
        self.assertEqual(counts[0], counts[1])

    def await_jobs_of_new_threads(self):
        """Returns the count of stays that a gap may hide, once a job that shows by its length has been judged."""
        name, certain = "gapwatch_limit_breaches_total", 'idle<1s",certainty="certain"'
        before = self.metric(name, certain)
        finish_pool(self.box.start_pool(workers=2, bursts=2, jobs=1, pause_ms=1100))
        self.watch.wait_for(lambda: self.metric(name, certain) >= before + 2, "their pauses")
        return self.metric(name, 'working<1us",certainty="possible"')
