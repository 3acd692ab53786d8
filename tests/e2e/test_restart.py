"""What receivers, the log and the store are told when gapwatch is stopped or killed, and started again."""

import bisect
import json
import signal
import socket
import subprocess
import time
from datetime import datetime

from alerting import ALERTMANAGER, AlertTest, Receiver, fetch, needs_prometheus
from harness import GAPWATCH, MODEL, RECORDING, Output, Watch, analyze, gapwatch
from nats import Cluster
from sandbox import wait_for
from store_case import query, sql

UNHURRIED = {"events_lost": {"resolve_after": "1h"}}
NO_RELAY = {"relay_gone": {"hold": "10ms"}}


def kill(run):
    run.process.kill()
    run.finish()


def told(hook, rule):
    """What a receiver that drops repeats makes of its notifications."""
    unique = {(body["id"], body["update"]): body for body in hook.bodies[:] if body["rule"] == rule}
    return list(unique.values())


def story(alerts):
    return ["stopped" if alert.get("stopped") else alert["status"] for alert in alerts]


class Collect(Watch):
    command = "collect"


class Restarts(AlertTest):
    def setUp(self):
        super().setUp()
        self.store, self.hook = self.folder / "store", Receiver(self)
        self.keeping = ("--store", self.store, "--webhook", self.hook.url)

    def await_no_viewer(self):
        wait_for(lambda: not gapwatch("list", "--json", self.box.url).of("session")[0]["viewers"], "the viewer to go")

    def assert_one_alert(self, rule, wanted):
        wait_for(lambda: len(told(self.hook, rule)) >= len(wanted), f"{wanted}")
        alerts = told(self.hook, rule)
        self.assertEqual((story(alerts), len({alert["id"] for alert in alerts})), (wanted, 1))
        return alerts

    def timeline(self, run):
        """How much time each thread's intervals cover. No two of a thread's intervals may overlap."""
        lengths, ends = {}, {}
        for interval in run.of("interval"):
            self.assertGreaterEqual(interval["begin_ns"], ends.get(interval["tid"], 0))
            ends[interval["tid"]] = interval["end_ns"]
            lengths[interval["tid"]] = lengths.get(interval["tid"], 0) + interval["end_ns"] - interval["begin_ns"]
        return lengths

    def assert_agrees_where_certain(self, run, whole):
        found = sorted((each["tid"], each["begin_ns"], each["state"]) for each in run.of("interval"))
        starts = [(tid, begin_ns) for tid, begin_ns, _ in found]
        certain = [each for each in whole.of("interval") if each["certainty"] == "certain"]
        self.assertTrue(certain)
        for each in certain:
            first = bisect.bisect_right(starts, (each["tid"], each["begin_ns"])) - 1
            end = bisect.bisect_left(starts, (each["tid"], each["end_ns"]))
            self.assertEqual({state for _, _, state in found[first:end]}, {each["state"]})

    def test_after_kills_the_timeline_the_log_and_the_alerts_are_those_of_one_run(self):
        self.start_session()
        log = self.folder / "log"
        arguments = (*self.keeping, "--model", MODEL, "--output", log, "--until-end")
        pool = self.box.start_pool(workers=2, bursts=100000, jobs=150, pause_ms=40)
        for kills in range(5):
            watch = self.start_watch(*arguments, rules=UNHURRIED).await_notice("watching")
            watch.await_record("gap")
            time.sleep(0.25 + 0.17 * kills)  # So that they fall at different moments between two commits.
            kill(watch)
            self.await_no_viewer()
        pool.send_signal(signal.SIGUSR1)
        emitted = int(pool.stdout.readline())
        self.box.lttng("stop", "s")
        # The relay's folder will not do for the timeline: there, a tick of the live timer can pass for a pause.
        whole = self.start_watch("--model", MODEL, "--records", "all").await_notice("watching")
        counts = ("gapwatch_events_total", "gapwatch_events_lost_total")
        whole.wait_for(lambda: sum(map(self.metric, counts)) == emitted, "one run to read every packet")
        whole.close()
        self.await_no_viewer()
        watch = self.start_watch(*arguments, rules=UNHURRIED).await_notice("watching")
        self.box.lttng("destroy", "s")
        watch.finish()
        pool.communicate()

        lines = log.read_text().splitlines(keepends=True)
        # A kill can cut a line short.
        stored, logged = query(self.store), Output([line for line in lines if line.endswith("}\n")])
        # A relay keeps no beacons, so a run that was there as they came can know more than one that reads the backlog.
        for run in (stored, logged):
            self.assertEqual(self.timeline(run), self.timeline(whole))
            self.assertEqual((run.gaps, run.totals), (whole.gaps, whole.totals))
            self.assert_agrees_where_certain(run, whole)
            found, wanted = ([(it["time_ns"], it["tid"]) for it in each.of("incoherence")] for each in (run, whole))
            self.assertEqual(len(found), len(set(found)))
            self.assertLessEqual(set(wanted), set(found))
        self.assertTrue(whole.of("incoherence"))
        self.assertGreaterEqual(stored.summary["threads_affected"], len({it["tid"] for it in whole.of("incoherence")}))
        alerts = told(self.hook, "events_lost")
        ends = [alert for alert in alerts if alert["status"] == "resolved"]
        self.assertEqual(sum(alert["events_lost"] for alert in ends), whole.summary["events_lost"])
        self.assertCountEqual([alert["id"] for alert in ends], {alert["id"] for alert in alerts})
        self.assertEqual([alert["replayed"] for alert in ends].count(False), 1)
        left = sql(self.store, "SELECT name FROM facts WHERE name GLOB '*/*' AND name NOT GLOB 'trace/*'")
        self.assertEqual([name.split("/")[0] for (name,) in left], ["destination"])

    def test_a_stop_resolves_nothing_and_the_next_run_goes_on_with_the_alert(self):
        manager = Receiver(self)
        destinations = {"type": "alertmanager", "url": manager.url, "min_firing": 0}
        first = self.follow(*self.keeping, rules=UNHURRIED, destinations=destinations)
        self.overflow()
        self.hook.await_count(1)
        first.close()
        last = self.assert_one_alert("events_lost", ["firing", "stopped"])[-1]
        self.assertEqual((last["status"], last["resolved_time"]), ("firing", None))
        self.assertTrue(last["message"].startswith("still firing when gapwatch stopped: "))
        self.assertNotIn("resolved", story(first.of("alert")))
        self.assertGreater(datetime.fromisoformat(manager.bodies[-1][-1]["endsAt"]).timestamp(), time.time())

        self.overflow()
        self.await_no_viewer()
        second = self.start_watch(*self.keeping, rules=UNHURRIED).await_notice("watching")
        self.box.lttng("destroy", "s")
        second.await_record("summary")
        end = self.assert_one_alert("events_lost", ["firing", "stopped", "resolved"])[-1]
        self.assertEqual(end["events_lost"], analyze(self.box.traces).summary["events_lost"])
        self.assertEqual(first.summary["events_lost"] + second.summary["events_lost"], end["events_lost"])

    def test_loss_before_a_stop_is_in_the_next_run_s_verdict_and_not_in_its_counts(self):
        first = self.follow(*self.keeping, rules=UNHURRIED)
        self.overflow()
        self.box.lttng("stop", "s")
        counted = "SELECT total(events + events_lost) FROM traces"
        wait_for(lambda: sql(self.store, counted) == [(self.emitted,)], "every packet to be stored")
        first.close()
        self.await_no_viewer()
        second = self.start_watch(*self.keeping, "--until-end").await_notice("watching")
        self.box.lttng("destroy", "s")
        self.assertEqual((second.finish().status, second.summary["verdict"]), (1, "damaged"))
        self.assertEqual(second.summary["events_lost"], 0)
        self.assertEqual(second.summary["earlier"]["events_lost"], first.summary["events_lost"])

    def test_loss_that_only_a_killed_run_saw_is_in_the_next_run_s_verdict(self):
        first = self.follow(*self.keeping, rules=UNHURRIED)
        self.overflow()
        self.box.lttng("stop", "s")
        counted = "SELECT total(events + events_lost) FROM traces"
        wait_for(lambda: sql(self.store, counted) == [(self.emitted,)], "every packet to be stored")
        kill(first)
        self.await_no_viewer()
        second = self.start_watch(*self.keeping, "--until-end").await_notice("watching")
        self.box.lttng("destroy", "s")
        self.assertEqual((second.finish().status, second.gaps), (1, []))
        self.assertEqual(second.totals, analyze(self.box.traces).totals)

    def test_a_condition_outlives_stops_and_kills_until_it_is_seen_to_be_over(self):
        first = self.start_watch(*self.keeping, rules=NO_RELAY)
        self.hook.await_count(1)
        first.close()
        second = self.start_watch(*self.keeping, rules=NO_RELAY)
        self.assertFalse(self.await_alert("relay_gone", "firing")["stopped"])
        kill(second)
        added = Receiver(self)
        self.start_watch(*self.keeping, "--webhook", added.url)
        self.assertEqual(added.await_count(1)[0]["id"], self.hook.bodies[0]["id"])
        self.assertEqual(self.metric("gapwatch_alert_firing"), 1)
        before = time.time()
        self.box.start_relay()
        end = self.assert_one_alert("relay_gone", ["firing", "stopped", "resolved"])[-1]
        self.assertTrue(before <= datetime.fromisoformat(end["resolved_time"]).timestamp() <= time.time())
        self.assertEqual(end["time"], self.hook.bodies[0]["time"])

    def test_what_a_run_could_not_deliver_the_next_one_does(self):
        self.hook.status = 503
        first = self.start_watch(*self.keeping, rules=NO_RELAY)
        self.await_alert("relay_gone", "firing")
        self.box.start_relay()
        self.await_alert("relay_gone", "resolved")
        first.close()
        attempts = self.hook.attempts
        second = self.start_watch(*self.keeping)
        wait_for(lambda: self.hook.attempts > attempts, "the second run to try")
        kill(second)

        self.hook.status = 200
        third = self.start_watch(*self.keeping)
        sent = self.assert_one_alert("relay_gone", ["firing", "resolved"])
        made = [alert for alert in first.of("alert") if alert["rule"] == "relay_gone"]
        self.assertEqual(sent, [alert | {"labels": {"host": socket.gethostname()}} for alert in made])
        self.assertEqual(self.hook.keys, [f'"{body["id"]}-{body["update"]}"' for body in self.hook.bodies])
        self.await_metric("gapwatch_notifications_waiting", 0)
        third.close()
        self.start_watch(*self.keeping).await_notice("serving").close()
        self.assertEqual([body for body in self.hook.bodies if body["rule"] == "relay_gone"], sent)

    def test_a_collector_delivers_across_a_stop_and_a_kill(self):
        bus = Cluster(self.box, 1).start()
        self.hook.status = 503
        made = []
        for host, end in (("a", Watch.close), ("b", kill)):
            publishing = ("--store", self.folder / host, "--publish", bus.url, "--host-name", host)
            made += Watch(self, RECORDING, "--until-end", *publishing).finish().of("alert")
            collector = Collect(self, bus.url, *self.keeping)
            wait_for(lambda: self.store.exists() and len(self.stored_alerts()) >= len(made), "the host's alerts")
            end(collector)
        self.hook.status = 200
        Collect(self, bus.url, *self.keeping)

        def sent():
            return {(body.get("host"), body["id"], body["status"]) for body in self.hook.bodies[:]}

        wanted = {(alert.get("host"), alert["id"], alert["status"]) for alert in made}
        wait_for(lambda: sent() >= wanted, "every alert of both hosts")
        self.assertEqual({host for host, _, _ in wanted}, {"a", "b"})

    def stored_alerts(self):
        return [alert for alert in query(self.store, records="alert").of("alert") if alert["rule"] == "events_lost"]

    def test_a_collector_passes_on_what_it_had_only_stored_when_it_died(self):
        bus = Cluster(self.box, 1).start()
        publishing = ("--store", self.folder / "host", "--publish", bus.url)
        made = Watch(self, RECORDING, "--until-end", *publishing).finish().of("alert")
        # A store that takes the batches, and fails from the commit that would say that they were passed on.
        analyze(RECORDING, "--store", self.store)
        refusal = "WHEN old.name GLOB 'unpassed/*' BEGIN SELECT raise(ABORT, 'no'); END"
        sql(self.store, f"CREATE TRIGGER refusal BEFORE DELETE ON facts {refusal}")
        self.hook.status = 503
        collector = Collect(self, bus.url, *self.keeping)
        collector.await_record("alert", lambda alert: alert["rule"] == "events_lost")
        kill(collector)
        sql(self.store, "DROP TRIGGER refusal")
        self.hook.status = 200
        Collect(self, bus.url, *self.keeping)
        self.assertEqual(self.assert_one_alert("events_lost", ["firing", "resolved"])[0]["id"], made[0]["id"])


