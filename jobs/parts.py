"""The command line of a benchmark whose parts can run separately."""

import argparse
import logging
from pathlib import Path

from jobs.measuring import Report, describe_machine


def run_parts(usage, parts, optional=()):
    """Call the parts that are named, or else all of `parts`, with the data and a report."""
    known = {part.__name__: part for part in (*parts, *optional)}
    parser = argparse.ArgumentParser(description=usage)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(known))
    given, report = parser.parse_args(), Report()
    if unknown := set(given.parts) - set(known):
        parser.error(f"There is no part {min(unknown)}.")
    logging.getLogger("distfrag").setLevel(logging.ERROR)
    print(describe_machine())
    for part in [known[name] for name in given.parts] or parts:
        part(given.data, report)
    report.close()
