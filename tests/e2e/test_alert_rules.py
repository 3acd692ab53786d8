"""The alert rules and the metrics, against real LTTng daemons, Prometheus and Alertmanager."""

import os
import re
import shutil
import signal
import subprocess
import time

from alerting import ALERTMANAGER, IS_FULL, SMALL, SOURCE, AlertTest, Receiver, fetch, needs_prometheus, total
from harness import MODEL, RECORDING, ROOT, analyze
from sandbox import finish_pool, wait_for
from test_export import renamed

RULES = ROOT / "configs/prometheus-rules.yaml"


def unless_full(**rules):
    return {} if IS_FULL else rules


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


class Loss(AlertTest):
    def test_a_storm_is_a_handful_of_notifications_that_add_up(self):
        hook = Receiver(self)
        rules = unless_full(loss_sustained={"hold": "500ms"})
        watch = self.follow(destinations=[{"type": "webhook", "url": hook.url}], rules=rules)
        began, wanted = time.monotonic(), 10000 if IS_FULL else 300

        def is_storm_over():
            self.emitted += finish_pool(self.box.start_pool(2, 200, 400, 5))
            is_sustained = IS_FULL or self.metric("gapwatch_alerts_total", "loss_sustained")
            return self.metric("gapwatch_gaps_total") >= wanted and is_sustained

        wait_for(is_storm_over, f"{wanted} gaps", 300)
        seconds = time.monotonic() - began
        self.box.lttng("destroy", "s")
        watch.await_record("summary")
        wait_for(lambda: hook.statuses.count("resolved") == len({body["id"] for body in hook.bodies}), "the ends")

        gaps, told = watch.of("gap"), [body for body in hook.bodies if body["rule"] == "events_lost"]
        ends = [body for body in told if body["status"] == "resolved"]
        self.assertEqual([body["status"] for body in told], ["firing", "resolved"])
        self.assertEqual(sum(end["gap_count"] for end in ends), len(gaps))
        self.assertEqual(sum(end["events_lost"] for end in ends), self.emitted - watch.summary["events"])
        self.assertEqual(self.metric("gapwatch_events_lost_total"), self.emitted - watch.summary["events"])
        self.assertEqual(self.metric("gapwatch_events_total"), watch.summary["events"])
        critical = {body["rule"] for body in hook.bodies if body["severity"] == "critical"}
        self.assertIn(critical, [{"loss_sustained"}, *[set()] * IS_FULL])
        if IS_FULL:
            print(f"{len(gaps)} gaps in {seconds:.0f} s, {watch.summary['events_lost']} events lost:", end=" ")
            print(f"{len(hook.bodies)} notifications, {len(watch.of('alert'))} records")

    def test_only_loss_from_before_the_watch_began_is_history(self):
        self.start_session()
        self.emitted = 0
        self.overflow()
        self.box.lttng("stop", "s")
        watch = self.start_watch()
        self.await_alert("events_lost", "firing")
        self.box.lttng("destroy", "s")
        watch.await_record("summary")
        self.assertEqual({alert["replayed"] for alert in watch.of("alert")}, {True})

        history = len(watch.of("alert"))
        self.box.create_session("s", SMALL)
        for _ in range(2):
            self.overflow()
            watch.await_notice("watching", 2)
        self.box.lttng("destroy", "s")
        last = self.await_alert("events_lost", "resolved", 2)
        self.assertEqual({(a["id"], a["replayed"]) for a in watch.of("alert")[history:]}, {(last["id"], False)})

    def test_counters_carry_on_when_a_session_is_made_again(self):
        watch = self.follow("--model", MODEL)
        for count in (1, 2):
            self.overflow()
            self.box.lttng("destroy", "s")
            wait_for(lambda: len(watch.of("summary")) == count, "the summary")
            metrics = self.metrics()
            self.assertEqual(total(metrics, "gapwatch_source_up"), 0)
            read, lost = (total(metrics, f"gapwatch_events{kind}_total", SOURCE) for kind in ("", "_lost"))
            self.assertEqual(read + lost, self.emitted)
            self.assertEqual(lost, sum(summary["events_lost"] for summary in watch.of("summary")))
            self.assertTrue(0 <= total(metrics, "gapwatch_certain_ratio") < 1)
            self.box.create_session("s", SMALL)
            watch.await_notice("watching", count + 1)
        self.assertEqual({alert["rule"] for alert in watch.of("alert")}, {"events_lost"})

    def test_rules_apply_to_a_recording(self):
        def rules(*flags):
            return {(a["rule"], a["severity"]) for a in analyze(*(f"--rule={f}" for f in flags), RECORDING).of("alert")}

        lost = analyze(RECORDING).summary["events_lost"]
        self.assertEqual(rules(f"events_lost.threshold={lost}"), {("events_lost", "warning")})
        self.assertEqual(rules(f"events_lost.threshold={lost + 1}"), set())
        self.assertEqual(rules("events_lost=off", "state_corrupted.programs=nobody"), set())
        self.assertEqual(
            rules("events_lost.severity=info", "state_corrupted.programs=hack*"),
            {("events_lost", "info"), ("state_corrupted", "warning")},
        )

    def test_a_program_goes_by_its_full_name_and_by_a_name_with_brackets(self):
        for comm, name in ((b"systemd-journal", "systemd-journald"), (b"pool[7]", "pool[7]")):
            with self.subTest(name):
                run = analyze(f"--rule=state_corrupted.programs={name}", renamed(comm))
                self.assertIn("state_corrupted", {alert["rule"] for alert in run.of("alert")})


