"""What gapwatch learns from a session daemon on its own host, and asks of it."""

import contextlib
import os
import re
import shutil
import signal
import time
from pathlib import Path

from alerting import SMALL, SOURCE
from daemon_case import LARGE, DaemonTest, child_named
from harness import paused
from sandbox import ROOT, Sandbox, wait_for
from store_case import query


class Watched(DaemonTest):
    def setUp(self):
        super().setUp()
        self.start_daemons()
        self.live = f"--live=100000 {self.net}"

    def assert_ends_quietly(self, events):
        self.box.lttng("destroy", "s")
        run = self.watch.finish()
        self.assertEqual((run.summary["events"], run.summary["gaps"], run.of("alert")), (events, 0, []), run.stderr)
        self.assertNotIn("only to the user who made it", run.stderr)
        return {interval["certainty"] for interval in run.of("interval")}

    def triggers(self):
        return re.findall(r"- name: (\S+)", self.box.lttng("list-triggers"))

    def test_a_filter_is_known_before_the_backlog_is_read(self):
        rules = (["pool:job_start,pool:job_retry"], ["--filter=job < 50", "pool:job_end"])
        self.configure_session("s", self.live, LARGE, *rules)
        emitted = self.work(70) - sum(2 if job % 7 == 6 else 1 for job in range(50, 70))
        self.attach("--until-end", "--records=all").await_notice("has a filter on pool:job_end")
        self.assertEqual(self.assert_ends_quietly(emitted) - {"unknown"}, {"inferred"})

    def test_a_filter_that_hides_nothing_from_a_model_costs_no_certainty(self):
        rules = (["pool:job_*"], ["--filter=job < 50", "pool:job_end"], ["--filter=workers > 1", "pool:setup"])
        self.configure_session("s", self.live, LARGE, *rules)
        self.attach("--until-end", "--records=all")
        self.assertIn("certain", self.assert_ends_quietly(self.work(70)))

    def test_a_rule_with_an_exclusion_is_read_and_the_daemon_survives(self):
        rules = (["pool:*", "--exclude=pool:job_end,pool:setup"], ["--filter=job < 50", "pool:job_end"])
        self.configure_session("s", self.live, LARGE, *rules)
        emitted = self.work(7)
        self.attach("--until-end").await_notice("has a filter on pool:job_end")
        self.assert_ends_quietly(emitted)
        self.assertEqual(list(self.box.folder.glob("gapwatch-rules-*")), [])

    def test_a_tracker_that_is_set_midway(self):
        self.launch("--model", self.model, "--until-end", self.box.url).await_notice("waiting")
        self.configure_session("s", self.live, LARGE)
        emitted = self.work(70)
        self.watch.await_record("source")
        self.box.lttng("untrack", "-u", "--vpid", "--all")
        self.work(70)
        self.watch.await_notice("tracks only some processes")
        self.box.lttng("track", "-u", "--vpid", "--all")
        self.assert_ends_quietly(emitted + self.work(70))

    def test_programs_start_and_are_traced_while_the_consumer_is_paused(self):
        self.configure_session("s", self.live, LARGE)
        emitted = self.work(1)
        self.box.environment["LTTNG_UST_REGISTER_TIMEOUT"] = "10000"
        with paused(self.consumer()):
            self.attach("--until-end")
            emitted += sum(self.work(70) for _ in range(3))
        self.box.lttng("destroy", "s")
        self.assertEqual(self.watch.finish().summary["events"], emitted)

    def test_a_gapwatch_that_is_suspended_in_a_question_does_not_hold_the_daemon(self):
        """The question is slowed between connecting and asking, where the daemon waits for it."""
        self.configure_session("s", self.live, LARGE)
        self.work(1)
        pause = self.box.folder / "pause"
        self.box.environment |= {
            "LD_PRELOAD": str(shutil.copy(ROOT / "build-test/tests/libpausing-connect.so", self.box.folder)),
            "GAPWATCH_PAUSE_FILE": str(pause),
        }
        self.attach()
        del self.box.environment["LD_PRELOAD"]
        pause.write_text("")
        pause.chmod(0o666)
        wait_for(pause.read_text, "a question")
        os.killpg(self.watch.process.pid, signal.SIGSTOP)
        self.addCleanup(self.watch.process.send_signal, signal.SIGCONT)
        pause.unlink()
        self.assertEqual(self.box.try_lttng("list", "s", seconds=20).returncode, 0)

    def test_a_daemon_that_ends_its_sessions_as_it_goes_is_alerted(self):
        """That is how a killed one looks from LTTng 2.16 on, and a terminated one in any version."""
        self.configure_session("s", self.live, LARGE)
        emitted = self.work(7)
        self.attach("--until-end").await_record("source")
        wait_for(self.triggers, "a trigger")
        self.session_daemon.terminate()
        self.assertIn("session daemon has ended", self.await_alert("session_gone", "firing")["message"])
        self.assertEqual(self.watch.finish().summary["events"], emitted)

    def test_a_session_that_another_viewer_holds_is_alerted_until_it_is_taken(self):
        self.configure_session("s", self.live, LARGE)
        self.work(7)
        holder = self.attach()
        named = self.launch("--rule=session_held.hold=0", f"{self.box.url}/host/{SOURCE}").finish()
        self.assertEqual((named.status, named.of("alert")[0]["rule"]), (2, "session_held"))
        self.launch("--rule=session_held.hold=0", self.box.url)
        self.assertEqual(self.await_alert("session_held", "firing")["source"], SOURCE)
        holder.close()
        self.await_alert("session_held", "resolved")
        self.watch.await_notice("watching")

    def test_many_idle_sessions_are_seldom_asked_and_a_loss_is_still_alerted(self):
        for number in range(19):
            self.box.create_session(f"idle{number}", SMALL, 20_000, events="none")
        self.box.create_session("s", SMALL, 20_000)
        self.work(1)
        self.attach().await_notice("watching", 20)
        io = Path(f"/proc/{self.watch.process.pid}/io")

        def writes_per_second():
            began, before = time.monotonic(), int(re.search(r"syscw: (\d+)", io.read_text())[1])
            time.sleep(1)
            return (int(re.search(r"syscw: (\d+)", io.read_text())[1]) - before) / (time.monotonic() - began)

        wait_for(lambda: writes_per_second() < 20 * 50 * 1.5, "about one poll for each tick", 30)
        self.unread_burst(5000)
        self.assertEqual(self.await_alert("events_lost", "firing")["source"], SOURCE)

    def read_before_the_daemon_answers(self, *commands):
        """Runs jobs with no job_end, and then the commands. The watch finds the incoherence before it hears of them."""
        self.configure_session("s", self.live, LARGE, ["pool:job_start,pool:job_end,pool:job_retry"])
        self.work(7)
        self.attach("--until-end").await_record("source")
        with paused(self.watch.process.pid):
            self.box.lttng("disable-event", "-u", "-c", "jobs", "pool:job_end")
            self.work(3)
            self.box.lttng("stop")
            for command in commands:
                self.box.lttng(*command.split())
            with paused(self.session_daemon.pid):
                self.watch.process.send_signal(signal.SIGCONT)
                self.watch.await_record("incoherence")
                time.sleep(0.5)  # An alert that did not wait would leave at the next tick.

    def test_an_event_that_is_disabled_midway_raises_no_alert(self):
        self.read_before_the_daemon_answers()
        self.watch.await_notice("has disabled pool:job_end")
        self.box.lttng("destroy", "s")
        self.assertEqual(self.watch.finish().of("alert"), [])

    def test_an_incoherence_that_the_daemon_does_not_explain_is_alerted(self):
        self.read_before_the_daemon_answers("enable-event -u -c jobs pool:job_end")
        self.assertIn("pool:job_start", self.await_alert("incoherence", "firing")["message"])

    def hide_a_burst(self, hide, await_noticed, show):
        """One worker runs bursts throughout. No stretch in which some of them went untraced may be certain."""
        self.configure_session("s", self.live, LARGE)
        self.attach("--until-end", "--records", "all", "--listen", 0)
        pool = self.start_work(7, 100_000, 20)
        wait_for(lambda: self.metric("gapwatch_events_total"), "the first events")
        self.box.lttng(*hide.split())
        hidden_ns = time.time_ns()
        await_noticed()
        hidden_ns = (hidden_ns + time.time_ns()) // 2
        before = self.metric("gapwatch_events_total")
        self.box.lttng(*show.split())
        wait_for(lambda: self.metric("gapwatch_events_total") > before, "more events")
        pool.send_signal(signal.SIGUSR1)
        pool.communicate()
        self.box.lttng("destroy", "s")
        across = [it for it in self.watch.finish().of("interval") if it["begin_ns"] <= hidden_ns < it["end_ns"]]
        self.assertTrue(across)
        self.assertNotIn("certain", [it["certainty"] for it in across])

    def test_a_disabled_channel_takes_certainty_away(self):
        def await_noticed():
            self.watch.await_notice("has disabled the channel jobs")

        self.hide_a_burst("disable-channel -u jobs", await_noticed, "enable-channel -u jobs")

    def test_so_does_a_stop_for_as_long_as_it_lasts(self):
        self.hide_a_burst("stop", lambda: time.sleep(0.5), "start")
        self.assertGreater(max(self.watch.summary["certain_share"].values()), 0)

    def test_a_clear_is_no_loss(self):
        self.configure_session("s", self.live, LARGE)
        self.attach("--until-end", "--listen", 0)
        emitted = self.work(70)
        self.await_metric("gapwatch_events_total", emitted)
        # A viewer that fetches the packet which the clear flushes, before it is removed, sees no gap at all.
        with paused(self.watch.process.pid):
            self.box.lttng("clear", "s")
        self.assert_ends_quietly(emitted + self.work(70))
        self.assertEqual({gap["cause"] for gap in self.watch.gaps}, {"cleared"})

    def test_another_daemon_s_session_of_the_same_name_is_not_taken_for_ours(self):
        with Sandbox() as other:
            other.start_relay()
            other.start_session_daemon()
            url = other.create_session("s", LARGE)
            created_s = int(time.time())
            wait_for(lambda: time.time() > created_s + 1.05, "the next second")
            self.configure_session("s", self.live, LARGE, ["--filter=job < 50", "pool:job_*"])
            self.launch("--model", self.model, "--until-end", "--records=all", url).await_notice("watching")
            other.start_pool(1, 1, 70, 0).communicate()
            self.watch.await_record("interval")
            self.watch.await_notice("only to the user who made it")
            self.assertEqual(self.triggers(), [])
            other.lttng("destroy", "s")
            self.assertIn("certain", {interval["certainty"] for interval in self.watch.finish().of("interval")})

    def test_the_daemon_s_count_is_compared_and_one_state_dump_follows_the_losses(self):
        self.configure_session("s", self.live, SMALL)
        self.work(1)
        options = ("--compare-counters", "--regenerate-statedump", "--rule=events_lost.resolve_after=1s")
        self.attach("--listen", 0, *options)
        self.await_metric("gapwatch_events_total", 2)
        for count in (1, 2):
            self.unread_burst(5000)
            self.await_alert("statedump_regenerated", "firing")
            self.await_alert("events_lost", "resolved", count)
        self.work(1)  # A counter can be falsely 0 until the next packet.
        self.box.lttng("stop")
        lost = self.setting("Discarded events")
        self.await_metric("gapwatch_events_lost_total", lost)
        self.await_metric("gapwatch_daemon_events_discarded_total", lost, 'channel="jobs"')
        self.assertIn("\ngapwatch_statedumps_total 1\n", self.metrics())
        self.assertNotIn("has not read", self.watch.stderr)

    def test_triggers_warn_and_are_removed_at_exit_or_by_the_next_run(self):
        channel = "--subbuf-size=4k --num-subbuf=32 --read-timer=60000000 --monitor-timer=20000"
        self.configure_session("s", f"--live=300000 {self.net}", channel)
        self.box.lttng(*"add-trigger --name=theirs --condition=event-rule-matches --type=user --action=notify".split())
        self.work(1)
        killed = self.attach()
        wait_for(lambda: len(self.triggers()) == 2, "a trigger")
        helper = child_named(killed.process, "gw-lttng-ctl")
        os.kill(helper, signal.SIGSTOP)
        killed.process.kill()
        os.kill(helper, signal.SIGKILL)
        killed.finish()
        left, _ = self.triggers()
        self.attach("--rule=buffers_filling.hold=0", "--rule=buffers_filling.threshold=25%")
        wait_for(lambda: set(self.triggers()) - {left, "theirs"}, "a trigger in place of the orphan")
        ours, _ = self.triggers()
        # A helper that is killed is replaced, and so is its trigger.
        with paused(self.watch.process.pid):
            os.kill(child_named(self.watch.process, "gw-lttng-ctl"), signal.SIGKILL)
            self.box.lttng("remove-trigger", ours)
        wait_for(lambda: len(self.triggers()) == 2, "a trigger of the new helper")
        self.work(1000)
        self.assertIn("channel jobs", self.await_alert("buffers_filling", "firing")["message"])
        self.watch.close()
        self.assertEqual(self.triggers(), ["theirs"])


