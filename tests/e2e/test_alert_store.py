"""Alerts and the store: what a store that cannot be written raises."""

import resource

from alerting import AlertTest, fetch
from harness import gapwatch


class WithStore(AlertTest):
    def stored(self, kind):
        return gapwatch("query", "--json", "--records", kind, self.folder / "store").of(kind)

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