class Stalls(AlertTest):
    def test_a_paused_consumer_is_a_stall_and_a_quiet_session_is_not(self):
        watch = self.follow(rules=unless_full(stream_stalled={"hold": "2s", "resolve_after": 0}))
        quiet = 60 if IS_FULL else 4
        wait_for(lambda: self.metric("gapwatch_last_packet_age_seconds") > 0, "a packet")
        time.sleep(quiet)
        self.box.lttng("stop", "s")
        time.sleep(quiet)
        self.box.lttng("start", "s")
        self.assertEqual(watch.of("alert"), [])

        consumer, began = self.consumer(), time.monotonic()
        os.kill(consumer, signal.SIGSTOP)
        try:
            alert = self.await_alert("stream_stalled", "firing")
        finally:
            os.kill(consumer, signal.SIGCONT)
        if IS_FULL:
            print(f"the stall was told after {time.monotonic() - began:.1f} s: {alert['message']}")
        self.assertEqual((alert["severity"], alert["source"], alert["events_lost"]), ("critical", SOURCE, None))
        self.assertEqual(self.await_alert("stream_stalled", "resolved")["id"], alert["id"])
        self.assertEqual(len(watch.of("alert")), 2)

    def test_falling_behind_is_told_apart_from_loss(self):
        rules = {"monitor_behind": {"threshold": "200ms", "hold": 0, "resolve_after": "1s"}}
        watch = self.follow("--model", MODEL, channel="--subbuf-size=1M --num-subbuf=32", rules=rules)
        watch.process.send_signal(signal.SIGSTOP)
        self.addCleanup(watch.process.send_signal, signal.SIGCONT)
        self.emitted += finish_pool(self.box.start_pool(workers=1, bursts=10, jobs=40000, pause_ms=100))

        def is_told_while_starved():
            watch.process.send_signal(signal.SIGCONT)
            time.sleep(0.01)
            watch.process.send_signal(signal.SIGSTOP)
            time.sleep(0.2)
            return watch.of("alert")

        wait_for(is_told_while_starved, "an alert")
        watch.process.send_signal(signal.SIGCONT)
        self.assertIn("no loss in the tracer", self.await_alert("monitor_behind", "resolved")["message"])
        self.await_metric("gapwatch_events_total", self.emitted)
        self.assertEqual({alert["rule"] for alert in watch.of("alert")}, {"monitor_behind"})

    def test_a_relay_that_never_came_makes_gapwatch_unhealthy_until_it_does(self):
        self.start_watch(rules={"relay_gone": {"hold": "10ms"}})
        self.assertEqual(self.await_alert("relay_gone", "firing")["source"], self.box.url)
        status, text = fetch(f"{self.address}/healthz")
        self.assertEqual((status, text.split()[0], self.metric("gapwatch_relay_up")), (503, "relay_gone", 0))
        self.box.start_relay()
        self.await_alert("relay_gone", "resolved")
        self.assertEqual(fetch(f"{self.address}/healthz"), (200, "ok\n"))

    def test_a_relay_that_hangs_is_one_alert_and_no_stall_of_its_sessions(self):
        watch = self.follow(rules={"relay_gone": {"hold": 0}})
        self.relay.send_signal(signal.SIGSTOP)
        self.addCleanup(self.relay.send_signal, signal.SIGCONT)
        self.await_alert("relay_gone", "firing")
        self.reload(rules={"stream_stalled": {"hold": 0}})
        self.metrics()
        self.assertEqual([alert["rule"] for alert in watch.of("alert")], ["relay_gone"])

    def test_a_disk_past_its_threshold_raises_an_alert(self):
        disk = shutil.disk_usage(self.folder)
        used = disk.used / (disk.used + disk.free)
        self.start_watch("--relay-dir", self.folder, rules={"relay_disk_filling": {"threshold": f"{used / 2:.4f}"}})
        alert = self.await_alert("relay_disk_filling", "firing")
        self.assertEqual(alert["source"], str(self.folder))
        self.assertAlmostEqual(float(re.search(r"([\d.]+)% full", alert["message"])[1]) / 100, used, delta=0.05)
        self.reload(rules={"relay_disk_filling": False})
        self.await_alert("relay_disk_filling", "resolved")


