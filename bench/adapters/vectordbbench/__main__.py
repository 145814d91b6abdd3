"""The options of `vectordbbench pgvectorhnsw`, and those of vsearch."""

from typing import Any

import click
import psycopg
from vectordb_bench.backend.clients import DB
from vectordb_bench.backend.clients.pgvector.cli import PgVectorHNSWTypedDict
from vectordb_bench.cli.cli import click_parameter_decorators_from_typed_dict, run

from adapters.vectordbbench.config import VsearchCaseConfig


def run_benchmark(**parameters: Any) -> None:
    """Run VectorDBBench on a vsearch index."""
    db_config = DB.PgVector.config_cls(
        db_label=f"vsearch {parameters['method']} {parameters['db_label']}",
        **{name: parameters[name] for name in ("user_name", "password", "host", "port", "db_name")},
    )
    case_config = VsearchCaseConfig(
        **{name: parameters[name] for name in VsearchCaseConfig.model_fields if name in parameters}
    )
    if not parameters["dry_run"]:
        with psycopg.connect(**db_config.to_dict()["connect_config"]) as connection:
            connection.execute("CREATE EXTENSION IF NOT EXISTS vsearch_pgvector CASCADE")
    run(DB.PgVector, db_config, case_config, **parameters)


if __name__ == "__main__":
    click.command(
        params=[
            click.Option(["--method"], default="hnsw_ps", help="hnsw_ps (the default), vamana_ps or etar_scan"),
            click.Option(["--target-recall"], type=float, help="The setting vsearch.target_recall"),
            click.Option(["--bits"], type=int, help="The index option bits"),
        ]
    )(click_parameter_decorators_from_typed_dict(PgVectorHNSWTypedDict)(run_benchmark))()
