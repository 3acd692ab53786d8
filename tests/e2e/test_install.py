"""What "meson install" puts in place. packaging/check tries the Debian package, which takes minutes."""

import re
import shutil
import subprocess
import unittest

from harness import gapwatch, scratch
from sandbox import ROOT


def run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)


def options_by_command():
    commands = re.findall(r"^  gapwatch (\S+)", gapwatch("--help").text, re.MULTILINE)
    return {name: re.findall(r"^  (--\S+)", gapwatch(name, "--help").text, re.MULTILINE) for name in commands}


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.root = scratch()
        cls.prefix = cls.root / "usr/local"
        cls.options = options_by_command()
        cls.install()

    @classmethod
    def install(cls):
        done = run("meson", "install", "-C", ROOT / "build-test", "--no-rebuild", "--destdir", cls.root)
        assert done.returncode == 0, done.stdout + done.stderr

    def complete(self, *words):
        script = 'source "$0"; COMP_WORDS=(gapwatch "$@"); COMP_CWORD=$#; _gapwatch; echo "${COMPREPLY[@]}"'
        done = run("bash", "-c", script, self.prefix / "share/bash-completion/completions/gapwatch", *words)
        self.assertEqual(done.stderr, "")
        return done.stdout.split()

    def test_bash_completes_commands_options_and_values(self):
        self.assertEqual(self.complete(""), [*self.options, "--help", "--version"])
        for command, options in self.options.items():
            self.assertCountEqual(self.complete(command, "--"), options)
        self.assertEqual(self.complete("analyze", "--records", "gap,al"), ["gap,all", "gap,alert"])
        self.assertEqual(self.complete("analyze", "--records", "=", "su"), ["summary"])
        self.assertEqual(self.complete("generate", "m"), ["man"])

    def test_the_man_page_has_every_option_under_its_command(self):
        page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", self.prefix / "share/man/man1/gapwatch.1")
        self.assertEqual((page.returncode, page.stderr), (0, ""))
        sections = dict(re.findall(r"^   (\S+).*\n((?:(?: {7}.*)?\n)*)", page.stdout, re.MULTILINE))
        self.assertEqual(list(sections), list(self.options))
        for command, options in self.options.items():
            self.assertLessEqual(set(options), set(re.findall(r"^ {7}(--\S+)", sections[command], re.MULTILINE)))

    def test_the_configuration_and_models_load_and_an_edit_survives(self):
        settings = self.prefix / "etc/gapwatch/gapwatch.yaml"
        models = sorted(str(path) for path in (self.prefix / "share/gapwatch/models").iterdir())
        self.assertEqual(len(models), len(list((ROOT / "configs/models").iterdir())))
        self.assertEqual(gapwatch("check-config", settings).status, 0)
        settings.write_text(f"models: {models}\n")
        self.install()
        self.assertEqual(settings.read_text(), f"models: {models}\n")
        self.assertEqual(gapwatch("check-config", settings).status, 0)

    @unittest.skipUnless(shutil.which("systemd-analyze"), "needs systemd-analyze")
    def test_systemd_accepts_the_unit(self):
        text = (self.prefix / "lib/systemd/system/gapwatch.service").read_text()
        self.assertIn("=/usr/local/bin/gapwatch watch --config /usr/local/etc/gapwatch/gapwatch.yaml\n", text)
        unit = scratch() / "gapwatch.service"
        unit.write_text(text.replace("/usr/local", str(self.prefix)))
        done = run("systemd-analyze", "verify", "--man=no", unit)
        self.assertEqual((done.returncode, [line for line in done.stderr.splitlines() if "gapwatch" in line]), (0, []))