@needs_prometheus
class Prometheus(AlertTest):
    def test_the_shipped_rules_pass_their_cases(self):
        promtool("check", "rules", RULES)
        promtool("test", "rules", ROOT / "tests/data/prometheus-rules-test.yaml")

    def test_an_overflow_fires_and_resolves_both_directly_and_through_prometheus(self):
        pager = Receiver(self)
        route = {"receiver": "pager", "group_by": ["..."], "group_interval": "1s"} | unless_full(group_wait="0s")
        alertmanager = self.start_server(
            ALERTMANAGER,
            {"route": route, "receivers": [{"name": "pager", "webhook_configs": [{"url": pager.url}]}]},
            f"--storage.path={self.folder}/alertmanager",
            "--cluster.listen-address=",
        )
        destination = {"type": "alertmanager", "url": f"http://{alertmanager}"} | unless_full(min_firing="3s")
        watch = self.follow(
            "--model",
            MODEL,
            destinations=destination,
            labels={"team": 'a "b"'},
            rules=unless_full(events_lost={"resolve_after": "1h"}),
        )
        rules = self.folder / "rules.yaml"
        rules.write_text(RULES.read_text() if IS_FULL else RULES.read_text().replace("[2m]", "[3s]"))
        self.start_server(
            "prometheus",
            {
                "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
                "rule_files": [str(rules)],
                "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
                "scrape_configs": [{"job_name": "gapwatch", "static_configs": [{"targets": [self.address[7:]]}]}],
            },
            f"--storage.tsdb.path={self.folder}/prometheus",
        )

        def paged(status):
            alerts = [alert for body in pager.bodies[:] for alert in body["alerts"] if alert["status"] == status]
            return {alert["labels"]["alertname"]: alert for alert in alerts}

        both = {"events_lost", "GapwatchEventsLost"}
        self.overflow()
        wait_for(lambda: paged("firing").keys() >= both, "both alerts", 120)
        promtool("check", "metrics", text=self.metrics())
        if not IS_FULL:
            self.reload(destinations=destination, rules={"events_lost": {"resolve_after": "1s"}})
        wait_for(lambda: paged("resolved").keys() >= both, "both to resolve", 300)
        self.assertEqual(paged("firing").keys(), both)
        self.assertEqual({alert["labels"]["source"] for alert in paged("resolved").values()}, {SOURCE})
        direct = paged("resolved")["events_lost"]
        self.assertEqual(direct["labels"]["team"], 'a "b"')
        (last,) = [a for a in watch.of("alert") if (a["id"], a["status"]) == (direct["annotations"]["id"], "resolved")]
        self.assertEqual(int(direct["annotations"]["events_lost"]), last["events_lost"])
