"""`why`, `stats`, `check`, `query` and the alerts tell one story, of each source by itself."""

import re
import subprocess
import unittest

from harness import RECORDING, ROOT, gapwatch, needs_shared, scratch, stored, unpack

BOTH, LATE = ROOT / "recordings", ROOT / "recordings/late"
CLOCK = r"\d\d:\d\d:\d\d\.\d{6}"


def ask(command, folder, kind, *options):
    return gapwatch(command, "--json", stored(folder), *options).of(kind)


def words(command, folder, *options):
    return gapwatch(command, stored(folder), *options).text


class Sources(unittest.TestCase):
    def test_each_has_the_figures_that_it_has_alone(self):
        for options in (["--of=wakeup"], ["--of=syscall", "--by=thread"], ["--of=softirq"], ["--comm=rcu_preempt"]):
            alone = [it for folder in (LATE, RECORDING) for it in ask("stats", folder, "stats", *options)]
            self.assertCountEqual(ask("stats", BOTH, "stats", *options), alone, options)

    def test_each_is_checked_as_it_is_alone(self):
        for limit in ("wakeup:rcu_preempt<15ms", "wakeup:rcu_preempt<10ms", "wakeup:*<1ms", "syscall:read<1s"):
            alone = [it for folder in (LATE, RECORDING) for it in ask("check", folder, "check", "--limit", limit)]
            self.assertCountEqual(ask("check", BOTH, "check", "--limit", limit), alone, limit)
        self.assertEqual(*(ask("check", it, "check", "--limit=wakeup:server<1ms")[-1] for it in (BOTH, LATE)))

    def test_another_s_gaps_are_not_put_down_to_a_whole_one(self):
        run = gapwatch("why", "--json", stored(BOTH))
        self.assertEqual(run.of("explanation"), ask("why", LATE, "explanation"))
        self.assertIn("guest/lossy may hide a longer wake-up", run.stderr)

    def test_each_is_compared_with_its_namesake(self):
        both, *alone = (
            [it for it in ask("check", folder, "check", "--baseline", stored(folder))[2:] if "value_ns" in it]
            for folder in (BOTH, LATE, RECORDING)
        )
        self.assertCountEqual(both, sum(alone, []))

    def test_a_time_of_day_is_found_in_the_earlier_one(self):
        time = re.search(CLOCK, words("why", RECORDING))[0]
        self.assertEqual(*(ask("why", it, "explanation", "--tid=170", "--at", time) for it in (BOTH, RECORDING)))


