"""Alerts and the store: what a restart tells, and what a store that cannot be written raises."""

import resource

from alerting import AlertTest, Receiver, fetch
from harness import gapwatch
from sandbox import wait_for


class WithStore(AlertTest):
    def stored(self, kind):
        return gapwatch("query", "--json", "--records", kind, self.folder / "store").of(kind)

    def test_a_restart_ends_the_alert_that_was_left_open_and_raises_no_old_one(self):
        hook = Receiver(self)
        arguments = ("--store", self.folder / "store", "--webhook", hook.url)
        first = self.follow(*arguments, rules={"events_lost": {"resolve_after": "1h"}})
        self.overflow()
        self.box.lttng("stop", "s")
        wait_for(lambda: self.metric("gapwatch_events_total") + self.lost() == self.emitted, "every packet")
        lost = self.lost()
        wait_for(lambda: sum(gap["events_lost"] or 0 for gap in self.stored("gap")) == lost, "the gaps to be stored")
        old = hook.await_count(1)[0]
        self.assertIn("--subbuf-size", old["advice"]["message"])
        first.process.kill()
        first.finish()

        second = self.start_watch(*arguments).await_notice("watching")
        end = hook.await_count(2)[1]
        self.assertEqual((end["id"], end["status"]), (old["id"], "resolved"))
        self.box.lttng("start", "s")
        self.overflow()
        self.box.lttng("destroy", "s")
        second.await_record("summary")
        lost_since = self.lost()
        second.close()
        self.assertEqual(hook.statuses, ["firing", "resolved"] * 2)
        new = hook.bodies[-1]
        self.assertEqual((new["events_lost"], new["replayed"]), (lost_since, False))
        self.assertEqual(lost + lost_since, sum(gap["events_lost"] or 0 for gap in self.stored("gap")))
        last_words = {alert["id"]: alert["status"] for alert in self.stored("alert")}
        self.assertEqual(last_words, {old["id"]: "resolved", new["id"]: "resolved"})

    def test_a_store_that_cannot_be_written_is_one_alert_and_loss_is_still_told(self):
        watch = self.follow("--store", self.folder / "store")
        pid, limit = watch.process.pid, resource.RLIMIT_FSIZE
        usual = resource.prlimit(pid, limit)
        resource.prlimit(pid, limit, (0, usual[1]))
        self.overflow()
        self.await_alert("events_lost", "firing")
        alert = self.await_alert("store_full", "firing")
        status, text = fetch(f"{self.address}/healthz")
        self.assertEqual((status, text.split()[0]), (503, "store_full"))
        resource.prlimit(pid, limit, usual)
        self.await_alert("store_full", "resolved")
        self.assertEqual(fetch(f"{self.address}/healthz"), (200, "ok\n"))
        watch.close()
        told = [(each["id"], each["status"]) for each in self.stored("alert") if each["rule"] == "store_full"]
        self.assertEqual(told[-1], (alert["id"], "resolved"))
        self.assertEqual(len(dict(told)), 1)

    def lost(self):
        return self.metric("gapwatch_events_lost_total")