class Counters(DaemonTest):
    def test_the_loss_of_sessions_with_no_relay(self):
        self.launch("--counters", "--listen", 0, "--exclude=other").await_notice("no session daemon answers")
        self.session_daemon = self.box.start_session_daemon()
        self.configure_session("flight", f"--snapshot --output={self.box.traces}", SMALL)
        for name in ("other", "s"):
            self.configure_session(name, f"--output={self.box.traces}", SMALL)
        self.watch.await_notice(f"counters of {SOURCE}")
        self.unread_burst(5000)
        self.work(1)
        self.box.lttng("stop")
        lost = self.setting("Discarded events")
        self.assertGreater(lost, 10_000)
        self.await_metric("gapwatch_events_lost_total", lost, f'source="{SOURCE}"')
        self.shell(self.await_alert("events_lost", "firing")["advice"]["recipe"])
        self.assertGreater(self.setting("Sub-buffer size"), 4096)
        self.box.destroy("s")
        self.watch.await_record("summary", lambda summary: summary["source"] == SOURCE)
        summary = next(summary for summary in self.watch.of("summary") if summary["source"] == SOURCE)
        self.assertEqual((summary["events"], summary["events_lost"]), (None, lost))
        self.assertEqual({(a["rule"], a["source"]) for a in self.watch.of("alert")}, {("events_lost", SOURCE)})

    def test_loss_after_a_resize_is_counted_once(self):
        self.session_daemon = self.box.start_session_daemon()
        self.configure_session("s", f"--output={self.box.traces}", SMALL)
        self.launch("--counters", "--until-end", "s").await_notice("counters of")
        # The steps of a resize, each of which lasts until the watch has seen it.
        for seen, (old, new) in enumerate((("s", "s.resizing"), ("s.resizing", "s")), 2):
            self.configure_session(new, f"--output={self.box.traces}/{seen}", SMALL)
            self.watch.wait_for(lambda: self.watch.stderr.count("counters of") == seen, "the copy")
            self.box.destroy(old)
            self.watch.wait_for(lambda: len(self.watch.of("summary")) == seen - 1, "the old session's end")
        self.unread_burst(5000)
        self.work(1)
        self.box.lttng("stop", "s")
        lost = self.setting("Discarded events")
        self.watch.wait_for(lambda: sum(gap["events_lost"] for gap in self.watch.gaps) >= lost > 0, "the loss")
        self.box.destroy("s")
        self.assertEqual(sum(summary["events_lost"] for summary in self.watch.finish().of("summary")), lost)

    def test_a_restart_counts_only_what_is_new(self):
        self.session_daemon = self.box.start_session_daemon()
        self.configure_session("s", f"--output={self.box.traces}", SMALL)
        store, before = self.box.folder / "store", 0
        for _ in range(2):
            self.unread_burst(5000)
            self.work(1)
            self.box.lttng("stop")
            lost = self.setting("Discarded events")
            self.launch("--counters", "--store", store).await_record("gap")
            self.watch.close()
            earlier = self.watch.summary["earlier"] or {"events_lost": 0}
            self.assertEqual((earlier["events_lost"], self.watch.summary["events_lost"]), (before, lost - before))
            self.assertEqual(query(store, records="summary").summary["events_lost"], lost)
            before = lost
            self.box.lttng("start")

    def test_a_daemon_that_hangs_or_dies_is_alerted(self):
        daemon = self.box.start_session_daemon()
        self.configure_session("s", f"--output={self.box.traces}", LARGE)
        self.launch("--counters", "--rule=stream_stalled.hold=0", "s").await_notice("counters of")
        with contextlib.ExitStack() as later:
            os.kill(daemon.pid, signal.SIGSTOP)
            later.callback(daemon.terminate)
            later.callback(os.kill, daemon.pid, signal.SIGCONT)
            self.await_alert("stream_stalled", "firing")
        self.await_alert("session_gone", "firing")

    def test_what_is_not_a_session_s_name_is_refused(self):
        run = self.launch("--counters", self.box.url).finish()
        self.assertEqual(run.status, 2)
        self.assertIn("takes names of local sessions", run.stderr)
