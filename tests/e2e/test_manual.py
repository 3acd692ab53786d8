"""The manual names what the program has, and its links and examples hold."""

import json
import re
import shlex
import unittest

from harness import MODEL, RECORDING, analyze, gapwatch, scratch
from manual_pages import PAGES, Reader, blocks, matches
from sandbox import ROOT, Sandbox

# In a paragraph, these name a command and are not meant to be typed as they stand.
NAMED_ONLY = re.compile(r"gapwatch |scripts/|lttng [a-z-]+$")
BLOCKS = [(page.name, block) for page, text in PAGES.items() for block in blocks(text)]


def anchors(text):
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)}


def quoted_on(*pages):
    return set(re.findall(r"`(\w+)`", "".join(PAGES[ROOT / f"docs/{page}.md"] for page in pages)))


class Manual(unittest.TestCase):
    def test_every_link_leads_somewhere(self):
        for page, text in (PAGES | {ROOT / "CHANGELOG.md": (ROOT / "CHANGELOG.md").read_text()}).items():
            for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
                with self.subTest(page.name, target=target, anchor=anchor):
                    path = (page.parent / target).resolve() if target else page
                    self.assertTrue(path.exists())
                    self.assertTrue(not anchor or anchor in anchors(path.read_text()))

    def test_the_readme_lists_every_page(self):
        readme = PAGES[ROOT / "README.md"]
        self.assertEqual([page.name for page in list(PAGES)[1:] if f"(docs/{page.name})" not in readme], [])

    def test_every_option_is_described(self):
        mentioned = set(re.findall(r"--[a-z-]+", "".join(PAGES.values())))
        commands = re.findall(r"(?m)^  gapwatch (\S+)", gapwatch("--help").text)
        self.assertIn("watch", commands)
        for command in commands:
            options = set(re.findall(r"(?m)^  (--[a-z-]+)", gapwatch(command, "--help").text))
            self.assertEqual(options - mentioned, set(), command)

    def test_every_rule_has_its_defaults_and_an_entry_in_the_runbook(self):
        rules = re.findall(r'X\(\w+, "(\w+)", (\w+),', (ROOT / "monitor/records/rules.h").read_text())
        self.assertIn(("events_lost", "WARNING"), rules)
        for rule, severity in rules:
            with self.subTest(rule):
                row = rf"(?m)^\| [^|]*`{rule}`[^|]*\| {severity.lower()} \|"
                self.assertTrue(re.search(row, PAGES[ROOT / "docs/alerts.md"]))
                self.assertIn(rule, anchors(PAGES[ROOT / "docs/runbook.md"]))

    def test_every_metric_is_described(self):
        sources = [path for path in (ROOT / "monitor").rglob("*.c") if path.parent.name != "export"]
        code = "".join(path.read_text() for path in sources)
        metrics = set(re.findall(r'"gapwatch_(\w+?)(?:_bucket|_sum|_count)?"', code))
        self.assertIn("events_lost_total", metrics)
        self.assertEqual(metrics - quoted_on("metrics"), set())

    def test_every_field_of_a_record_is_described(self):
        fields = {field for line in analyze("--records", "all", RECORDING).lines for field in json.loads(line)}
        self.assertIn("certainty", fields)
        self.assertEqual(fields - quoted_on("records", "models"), set())

    def test_help_opens_with_examples_that_parse_and_has_each_option_once_under_a_heading(self):
        overview = gapwatch("--help").text
        self.assertLess(overview.index("$ gapwatch watch"), overview.index("Commands:"))
        for command in re.findall(r"(?m)^  gapwatch (\S+)", overview):
            with self.subTest(command):
                text = gapwatch(command, "--help").text
                self.assertEqual(text.splitlines()[4], "Examples:")
                examples = re.findall(rf"(?m)^  \$ gapwatch {command}\b([^|\n]*)", text)
                self.assertTrue(examples)
                for example in examples:
                    self.assertEqual(gapwatch(command, "--help", *shlex.split(example)).stderr, "")
                options = re.findall(r"(?m)^  (--\S+)", text)
                self.assertEqual(len(options), len(set(options)))

    def test_the_everyday_options_come_first(self):
        groups = re.findall(r"(?m)^(\w.*):\n((?:  --.*\n)+)", gapwatch("watch", "--help").text)
        heading, options = groups[0]
        self.assertEqual(heading, "Everyday options")
        self.assertLessEqual({"--store", "--listen", "--webhook"}, set(options.split()))
        self.assertLessEqual(max(options.count("\n") for _, options in groups), 12)

    def test_check_config_knows_a_model(self):
        broken = scratch() / "model.yaml"
        broken.write_text(MODEL.read_text().replace("states:", "stats:"))
        run = gapwatch("check-config", MODEL, broken)
        self.assertEqual((run.status, run.text), (2, f"{MODEL} is a valid model\n"))
        self.assertRegex(run.stderr, r'model.yaml:\d+.*a model.*"stats"')

    def test_every_configuration_and_model_is_accepted(self):
        examples = [block.text for _, block in BLOCKS if block.kind == "yaml"]
        self.assertTrue(examples)
        folder = scratch()
        (folder / "token").write_text("0123456789abcdef")
        for example in examples:
            (folder / "example.yaml").write_text(example)
            run = gapwatch("check-config", folder / "example.yaml")
            self.assertEqual(run.status, 0, example + run.stderr)


