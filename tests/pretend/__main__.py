"""Run a module with a pretend card: python -m tests.pretend --card T4 -m vit train digits --out run"""

import argparse
import runpy
import sys

from tests.bench.small import shrink_measurements
from tests.pretend import CARDS, pretend_card

parser = argparse.ArgumentParser(prog="python -m tests.pretend", description=__doc__)
parser.add_argument("--card", choices=CARDS, default="H100")
parser.add_argument("--free-memory", type=int, metavar="BYTES", help="by default, all of the card's")
parser.add_argument(
    "--no-interpreter", action="store_true", help='"auto" computes with PyTorch, which is quicker'
)
parser.add_argument(
    "--syncs", action="store_true", help="at the end, list the lines that waited for the card"
)
parser.add_argument(
    "-m", dest="command", nargs=argparse.REMAINDER, required=True, help="a module and its arguments"
)
options = parser.parse_args()
if not options.command:
    parser.error("-m needs the name of a module")

sys.argv = options.command
with pretend_card(
    options.card, free_memory=options.free_memory, interpret=not options.no_interpreter
) as card:
    shrink_measurements()  # The times mean nothing, and a card's sizes would take the CPU hours.
    try:
        runpy.run_module(options.command[0], run_name="__main__", alter_sys=True)
    finally:
        if options.syncs:
            for line, count in card.syncs.most_common():
                print(f"{count:8,}  {line}", file=sys.stderr)
