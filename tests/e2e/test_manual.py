"""The manual names what the program has, and its links and examples hold."""

import re
import shlex
import unittest

from harness import MODEL, gapwatch, scratch
from sandbox import ROOT

PAGES = {path: path.read_text() for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def anchors(text):
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)}


class Manual(unittest.TestCase):
    def test_every_link_leads_somewhere(self):
        for page, text in PAGES.items():
            for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
                with self.subTest(page.name, target=target, anchor=anchor):
                    path = (page.parent / target).resolve() if target else page
                    self.assertTrue(path.exists())
                    self.assertTrue(not anchor or anchor in anchors(PAGES[path]))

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

    def test_every_configuration_is_accepted(self):
        examples = re.findall(r"(?ms)^```yaml\n((?:sources|alerts):.*?)^```", "".join(PAGES.values()))
        self.assertTrue(examples)
        folder = scratch()
        (folder / "webhook.token").write_text("0123456789abcdef")
        for example in examples:
            (folder / "example.yaml").write_text(example.replace("/usr/local/bin/page", "/bin/true"))
            run = gapwatch("check-config", folder / "example.yaml")
            self.assertEqual(run.status, 0, run.stderr)