class Commands(unittest.TestCase):
    def test_no_block_hides_a_command(self):
        self.assertEqual([(page, block.text, block.fault()) for page, block in BLOCKS if block.fault()], [])

    def test_a_block_that_is_neither_run_nor_marked_is_a_fault(self):
        for page in ("```\nls\n```", "```bash\nls\n```", "```console\nls\n```", "Run:\n```text\ngapwatch list\n```"):
            self.assertTrue(blocks(page)[-1].fault(), page)
        marked, plain = blocks("<!-- real host: root -->\n```sh\nsudo ls\n```\n\n```sh\nls  # all\n```\n")
        self.assertEqual((marked.needs_host, plain.needs_host, plain.commands()), (True, False, [("ls", None)]))
        self.assertTrue(matches("a\n...\nd ...\n", "a\nb\nc\nd e\n"))
        self.assertFalse(matches("a\n...\nd\n", "a\nb\nd\ne\n"))

    def test_what_is_not_run_names_real_scripts_commands_and_options(self):
        named = {mention for _, block in BLOCKS for mention in block.mentions()}
        named |= {command for _, block in BLOCKS if block.needs_host for command, _ in block.commands()}
        for command in sorted(named):
            with self.subTest(command):
                program, *words = shlex.split(command.removeprefix("sudo "))
                if program.endswith("gapwatch") and words[0] != "COMMAND":
                    self.assertEqual(gapwatch(words[0], "--help", *words[1:]).stderr, "")
                elif program == "scripts/bench" and words and words[0].isalpha() and words[0].islower():
                    self.assertTrue((ROOT / f"scripts/lib/bench_{words[0]}.py").exists())
                elif program.startswith(("scripts/", "packaging/", ".ci/")):
                    self.assertTrue((ROOT / program).exists())

    def test_every_command_runs_unless_it_is_marked(self):
        box = Sandbox()
        self.addCleanup(box.__exit__)
        reader = Reader(self, box)
        for page, text in PAGES.items():
            is_readme = page == ROOT / "README.md"
            reader.open_page(f"{page.parent.name}-{page.stem}", has_store=not is_readme)
            for block in (block for block in blocks(text) if not block.needs_host):
                typed = [(words, None) for words in block.mentions() if not NAMED_ONLY.match(words)]
                with self.subTest(page.name, block=block.text[:80]):
                    try:
                        for command, expected in block.commands() + typed:
                            reader.run(command, expected)
                    finally:
                        reader.end_block()
            if is_readme:
                self.assertIn("574 events lost", "".join(reader.slack.shown))
        self.assertEqual(reader.slack.refusals, [])
