"""The command-line options."""

import argparse
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from vbench.datasets.corpora import CORPORA
from vbench.measure.context import DEFAULT_RELEASE, HALFVEC_SIZE, RELEASE_OPTION, SYSTEMS_OPTION, VSEARCH
from vbench.measure.results import BASELINE, RELEASE
from vbench.systems.column_types import COLUMN_TYPES, OPERATORS
from vbench.systems.indexes import VSEARCH_METHODS
from vbench.systems.reference_libraries import LIBRARIES
from vbench.workloads import compact, revisions
from vbench.workloads.growth import AUTOVACUUM_VARIANTS
from vbench.workloads.registry import WORKLOADS


def _make_list_parser(choices: Iterable[str]) -> Callable[[str], list[str]]:
    """Return a parser for a comma-separated list of `choices`."""

    def parse(text: str) -> list[str]:
        values = list(dict.fromkeys(text.split(",")))
        for value in values:
            if value not in choices:
                raise argparse.ArgumentTypeError(f"'{value}' is not one of {', '.join(choices)}")
        return values

    return parse


def _parse_sets(text: str) -> list[str]:
    """Split `text` at commas, unless it is the path of a file, whose name may contain a comma."""
    return [text] if Path(text).is_file() else list(dict.fromkeys(text.split(",")))


def _parse_count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive integer")
    return int(text)


def _parse_seconds(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or float(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive number of seconds")
    return float(text)


def _parse_memory_size(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d*[MG]B", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 512MB or 4GB")
    return text


def _parse_index_options(text: str) -> str:
    if not all(re.fullmatch(r"\s*\w+\s*=\s*[\w.]+\s*", option) for option in text.split(",")):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form name=value,name=value")
    return text


def _parse_revisions(text: str) -> list[str]:
    if not re.fullmatch("[^,]+,[^,]+", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form OLD,NEW")
    return text.split(",")


def _check_revision_arguments(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    if (revisions.NAME in args.workloads) != bool(args.revisions):
        parser.error(f"--workloads {revisions.NAME} and --revisions must be used together")
    if not args.revisions:
        return
    if len(args.workloads) > 1:
        parser.error(f"the workload {revisions.NAME} cannot be combined with others")
    for name in ("sets", "metrics", "keep", "build"):
        if getattr(args, name):
            parser.error(f"the workload {revisions.NAME} does not accept --{name}")


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run", description="Compare vsearch with pgvector and other libraries. See bench/README.md."
    )
    add = parser.add_argument
    systems = [BASELINE, VSEARCH, *LIBRARIES, RELEASE]
    add(
        "--workloads",
        type=_make_list_parser((*WORKLOADS, revisions.NAME)),
        default=",".join(name for name in WORKLOADS if name != compact.NAME),
        help=f"of %(default)s (the default), {compact.NAME}, or {revisions.NAME} alone",
    )
    add(
        "--methods",
        type=_make_list_parser(VSEARCH_METHODS),
        help=f"vsearch's, of {','.join(VSEARCH_METHODS)} (default by workload)",
    )
    add("--sets", type=_parse_sets, help=f"of {','.join(CORPORA)} and files (default by workload)")
    add(
        "--metrics",
        type=_make_list_parser(OPERATORS),
        help=f"of {','.join(OPERATORS)} (default the file's, or by workload)",
    )
    add(
        "--types",
        type=_make_list_parser((*COLUMN_TYPES, HALFVEC_SIZE)),
        default=f"vector,real[],{HALFVEC_SIZE}",
        help=f"for knn, insert, update and reports, of {','.join(COLUMN_TYPES)},{HALFVEC_SIZE} (default %(default)s)",
    )
    add(
        SYSTEMS_OPTION,
        dest="systems",
        type=_make_list_parser(systems),
        default=",".join(systems),
        help="of %(default)s (default all)",
    )
    add("--rows", type=_parse_count, help="index at most this many rows of each set")
    add(
        "--churn-rows",
        type=_parse_count,
        default=50_000,
        help="rows in the table that churn replaces (default %(default)s)",
    )
    add("--no-vacuum-cap", action="store_true", help="run pgvector's VACUUM without a timeout")
    add(
        "--autovacuum",
        type=_make_list_parser(AUTOVACUUM_VARIANTS),
        default=",".join(AUTOVACUUM_VARIANTS),
        help="for growth (default %(default)s)",
    )
    add("--paper-rows", type=_parse_count, default=32_000, help="max_rows of paper's cost model (default %(default)s)")
    add(
        "--stream-sample",
        type=_parse_count,
        default=5,
        metavar="N",
        help="pgvector runs 1 query in N (default %(default)s)",
    )
    add(
        "--cells",
        type=lambda text: text.split(","),
        default="*",
        metavar="GLOB,...",
        help="configurations to run, such as '1%%/*/btree'",
    )
    add(
        "--box",
        dest="time_budget",
        type=_parse_seconds,
        default=0.4,
        metavar="SECONDS",
        help="time budget for one pass of one plan (default %(default)s)",
    )
    add("--queries", type=_parse_count, help="number of held-out queries (default by workload)")
    add("--passes", type=_parse_count, default=3, help="passes to take the best of (default %(default)s)")
    add("--index-options", type=_parse_index_options, metavar="NAME=VALUE,...", help="for vsearch's CREATE INDEX")
    add(
        "--shared-buffers",
        type=_parse_memory_size,
        metavar="SIZE",
        help="such as 4GB (default two fifths of the memory)",
    )
    add("--keep", type=Path, metavar="DIR", help="keep the cluster here; reuse its tables and pgvector's indexes")
    add("--build", type=Path, metavar="DIR", help="keep vsearch's object files here, and recompile only what changed")
    add("--out", type=Path, metavar="DIR", help="where results go (default a new directory in the cache)")
    add(
        "--render",
        nargs="+",
        type=Path,
        metavar="JSON",
        help="make tables and a plot from these results, without measuring",
    )
    add("--revisions", type=_parse_revisions, metavar="OLD,NEW", help="the git revisions that revisions compares")
    add(
        RELEASE_OPTION,
        default=DEFAULT_RELEASE,
        metavar="REVISION",
        help=f"the git revision that is the system {RELEASE} in {compact.NAME} (default %(default)s)",
    )
    add("--duration", type=_parse_seconds, default=210, metavar="SECONDS", help="of revisions (default %(default)s)")
    add("--in-server", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args(arguments)
    _check_revision_arguments(parser, args)
    return args