class Hosts(AlertTest):
    def on_host(self, name):
        """A program that runs gapwatch on a machine of this name."""
        if subprocess.run(["unshare", "-ru", "true"]).returncode:
            self.skipTest("needs a user namespace")
        program = self.folder / name
        program.write_text(f"#!/bin/sh\nexec unshare -ru sh -c 'hostname {name}; exec \"$@\"' - '{GAPWATCH}' \"$@\"\n")
        program.chmod(0o755)
        return program

    @needs_prometheus
    def test_one_host_s_recovery_does_not_resolve_another_s_alert(self):
        settings = {"route": {"receiver": "none"}, "receivers": [{"name": "none"}]}
        flags = (f"--storage.path={self.folder}/alertmanager", "--cluster.listen-address=")
        manager = "http://" + self.start_server(ALERTMANAGER, settings, *flags)
        hook = Receiver(self)
        destinations = [{"type": "alertmanager", "url": manager, "min_firing": 0}, {"type": "webhook", "url": hook.url}]
        self.configure(destinations=destinations, rules=NO_RELAY)
        for name in ("a", "b"):
            self.watch = Watch(self, "--config", self.config, self.box.url, program=self.on_host(name))

        def firing():
            return sorted(alert["labels"].get("host") for alert in json.loads(fetch(f"{manager}/api/v2/alerts")[1]))

        wait_for(lambda: len(firing()) == 2, "an alert of each host")
        self.assertEqual(firing(), ["a", "b"])
        self.reload(destinations=destinations, rules={"relay_gone": False})
        wait_for(lambda: firing() == ["a"], "only the second to resolve")
        bodies = hook.await_count(3)
        self.assertCountEqual(
            [(body["host"], body["labels"]["host"], body["status"], bool(body["resolved_time"])) for body in bodies],
            [("a", "a", "firing", False), ("b", "b", "firing", False), ("b", "b", "resolved", True)],
        )

    def test_a_label_called_host_names_it(self):
        hook = Receiver(self)
        self.start_watch("--webhook", hook.url, labels={"host": "db-7", "team": "a"}, rules=NO_RELAY)
        (body,) = hook.await_count(1)
        self.assertEqual((body["host"], body["labels"]), ("db-7", {"host": "db-7", "team": "a"}))
        self.assertEqual(self.metric("gapwatch_alert_firing", 'host="db-7"'), 1)
