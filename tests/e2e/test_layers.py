"""The check that includes point one way."""

import unittest

import layers
from harness import scratch

TABLE = "| 1 | `core/` | |\n| 2 | `transport/` | |\n| 2 | `fsm/` | |\n"


def faults_of(files):
    root = scratch()
    base = {"docs/internals.md": TABLE, "core/a.h": "", "transport/a.h": '#include "core/a.h"\n', "fsm/a.h": ""}
    for name, text in (base | files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return layers.faults(root)


class Layers(unittest.TestCase):
    def test_includes_of_the_rows_above_and_of_the_own_folder_pass(self):
        self.assertEqual(faults_of({"fsm/kernel/b.c": '#include "fsm/a.h"\n#include "core/a.h"\n'}), [])

    def test_each_way_to_break_the_order_is_named(self):
        for files, words in (
            ({"core/b.c": '#include "fsm/a.h"\n'}, 'row 1 cannot include "fsm/a.h"'),
            ({"fsm/b.c": '#include "transport/a.h"\n'}, 'row 2 cannot include "transport/a.h"'),
            ({"core/b.c": '#include "core/../fsm/a.h"\n'}, "must be a path from the top"),
            ({"core/a.h": "struct gw_run {", "fsm/a.h": "struct gw_run {"}, "also defined in core/a.h"),
            ({"monitor/new/b.c": ""}, "is not in the table"),
            ({"fsm/a.h": '#include "fsm/kernel/b.h"\n', "fsm/kernel/b.h": '#include "fsm/a.h"\n'}, "in a circle"),
        ):
            with self.subTest(words):
                (fault,) = faults_of(files)
                self.assertIn(words, fault)
