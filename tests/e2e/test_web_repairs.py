"""The panels of repairs and of gaps agree with `query`."""

import collections
import shutil
import subprocess

from harness import RECORDING, ROOT, analyze, gapwatch, needs_shared, scratch, unpack
from page_case import PageTest, behind_nginx, by_id, clock
from web_case import Server

# Opens the panel of each incoherence as the page does, without drawing the timeline beside it.
EVERY_PANEL = """return (async () => {
    const names = ["api", "details", "dom", "place"];
    const [api, details, dom, { place, repairPlace }] = await Promise.all(names.map((name) => import(`./${name}.js`)));
    const [source] = (await api.get("sources")).sources;
    const host = document.body.appendChild(document.createElement("div"));
    const panels = [];
    for (const found of await api.records("incoherence", { limit: 10000, from: arguments[0], to: arguments[1] })) {
        Object.assign(place, { source: source.source }, repairPlace(found));
        const { title, body } = await details.explain(source);
        host.replaceChildren(dom.el("div", ...body));
        panels.push([found.id, title, [...host.querySelectorAll(".steps li")].map((step) => step.innerText)]);
    }
    return panels;
})()"""


def query(store):
    return gapwatch("query", store, "--json", "--records", "gap,incoherence,inferred")


class Repairs(PageTest):
    def serve(self, store):
        server = Server(self.addCleanup, store)
        server.address = behind_nginx(self.addCleanup, server)
        return server, query(store)

    def serve_trace(self, trace):
        store = scratch() / "store"
        analyze("--store", store, trace)
        return self.serve(store)

    def assert_every_panel(self, server, queried):
        records, incoherences = by_id(queried.of("gap") + queried.of("inferred")), queried.of("incoherence")
        self.browser.open(server.address + "#view=hosts")
        self.browser.await_text("#hosts-title", "session")
        # In parts, since a script has only so long.
        edges = [*sorted({found["time_ns"] for found in incoherences})[::50], incoherences[-1]["time_ns"] + 1]
        parts = (self.browser.run(EVERY_PANEL, str(begin), str(end)) for begin, end in zip(edges, edges[1:]))
        panels = {id_: panel for part in parts for id_, *panel in part}
        self.assertEqual(len(panels), len(incoherences))
        for found in incoherences:
            with self.subTest(model=found["model"], tid=found["tid"], at=found["time_ns"]):
                title, steps = panels[found["id"]]
                self.assertIn(f"CPU {found['key']}" if found["tid"] is None else f"({found['tid']})", title)
                self.assert_panel(steps, found, records)
        # A CPU's repair is a switch, which the records file under a thread.
        self.assertTrue(any(found["inferred"] for found in incoherences if found["model"] == "cpu"))

    def test_every_panel_of_the_recording(self):
        self.assert_every_panel(*self.serve_trace(RECORDING))

    def test_every_panel_of_a_store_of_format_1(self):
        store = scratch() / "store"
        subprocess.run(["zstd", "-qd", ROOT / "tests/data/stores/format-1.db.zst", "-o", store], check=True)
        # Only a program that writes to a store migrates it.
        migrated = shutil.copy(store, scratch())
        analyze("--store", migrated, ROOT / "tests/fuzz/pool")
        self.assert_every_panel(self.serve(store)[0], query(migrated))

    @needs_shared
    def test_every_panel_of_three_twins(self):
        for name in ("pipes", "database", "forks"):
            with self.subTest(name):
                self.assert_every_panel(*self.serve_trace(unpack("twins", name) / "lossy"))

    def test_the_marker_of_a_switch_opens_the_repair_of_the_row_that_it_is_on(self):
        server, queried = self.serve_trace(RECORDING)
        records = by_id(queried.of("inferred"))
        own = {found["tid"]: found for found in queried.of("incoherence") if found["model"] == "thread"}
        switch = next(
            records[id_]
            for found in queried.of("incoherence")
            for id_ in found["inferred"]
            if found["model"] == "cpu" and {*map(records[id_]["fields"].get, ("prev_tid", "next_tid"))} <= {*own}
        )
        at = switch["time_ns"]
        for end in ("prev_tid", "next_tid"):
            tid, other = switch["fields"][end], switch["fields"]["next_tid" if end == "prev_tid" else "prev_tid"]
            self.open_timeline(server, models="thread", filter=tid, **{"from": at - 500, "to": at + 500})
            plot = self.browser.box("#plot")
            self.browser.drag((plot["x"] + plot["width"] / 2, plot["y"] + 5))
            self.browser.await_text(".step-inferred", f"Inferred at {clock(at)}")
            self.assertNotIn(f"({other})", self.browser.await_text("#details h2"))
            self.assertEqual(self.browser.texts("#names .picked .small"), [str(tid)])

    @needs_shared
    def test_a_gap_with_more_repairs_than_fit_says_so(self):
        server, queried = self.serve_trace(unpack("twins", "overwrite") / "lossy")
        counts = collections.Counter(found["gap"] for found in queried.of("incoherence"))
        gaps = sorted((gap for gap in queried.gaps if counts[gap["id"]]), key=lambda gap: counts[gap["id"]])
        for gap, is_cut in ((gaps[0], False), (gaps[-1], True)):
            self.open_timeline(server, pick="gap", id=gap["id"], at=gap["begin_ns"])
            self.assertEqual("There are more" in self.browser.await_text("#details", gap["id"]), is_cut)
            self.assertEqual(len(self.browser.texts(".findings a")) >= counts[gap["id"]], not is_cut)
