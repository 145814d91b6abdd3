"""The entry point: validates the input, re-executes itself with a temporary server, measures and reports."""

import os
import shlex
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import psycopg

from vbench import BenchError, options
from vbench.datasets import dataset
from vbench.measure import results
from vbench.measure.context import HALFVEC_SIZE, RELEASE_OPTION, RunConfig, WorkloadContext
from vbench.progress import log_progress
from vbench.report import document, plots
from vbench.systems import autovacuum, database, environment, revision_server
from vbench.systems.indexes import VSEARCH_METHODS
from vbench.workloads import compact, registry, revisions
from vbench.workspace import SCRIPTS_DIRECTORY, get_cache_directory


def _exec_with_server(args: Namespace) -> None:
    """Replace this process with scripts/with-server, which runs the same command with --in-server."""
    # Open every data set first, so that an invalid file or a missing package fails before any measurement.
    plans = [
        registry.group_workloads(args, source, dataset.open_dataset(source)) for source in registry.get_sources(args)
    ]
    if not any(plans):
        raise BenchError("none of these workloads runs on these sets with these methods")
    settings = environment.get_server_settings(args.shared_buffers)
    command = environment.make_server_command(SCRIPTS_DIRECTORY, settings, args.keep, args.build)
    os.execv(command[0], [*command, sys.executable, "-m", "vbench", "--in-server", *sys.argv[1:]])


def _format_command() -> str:
    return shlex.join(["bench/run", *(argument for argument in sys.argv[1:] if argument != "--in-server")])


def _write_report(runs: list[results.Run], output_directory: Path) -> None:
    (output_directory / "results.md").write_text(document.render_markdown(runs))
    if knn_cases := [case for run in runs for case in run.cases if case.entries]:
        plots.draw_recall_curves(knn_cases, output_directory / "recall-qps.png")


def _run_workloads(
    db: database.Database, source: str, args: Namespace, config: RunConfig, save: Callable[[results.Case], None]
) -> Iterator[results.Case]:
    """Run every selected workload on the data set `source`, and yield each result."""
    contents = dataset.open_dataset(source)
    split = lru_cache(maxsize=1)(partial(dataset.split_dataset, source, contents, args.rows))
    for (metric, queries, methods), names in registry.group_workloads(args, source, contents).items():
        data = split(queries)
        with ExitStack() as stack:
            context = WorkloadContext(stack, db, data, metric, replace(config, methods=methods), save)
            for name in names:
                log_progress(f"{name} on {data.name}, {metric}")
                yield registry.WORKLOADS[name].run(context)
        # Index sizes do not depend on the metric, so only the first group measures them.
        config = replace(config, types=[name for name in config.types if name != HALFVEC_SIZE])


def _run_benchmark(args: Namespace, output_directory: Path) -> None:
    config = RunConfig(
        args.systems,
        VSEARCH_METHODS,
        args.types,
        args.index_options or "",
        args.passes,
        args.churn_rows,
        not args.no_vacuum_cap,
        args.autovacuum,
        args.paper_rows,
        args.stream_sample,
        args.cells,
        args.time_budget,
        args.keep,
        args.release,
    )
    with database.connect(config.extensions, bool(args.keep)) as db:
        autovacuum.disable(db)  # A run that was killed may have left it on in a kept cluster.
        run = results.Run(environment.describe_environment(db, _format_command()))
        if compact.NAME in args.workloads and results.RELEASE in args.systems:
            run.environment["Release"] = revision_server.resolve_revision(args.release, RELEASE_OPTION)[:7]

        def save(case: results.Case) -> None:
            partial_run = replace(run, cases=[*run.cases, case])
            results.save_run(partial_run, output_directory / "results.json")
            (output_directory / "results.md").write_text(document.render_markdown([partial_run]))

        for source in registry.get_sources(args):
            for case in _run_workloads(db, source, args, config, save):
                save(case)
                run.cases.append(case)
                _write_report([run], output_directory)
                log_progress(f"saved {case.workload} on {case.title} in {output_directory}")
            if not args.keep:
                db.drop_tables()


def main() -> None:
    args = options.parse_arguments(sys.argv[1:])
    if not (args.render or args.revisions or args.in_server):
        _exec_with_server(args)
    output_directory = args.out or get_cache_directory() / "results" / time.strftime(f"%Y%m%d-%H%M%S-{os.getpid()}")
    output_directory.mkdir(parents=True, exist_ok=True)
    if args.render:
        _write_report(
            results.remove_superseded_cases([results.load_run(path) for path in args.render]), output_directory
        )
    elif args.revisions:
        run = revisions.compare_revisions(args, _format_command())
        results.save_run(run, output_directory / "results.json")
        _write_report([run], output_directory)
    else:
        _run_benchmark(args, output_directory)
    print(f"\n{(output_directory / 'results.md').read_text()}\nThe results are in {output_directory}")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError, psycopg.Error, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
