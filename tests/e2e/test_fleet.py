"""watch --publish and collect, with real NATS servers on loopback."""

import json
import os
import shutil
import subprocess
import time
import unittest
import urllib.request

from alerting import fetch
from harness import MODEL, RECORDING, TOTALS, Watch, analyze, gapwatch, paused
from nats import Cluster
from nats_accounts import Account
from sandbox import Sandbox, finish_pool, free_ports, wait_for

HOSTS = int(os.environ.get("GAPWATCH_FLEET_HOSTS", 4))
CONNECTED = "connected to the bus"


class Collect(Watch):
    command = "collect"

    def alerts(self, rule):
        return [(alert["source"], alert["status"]) for alert in self.of("alert") if alert["rule"] == rule]


def query(store, records):
    time.sleep(0.2)  # Most callers poll.
    return gapwatch("query", "--json", "--records", records, store)


def kill(run):
    run.process.kill()
    run.finish()


def end(run):
    run.process.terminate()
    return run.finish()


class Fleet(unittest.TestCase):
    def setUp(self):
        self.box = Sandbox()
        self.addCleanup(self.box.__exit__)
        self.store = self.box.folder / "fleet.db"
        self.no_relay = f"net://127.0.0.1:{self.box.live_port}"

    def publish(self, url, host, source, *options):
        store = self.box.folder / f"{host}.db"
        return Watch(self, source, "--store", store, "--publish", url, "--host-name", host, *options)

    def publish_recording(self, url, host, *options):
        run = self.publish(url, host, RECORDING, "--until-end", *options).finish()
        self.assertEqual(run.status, 1, run.stderr)
        return run

    def collect(self, url, *options, store=None):
        return Collect(self, url, "--store", store or self.store, *options)

    def await_summaries(self, count):
        wait_for(lambda: len(query(self.store, "summary").lines) >= count, "the summaries", 120)

    def test_a_cluster_of_two_servers_gets_a_stream_on_both(self):
        cluster = Cluster(self.box, 2).start()
        host = self.publish(cluster.url, "a", RECORDING).await_notice(CONNECTED)
        self.assertIn("has two replicas", host.stderr)
        self.assertEqual(cluster.stream()["config"]["num_replicas"], 2)
        collector = self.collect(cluster.url)
        collector.wait_for(lambda: collector.gaps == analyze(RECORDING).gaps or time.sleep(0.3), "the gaps")

    def test_a_cluster_of_three_with_a_server_down_names_the_cure_and_keeps_three_replicas(self):
        cluster = Cluster(self.box, 3).start(0, 1)
        host = self.publish(cluster.url, "a", RECORDING, "--rule=bus_unreachable.hold=0s", "--listen=0")
        host.wait_for(lambda: "start the others" in fetch(f"{host.address}/healthz")[1], "the cure")
        cluster.start(2)
        self.assertEqual(cluster.stream()["config"]["num_replicas"], 3)

    def test_a_frozen_bus_does_not_hold_up_the_end_of_a_collector(self):
        cluster = Cluster(self.box, 1).start()
        connected = self.collect(cluster.url).await_notice(CONNECTED)
        with paused(cluster.servers[0].pid):
            # Each URL costs it a timeout.
            urls = f"{cluster.url},{cluster.url.replace('127.0.0.1', 'localhost')}"
            connecting = self.collect(urls, "--listen=0", store=self.box.folder / "other.db")
            connecting.await_notice("serving")
            for collector in (connecting, connected):
                collector.process.terminate()
                self.assertEqual(collector.process.wait(5), 0, collector.stderr)

    def test_killing_a_node_a_publisher_and_the_collector_leaves_totals_exact(self):
        cluster = Cluster(self.box, 3).start()
        self.box.start_relay()
        self.box.start_session_daemon()
        urls = {f"h{n}": self.box.create_session(f"h{n}", "--subbuf-size=4k --num-subbuf=2") for n in range(HOSTS)}
        hosts = {host: self.publish(cluster.url, host, url, "--model", MODEL) for host, url in urls.items()}
        collector = self.collect(cluster.url)

        def lose_events():
            finish_pool(self.box.start_pool(2, 2, 3000, 150))

        def await_progress():
            """Until a gap of each host that is younger than this call has been collected."""
            known = {gap["id"] for run in hosts.values() for gap in run.of("gap")}
            lose_events()

            def heard():
                return {gap["source"] for gap in query(self.store, "gap").gaps if gap["id"] not in known}

            wait_for(lambda: len(heard()) == HOSTS, "news of every host", 180)

        await_progress()
        leader = int(cluster.stream()["cluster"]["leader"])
        lose_events()
        cluster.kill(leader)
        await_progress()

        lose_events()
        kill(hosts["h0"])
        lose_events()
        hosts["h0"] = self.publish(cluster.url, "h0", urls["h0"], "--model", MODEL)
        await_progress()

        lose_events()
        kill(collector)
        lose_events()
        collector = self.collect(cluster.url)
        await_progress()

        self.box.destroy(*urls)
        self.await_summaries(HOSTS)
        collected = query(self.store, "gap,summary")
        truth = analyze("--model", MODEL, self.box.traces)
        self.assertEqual(collected.gaps, truth.gaps)
        totals = [
            sorted([summary[key] for key in ("source", *TOTALS)] for summary in run.of("summary"))
            for run in (collected, truth)
        ]
        self.assertEqual(*totals)
        self.assertEqual(end(collector).status, 0)
        self.assertEqual(collector.alerts("host_silent") + collector.alerts("batches_missing"), [])

    def test_the_store_is_the_spool_and_a_batch_that_comes_twice_counts_once(self):
        bus = Cluster(self.box, 1)
        first = self.publish_recording(bus.url, "a")
        self.assertIn("stays in the store", first.stderr)
        bus.start()
        end(self.publish(bus.url, "a", self.no_relay).await_notice(CONNECTED))
        with bus.connect() as client:
            messages = client.messages()
            for message in messages:
                client.request(*message)
            subject, body = max(messages, key=lambda message: len(message[1]))
            client.request(subject, body[:16] + (99).to_bytes(8, "big") + body[24:-9])
            client.request(subject, b"hello")

        collector = self.collect(bus.url)
        wait_for(lambda: len(collector.alerts("batches_missing")) == 2, "both refusals")
        self.assertEqual(end(collector).gaps, first.gaps)
        losses = [[alert for alert in run.of("alert") if alert["rule"] == "events_lost"] for run in (collector, first)]
        self.assertEqual(*losses)
        collected = query(self.store, "all")
        self.assertEqual((collected.gaps, collected.totals), (first.gaps, first.totals))
        self.assertEqual(collected.of("interval"), [])

    def test_a_chosen_timeline_travels_in_pieces(self):
        bus = Cluster(self.box, 1, "max_payload: 4096").start()
        self.publish_recording(bus.url, "a", "--publish-timeline", "*")
        self.collect(bus.url)
        self.await_summaries(1)
        stores = (self.store, self.box.folder / "a.db")
        collected, own = (sorted(query(store, "interval,inferred,thread,incoherence").lines) for store in stores)
        self.assertGreater(len(own), 1000)
        self.assertTrue(collected == own)

    def test_a_killed_host_is_missed_even_by_a_new_collector_and_a_stopped_one_is_not(self):
        bus = Cluster(self.box, 1).start()
        hosts = {name: self.publish(bus.url, name, self.no_relay, "--heartbeat=200ms") for name in ("killed", "left")}
        for host in hosts.values():
            host.await_notice(CONNECTED)
        end(self.collect(bus.url).await_notice(CONNECTED))
        end(hosts["left"])
        kill(hosts["killed"])
        end(self.collect(bus.url).await_notice(CONNECTED))
        collector = self.collect(bus.url)
        wait_for(lambda: collector.alerts("host_silent"), "the alert")
        self.publish(bus.url, "killed", self.no_relay)
        wait_for(lambda: len(collector.alerts("host_silent")) > 1, "its end")
        self.assertEqual(end(collector).alerts("host_silent"), [("killed", "firing"), ("killed", "resolved")])
        self.assertEqual(query(self.store, "alert").of("alert")[-1]["rule"], "host_silent")

    def test_a_bus_that_comes_back_empty_is_used_again_and_no_host_is_missed(self):
        bus = Cluster(self.box, 1).start()
        (port,) = free_ports(1)
        host = self.publish(bus.url, "idle", self.no_relay, "--heartbeat=200ms")
        collector = self.collect(bus.url, f"--listen=127.0.0.1:{port}", "--rule=bus_unreachable.hold=0s")

        def metrics():
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=60) as reply:
                return reply.read().decode()

        for run in (host, collector):
            run.await_notice(CONNECTED)
        wait_for(lambda: 'gapwatch_fleet_hosts{state="heard"} 1\n' in metrics(), "the host")
        bus.kill(0)
        wait_for(lambda: collector.alerts("bus_unreachable"), "the alert")
        self.assertIn("gapwatch_fleet_bus_up 0\n", metrics())
        host.await_notice("the bus at " + bus.url + ":")
        shutil.rmtree(bus.folder / "0")
        bus.start()
        host.await_notice(CONNECTED, 2)
        sent = self.publish_recording(bus.url, "a")
        self.await_summaries(1)
        self.assertEqual(query(self.store, "summary").totals, sent.totals)
        self.assertEqual(collector.alerts("bus_unreachable")[-1], (bus.url, "resolved"))
        self.assertEqual(end(collector).alerts("host_silent"), [])

    def test_collectors_split_the_hosts(self):
        bus = Cluster(self.box, 1).start()
        names = ["a", "b", "c", "d", "e.example"]
        for host in [self.publish(bus.url, name, self.no_relay, "--heartbeat=200ms") for name in names]:
            kill(host.await_notice(CONNECTED))
        collectors = [self.collect(bus.url, f"--share={k}/3", store=self.box.folder / f"{k}.db") for k in (1, 2, 3)]
        wait_for(lambda: sum(len(each.alerts("host_silent")) for each in collectors) >= len(names), "every host")
        shares = [[host for host, _ in each.alerts("host_silent")] for each in collectors]
        self.assertEqual(sorted(sum(shares, [])), names)
        self.assertLess(max(map(len, shares)), len(names))

    def test_batches_that_expired_on_the_bus_are_reported(self):
        bus = Cluster(self.box, 1).start()
        self.publish_recording(bus.url, "a")
        with bus.connect() as client:
            subject, body = [message for message in client.messages() if message[1][3] == 0][-1]
            number = int.from_bytes(body[16:24], "big")
            client.request(subject, body[:16] + (number + 3).to_bytes(8, "big") + body[24:])
        collector = self.collect(bus.url)
        collector.await_record("alert", lambda alert: f"{number + 1} to {number + 2} never came" in alert["message"])

    def certificate(self, name):
        paths = [self.box.folder / f"{name}.{kind}" for kind in ("pem", "key")]
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext".split()
        options = [f"subjectAltName=DNS:{name}", "-subj", f"/CN={name}", "-out", paths[0], "-keyout", paths[1]]
        subprocess.run(command + options, check=True, capture_output=True)
        return paths

    def secret(self, text):
        path = self.box.folder / f"secret-{free_ports(1)[0]}"
        path.write_text(text + "\n")
        return path

    def assert_refused(self, url, cause, *options):
        run = end(self.collect(url, *options).await_notice("trying again"))
        self.assertRegex(run.stderr, cause)
        self.assertNotIn(CONNECTED, run.stderr)
        return run

    def test_tls_and_passwords(self):
        (cert, key), (other, other_key) = self.certificate("localhost"), self.certificate("client")
        tls = {"cert_file": str(cert), "key_file": str(key), "ca_file": str(other), "verify": True}
        bus = Cluster(self.box, 1, f"tls {json.dumps(tls)}\nauthorization {{ user: u, password: 'p:w' }}").start()
        url = f"tls://localhost:{bus.ports[0]}"
        shown = ["--bus-cert", other, "--bus-key", other_key]
        login = ["--bus-password-file", self.secret("u:p:w")]
        self.assert_refused(url, "SSL|certificate", "--bus-ca", other, *shown, *login)
        self.assert_refused(bus.url, "SSL|certificate", "--bus-ca", cert, *shown, *login)
        run = self.assert_refused(url.replace("//", "//u:wrong@"), "Authorization", "--bus-ca", cert, *shown)
        self.assertNotIn("wrong", run.stderr + run.text)
        self.publish_recording(url, "a", "--bus-ca", cert, *shown, *login)
        self.collect(url, "--bus-ca", cert, *shown, *login).await_record("gap")

    def test_tokens(self):
        bus = Cluster(self.box, 1, "authorization { token: open }").start()
        self.assert_refused(bus.url, "Authorization", "--bus-token-file", self.secret("shut"))
        self.collect(bus.url, "--bus-token-file", self.secret("open")).await_notice(CONNECTED)

    def test_credentials_and_the_least_rights_of_a_host(self):
        account = Account()
        bus = Cluster(self.box, 1, account.settings).start()
        self.assert_refused(bus.url, "Authorization", "--bus-credentials", Account().credentials())
        collector = self.collect(bus.url, "--bus-credentials", account.credentials()).await_notice(CONNECTED)
        least = account.credentials(pub={"allow": ["gapwatch.*.*.*.*.*.*.a"]}, sub={"allow": ["_INBOX.>"]})
        self.publish_recording(bus.url, "a", "--bus-credentials", least)
        collector.await_record("gap")

    def test_bad_usage_is_explained(self):
        url = f"nats://127.0.0.1:{self.box.data_port}"
        collect = ["collect", url, "--store", self.store]
        for arguments, cause in [
            (["watch", self.no_relay, "--publish", url], "needs --store"),
            (["collect", url], "--store PATH"),
            (["collect", "localhost", "--store", self.store], "a bus is nats://"),
            ([*collect, "--share=1/7"], "cannot be split in 7"),
            ([*collect, "--share=0/2"], "K from 1 to N"),
            ([*collect, "--bus-ca", self.box.folder / "absent"], "absent"),
            ([*collect, "--bus-credentials", self.box.folder / "absent"], "absent"),
            ([*collect, "--bus-password-file", self.secret("word")], "USER:PASSWORD"),
        ]:
            with self.subTest(cause):
                run = gapwatch(*arguments)
                self.assertEqual(run.status, 2)
                self.assertIn(cause, run.stderr)
