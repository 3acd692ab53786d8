"""The latency view, the explanation of a wait, and the arrows of wake-ups."""

import re

from harness import MODEL, ROOT, analyze, gapwatch, scratch
from page_case import PageTest, clock
from sandbox import wait_for
from web_case import SCRIPT, Server, stored_recording

UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}
# The rows of the plot in which a column has the colour of the selection.
ACCENTED_ROWS = """
const plot = document.getElementById("plot");
const accent = getComputedStyle(document.documentElement).getPropertyValue("--accent").trim();
const [r, g, b] = [1, 3, 5].map((at) => parseInt(accent.slice(at, at + 2), 16));
const pixels = new Uint32Array(plot.getContext("2d").getImageData(0, 0, plot.width, plot.height).data.buffer);
const wanted = (0xff000000 | (b << 16) | (g << 8) | r) >>> 0;
const rows = new Set();
pixels.forEach((pixel, i) => pixel === wanted && rows.add(Math.floor(i / plot.width / 28)));
return [...rows];"""


def nanoseconds(text):
    number, unit = re.search(r"([\d.]+) (ns|µs|ms|s)\b", text).groups()
    return float(number) * UNITS[unit]


class Latency(PageTest):
    def assert_reads(self, text, exact):
        self.assertAlmostEqual(nanoseconds(text), exact, delta=exact / 190)

    def assert_view(self, store, of):
        """Holds the open view to `gapwatch stats`, and returns the slowest."""
        self.browser.await_text("#figures", "Median")
        slowest = gapwatch("stats", store, "--json", "--of", of, "--slowest", 10).of("slow")
        slowest.sort(key=lambda slow: -slow["duration_ns"]["min"])
        self.assertTrue(slowest)
        seen, hidden = (self.browser.texts(f"#{card} tbody tr") for card in ("slowest", "hidden"))
        self.assertEqual(len(hidden), sum(slow["certainty"] == "possible" for slow in slowest))
        for row, slow in zip(seen + hidden, slowest, strict=True):
            is_possible = slow["certainty"] == "possible"
            self.assertIn(clock(slow["begin_ns"])[:-3], row)
            self.assertEqual("up to" in row, is_possible)
            self.assert_reads(row, slow["duration_ns"]["max" if is_possible else "min"])
        return slowest

    def test_the_figures_are_those_of_stats_and_an_estimate_shows_its_bounds(self):
        store = stored_recording()[0]
        self.browser.open(self.recorded.address + "#view=latency")
        self.assert_view(store, "wakeup")
        self.assertRegex(self.browser.texts("#slowest tbody tr")[0], r"(?s)≥ 9.64.ms.*at most 10.3.ms.*\(170\)")
        groups = {it["tid"]: it for it in gapwatch("stats", store, "--json", "--of", "wakeup").of("stats")}
        names = self.browser.texts("#figures td.name")
        cells = self.browser.texts("#figures td.number")
        self.assertEqual(len(names), 50)
        self.browser.await_text("#figures p", "These are the 50")
        for i, name in enumerate(names):
            group = groups[int(re.search(r"\((\d+)\)$", name)[1])]
            for cell, figure in zip(cells[5 * i + 1 :], ("p50_ns", "p90_ns", "p99_ns", "max_ns")):
                bounds = group[figure]
                self.assert_reads(cell, bounds["estimate"])
                self.assertTrue("≈" in cell or bounds["max"] - bounds["min"] <= bounds["max"] / 50, cell)
        self.assertTrue(any("≈" in cell for cell in cells))
        for of in ("syscall", "softirq"):
            self.browser.click(f"#kinds a[href*='of={of}']")
            self.browser.await_text("#slowest p", "From entry")
            self.browser.await_text("#kinds [aria-current=true]", "System" if of == "syscall" else "Soft")
            self.browser.await_text("#slowest p", "return" if of == "syscall" else "exit")
            slow = self.assert_view(store, of)[0]
        self.browser.click("#slowest tbody a")
        self.browser.await_text("#details", clock(slow["begin_ns"]))

    def test_a_row_of_figures_leads_to_its_own_slowest(self):
        for of, link, only in (("wakeup", "tid=170", f"{SCRIPT} (170)"), ("syscall", "name=write", "write")):
            self.browser.open(f"{self.recorded.address}#view=latency&of={of}")
            self.browser.await_text("#figures", only)
            self.browser.click(f"#figures a[href$='{link}']")
            self.browser.await_text("#slowest", "Show all")
            self.assertEqual(self.browser.texts("#figures td.name"), [only])
            self.assertEqual({only in name for name in self.browser.texts("#slowest td.name")}, {True})
        self.browser.open(f"{self.recorded.address}#view=latency&tid=99999")
        self.browser.await_text("#slowest", "no thread with the id 99999")

    def test_the_alert_of_a_late_thread_leads_to_its_cause(self):
        store = scratch() / "store"
        alert = analyze("--store", store, "--limit", "wakeup:control<10ms", ROOT / "recordings/late").of("alert")[0]
        server = Server(self.addCleanup, store)
        self.browser.open(server.address)
        self.browser.await_text("#alerts .button", "Show why")
        self.browser.click("#alerts .button")
        self.assertIn("behind hog", self.browser.await_text("#details .lead"))
        self.assertIn(clock(alert["end_ns"]), self.browser.await_text("#details dl"))
        self.assertEqual([row["key"] for row in server.get("rows")["rows"] if row["model"] == "cpu"], ["0", "1"])

    def test_a_slow_wake_up_opens_with_its_explanation_and_an_arrow_from_its_waker(self):
        browser, store = self.browser, stored_recording()[0]
        browser.open(self.recorded.address + "#view=latency")
        slowest = self.assert_view(store, "wakeup")
        wakers = {(it["tid"], it["begin_ns"]): it.get("waker") for it in self.printed.of("interval") if it.get("waker")}
        place, slow, waker = next(
            (place, slow, waker)
            for place, slow in enumerate(slowest, 1)
            if slow["certainty"] == "certain"
            if (waker := wakers.get((slow["tid"], slow["begin_ns"]))) and waker["kind"] == "thread"
        )
        browser.click(f"#slowest tbody tr:nth-child({place}) a")
        span = ("--from", slow["begin_ns"], "--to", slow["end_ns"])
        (why,) = gapwatch("why", store, "--json", "--tid", slow["tid"], *span).of("explanation")
        browser.await_text("#details h2", f"({slow['tid']})")
        parts = browser.texts("#details > .parts > li > .part")
        long = [part for part in why["parts"][:8] if 50 * part["duration_ns"] > why["duration_ns"]]
        self.assertGreaterEqual(len(parts), len(long))
        for text, part in zip(parts, why["parts"]):
            self.assert_reads(text, part["duration_ns"])
            self.assertIn(part["text"][-12:], text)
        self.assertIn(f"({waker['tid']}) at {clock(waker['time_ns'])}", browser.await_text(".waker"))

        browser.await_drawing()
        tids = [row.split()[-1] for row in browser.texts("#names > div")]
        ends = sorted(tids.index(str(tid)) for tid in (waker["tid"], slow["tid"]))
        self.assertEqual(browser.run(ACCENTED_ROWS), [*range(ends[0], ends[1] + 1)])
        browser.click(".waker a")
        browser.await_text("#details h2", f"({waker['tid']})")

    def test_the_timeline_has_an_arrow_for_each_wake_up_of_a_short_stretch(self):
        woken = [it for it in self.printed.of("interval") if it.get("waker") and it["waker"]["kind"] != "unknown"]
        rows = {row["id"]: row for row in self.recorded.get("rows")["rows"]}
        kinds = set()
        for middle in woken[:: len(woken) // 20]:
            begin, end = middle["begin_ns"] - 500_000, middle["begin_ns"] + 500_000
            picture = self.recorded.get("timeline", from_=begin, to=end, width=1000, rows=",".join(rows))
            drawn = sorted(
                (rows[row["id"]]["tid"], column, rows[source]["tid"] or -1 - int(rows[source]["key"]))
                for row in picture["rows"]
                for _, column, source in row["wakeups"]
            )
            wanted = sorted(
                (it["tid"], (it["begin_ns"] - begin) / 1000, by["tid"] if by["kind"] == "thread" else -1 - by["cpu"])
                for it in woken
                if begin <= it["begin_ns"] < end and (by := it["waker"])
            )
            self.assertEqual([it[::2] for it in drawn], [it[::2] for it in wanted])
            self.assertTrue(all(abs(a[1] - b[1]) <= 1 for a, b in zip(drawn, wanted)))
            kinds |= {source > 0 for *_, source in drawn}
        self.assertEqual(kinds, {False, True})

    def test_a_users_model_is_measured_when_there_is_no_kernel(self):
        store = scratch() / "store"
        analyze("--store", store, "--model", MODEL, ROOT / "tests/fuzz/pool")
        self.browser.open(Server(self.addCleanup, store).address + "#view=latency")
        slow = self.assert_view(store, "worker")[0]
        self.assertEqual(self.browser.texts("#kinds a"), ["worker"])
        self.browser.click("#figures a")
        self.browser.await_text("#slowest", "Show all")
        self.assertEqual(len(self.browser.texts("#figures td.name")), 1)
        self.browser.run("history.back()")
        wait_for(lambda: len(self.browser.texts("#figures td.name")) > 1, "all the figures")
        self.browser.click("#slowest tbody a")
        self.assertIn("The cause is unknown", self.browser.await_text("#details", clock(slow["begin_ns"])))
        self.assertEqual(self.browser.texts(".parts"), [])
