"""The manual names what the program has, and its links and examples hold."""

import re
import unittest

from harness import gapwatch, scratch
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

    def test_every_configuration_is_accepted(self):
        examples = re.findall(r"(?ms)^```yaml\n((?:sources|alerts):.*?)^```", "".join(PAGES.values()))
        self.assertTrue(examples)
        folder = scratch()
        (folder / "webhook.token").write_text("0123456789abcdef")
        for example in examples:
            (folder / "example.yaml").write_text(example.replace("/usr/local/bin/page", "/bin/true"))
            run = gapwatch("check-config", folder / "example.yaml")
            self.assertEqual(run.status, 0, run.stderr)
