"""Every query of the Grafana dashboard, against a real Prometheus that scrapes a watch of a lossy session."""

import json
import math
import re
import urllib.parse

from alerting import SOURCE, AlertTest, Receiver, fetch, needs_prometheus
from harness import MODEL, ROOT
from sandbox import finish_pool, wait_for

DASHBOARD = json.loads((ROOT / "configs/grafana-dashboard.json").read_text())


@needs_prometheus
class Dashboard(AlertTest):
    def ask(self, path, **parameters):
        status, text = fetch(f"http://{self.prometheus}/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        self.assertEqual(status, 200, (parameters, text))
        return json.loads(text)["data"]

    def fill(self, expression, source):
        """As Grafana does, for this gapwatch and one session."""
        values = {"instance": self.instance, "source": source, "__rate_interval": "10m", "__range": "10m"}
        return re.sub(r"\$(\w+)", lambda found: values[found[1]], expression)

    def results(self, source=SOURCE):
        """For each panel and query, the labels and the value of each series."""
        return {
            (panel["title"], target["refId"]): [
                (series["metric"], float(series["value"][1]))
                for series in self.ask("query", query=self.fill(target["expr"], source))["result"]
            ]
            for panel in DASHBOARD["panels"]
            for target in panel["targets"]
        }

    def test_every_query_shows_what_gapwatch_counted(self):
        options = ("--model", MODEL, "--relay-dir", self.folder, "--webhook", Receiver(self, status=503).url)
        options += ("--limit", "worker:working<1h")
        watch = self.follow(*options, rules={"events_lost": {"resolve_after": "1h"}, "relay_disk_filling": False})
        self.instance = self.address.removeprefix("http://")
        scrape = {"job_name": "gapwatch", "scrape_interval": "200ms", "static_configs": [{"targets": [self.instance]}]}
        flag = f"--storage.tsdb.path={self.folder}/prometheus"
        self.prometheus = self.start_server("prometheus", {"scrape_configs": [scrape]}, flag)

        results = {}

        def await_results(condition, what):
            """Keeps one set of answers to judge, since a scrape that times out blanks them for a moment."""
            wait_for(lambda: results.update(self.results()) or condition(), what)

        def value(title, query="A"):
            return sum(number for _, number in results[title, query])

        calm = ("Sessions being read", "Alerts firing", "Outputs failing")
        await_results(lambda: results["Events read a second", "A"], "two scrapes")
        await_results(lambda: all(results[title, "A"] for title in calm), "the tiles")
        self.assertEqual(list(map(value, calm)), [1, 0, 0])
        self.assertEqual(results["Events lost in this time range", "A"], [({}, 0)])
        # An overflow may leave no stay of a known length.
        self.emitted += finish_pool(self.box.start_pool(workers=1, bursts=1, jobs=5, pause_ms=0))
        await_results(lambda: results["99th percentile under each limit", "A"], "a stay")
        for _ in range(2):
            self.overflow()
        self.box.lttng("stop", "s")
        self.await_alert("output_failing", "firing")
        read, lost = "gapwatch_events_total", "gapwatch_events_lost_total"
        wait_for(lambda: self.metric(read) + self.metric(lost) == self.emitted, "every packet")
        await_results(lambda: abs(value("Events lost in this time range") / self.metric(lost) - 1) < 0.2, "the loss")
        await_results(lambda: all(results.values()) and value("Alerts firing") == 2, "a result for every query")

        self.assertAlmostEqual(value("Share of events lost"), self.metric(lost) / self.emitted, delta=0.1)
        self.assertTrue(0 < value("Certain share of the timeline") <= 1)
        self.assertEqual(value("Outputs failing"), 1)
        firing = {labels["rule"] for labels, _ in results["Firing alerts", "A"]}
        self.assertEqual(firing, {"events_lost", "output_failing"})
        others = self.results("another/session")
        for panel in DASHBOARD["panels"]:
            for target in panel["targets"]:
                with self.subTest(panel["title"], query=target["refId"]):
                    for labels, number in results[panel["title"], target["refId"]]:
                        self.assertTrue(math.isfinite(number))
                        self.assertLessEqual(set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])), set(labels))
                    if "$source" in target["expr"]:
                        self.assertIn(others[panel["title"], target["refId"]], ([], [({}, 0)]))

        for variable, wanted in zip(DASHBOARD["templating"]["list"][1:], (self.instance, SOURCE), strict=True):
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            self.assertEqual(self.ask(f"label/{label}/values", **{"match[]": self.fill(selector, "")}), [wanted])

        # What is not known must not look like health.
        watch.close()
        tiles = [(panel["title"], "A") for panel in DASHBOARD["panels"][:4] if "time range" not in panel["title"]]
        wait_for(lambda: not any(map(self.results().get, tiles)), "the tiles to be unknown")