class Worst(unittest.TestCase):
    def assert_one_figure(self, folder, most):
        groups = {it["tid"]: it["max_ns"] for it in ask("stats", folder, "stats", "--top", most) if it["max_ns"]["min"]}
        chosen = ("--tid", ",".join(map(str, groups)))
        rows = {it["tid"]: it["after_sleep_ns"] for it in ask("query", folder, "latency", "--latency", *chosen)}
        whys = {it["tid"]: it for it in ask("why", folder, "explanation", *chosen)}
        checks = ask("check", folder, "check", *(f"--limit=wakeup:{tid}<1ns" for tid in groups))[2:]
        for (tid, figure), check in zip(groups.items(), checks, strict=True):
            why = whys[tid]
            self.assertEqual(why["least_ns"], figure["min"])
            self.assertEqual(why["possible_ns"] or why["duration_ns"], figure["max"])
            self.assertEqual(rows[tid], {"certain": figure["min"], "possible": figure["max"]})
            self.assertEqual(check["value_ns"], figure)
        return groups

    def test_every_command_gives_one_figure(self):
        self.assertEqual(round(self.assert_one_figure(RECORDING, 20)[15]["max"], -4), 12_730_000)
        self.assertRegex(words("query", RECORDING, "--latency").splitlines()[1], r"\(170\) +9.64 ms +10.31 ms")

    @needs_shared
    def test_first_runs_and_waits_after_a_lost_sleep_are_not_the_worst(self):
        folder = unpack("twins", "forks") / "lossy"
        self.assert_one_figure(folder, 5)
        self.assertIn("seen: 17.11 ms, of rcu_preempt", gapwatch("analyze", folder).text)
        self.assertIn("latency of 17.11 ms", words("why", folder))
        self.assertIn(" 17.11 ms", words("query", folder, "--latency").splitlines()[1])

    def test_threads_that_shared_an_id_have_a_figure_each(self):
        trace = scratch() / "trace"
        subprocess.run([ROOT / "build-test/tests/synthesize", trace, "2", "20", "200000", "lossless"], check=True)
        rows = ask("query", trace, "latency", "--latency", "--limit=20")
        self.assertLess(len({it["tid"] for it in rows}), len(rows))
        self.assertEqual(len({(it["tid"], it["after_sleep_ns"]["certain"]) for it in rows}), len(rows))
        for row in rows:
            self.assertLessEqual(row["after_sleep_ns"]["certain"], row["wakeup_latency_ns"]["certain"])
        (worst,) = ask("stats", trace, "slow", "--slowest=1")
        self.assertEqual(max(it["after_sleep_ns"]["certain"] for it in rows), worst["duration_ns"]["min"])

    def test_a_warning_has_the_bound_that_the_slowest_start_with(self):
        for options in ([], ["--of=syscall", "--name=write"]):
            (why,), slowest = ask("why", RECORDING, "explanation", *options), ["--slowest=5", *options]
            self.assertEqual(why["possible_ns"], ask("stats", RECORDING, "slow", *slowest)[0]["duration_ns"]["max"])
            groups = ask("stats", RECORDING, "stats", *options)
            self.assertEqual(why["possible_ns"], max(it["max_ns"]["max"] for it in groups))
            self.assertIn("Gaps may hide a longer", words("why", RECORDING, *options))

    def test_a_wait_that_runs_into_a_gap_is_among_those_that_happened(self):
        (seen,) = (it for it in ask("stats", RECORDING, "slow", "--slowest=1") if it["certainty"] != "possible")
        self.assertEqual((seen["tid"], seen["duration_ns"]["min"], seen["certainty"]), (170, 9_643_266, "inferred"))

    @needs_shared
    def test_a_call_that_a_gap_hides_is_warned_of(self):
        twin = unpack("twins", "database")
        (why,) = gapwatch("why", "--json", twin / "lossy", "--of=syscall", "--name=f*sync").of("explanation")
        self.assertTrue(why["duration_ns"] < 10_830_000 < why["possible_ns"])

    @needs_shared
    def test_a_trace_with_no_gaps_hides_nothing(self):
        folder = unpack("public", "wget")
        for options in ([], ["--of=syscall"]):
            self.assertNotIn("may hide", words("why", folder, *options))
        verdict = gapwatch("analyze", folder).text
        self.assertRegex(verdict, r"thread 6.2%.*\n  That is no loss: .*\n  Worst wake-up latency: 4.34 ms")

    @needs_shared
    def test_cpus_that_start_late_are_not_put_down_to_sleepers(self):
        verdict = gapwatch("analyze", unpack("public", "snapshot-cafe")).text
        self.assertRegex(verdict, r"cpu 62.1%.*\n  That is no loss: some CPUs")

    @needs_shared
    def test_a_low_share_is_no_loss_only_if_every_event_came_back(self):
        twin = unpack("twins", "periodic-recorder")
        verdict = gapwatch("analyze", twin / "lossy", "--recorder", twin / "recorder").text
        self.assertRegex(verdict, r"thread 30.0%.*\n  That is no loss: ")
        self.assertLessEqual(len(verdict.splitlines()), 12)
        self.assertNotIn("That is no loss", gapwatch("analyze", twin / "lossy").text)


class Times(unittest.TestCase):
    def test_every_command_prints_one_time(self):
        texts = [
            words("why", LATE, "--comm=control"),
            words("stats", LATE, "--comm=control", "--slowest=1"),
            words("query", LATE, "--comm=control", "--latency"),
            words("check", LATE, "--limit=wakeup:control<5ms"),
            gapwatch("analyze", LATE, "--limit=wakeup:control<20ms").text,
        ]
        self.assertEqual({re.search(CLOCK, text)[0][-10:] for text in texts}, {":32.788162"})

    def test_a_printed_time_leads_to_its_stay(self):
        for folder, of in ((LATE, []), (RECORDING, []), (LATE, ["--of=syscall"])):
            times = re.findall(rf"-\d\d ({CLOCK})", words("stats", folder, "--slowest=5", *of))
            for time, slow in zip(times, ask("stats", folder, "slow", "--slowest=5", *of), strict=True):
                (why,) = ask("why", folder, "explanation", "--tid", slow["tid"], "--at", time, *of)
                self.assertEqual((why["begin_ns"], why["end_ns"]), (slow["begin_ns"], slow["end_ns"]))

    def test_a_heading_says_what_the_span_is(self):
        (wait,) = ask("why", LATE, "explanation", "--comm=control")
        for time, what in ((wait["begin_ns"] - 5000, "a sleep and its wake-up"), (wait["end_ns"] + 1, "a run")):
            found = words("why", LATE, "--tid=155", "--at", time)
            self.assertIn(f"(155, real-time priority 50): {what}, lasting", found)

    def test_the_time_of_maybe_late_leads_to_the_possible_wake_up(self):
        alert = " ".join(gapwatch("analyze", RECORDING, "--limit=wakeup:rcu_preempt<10ms").text.split())
        time = re.search(rf"took up to 12.73 ms, at ({CLOCK})", alert)[1]
        found = words("why", RECORDING, "--tid=15", "--at", time)
        self.assertIn("a gap may hide a wake-up latency of up to 12.73 ms", found)
        inside = words("why", RECORDING, "--tid=15", "--at", time[:-5] + "5")
        self.assertIn("Gaps may hide a wake-up, of up to 12.73 ms", inside)
        rows = re.findall(r"% +(.*)", inside)
        self.assertCountEqual(rows, set(rows))
