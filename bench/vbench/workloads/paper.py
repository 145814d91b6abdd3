"""The paper workload: fits the laws of "A Power Law in Logarithm's Clothing" to graphs built with textbook => true."""

import math
from collections.abc import Iterator, Mapping

from vbench.measure import lid
from vbench.measure.context import DEFAULT_COLUMN_TYPE, WorkloadContext
from vbench.measure.results import Case, Trial
from vbench.progress import log_duration
from vbench.systems import database, indexes
from vbench.systems.database import Database
from vbench.systems.indexes import Index

FIT, MODEL = "fit", "model"
DEGREES = (16, 32, 64, 128)
EF_CONSTRUCTIONS = (100, 200, 400, 800)
EDGES_PER_M = {"hnsw_ps": 2, "vamana_ps": 1}
# The point of that grid that is nearest to the indexes' default options.
FIT_DEGREE, FIT_EF_CONSTRUCTION = 32, 100

# The paper's coefficients for Rand64, under the names of vsearch_cost_model's columns.
COEFFICIENTS = ("c0", "alpha", "gamma1", "gamma2", "beta", "kappa", "beta_build", "c0_build", "gamma2_build")
PUBLISHED = {
    "hnsw_ps": dict(zip(COEFFICIENTS, (1.068, 0.022, 0.055, 0.082, 0.812, 3.569, 0.681, -0.028, 0.044), strict=True)),
    "vamana_ps": dict(zip(COEFFICIENTS, (1.252, 0.02, 0.059, 0.111, 0.833, 5.239, 0.764, -0.233, 0.076), strict=True)),
}
PUBLISHED_LID = 40.2


def compute_exponent(model: Mapping[str, float], recall: float) -> float:
    """Evaluate the paper's Eq. 2 at `recall`, FIT_DEGREE and FIT_EF_CONSTRUCTION."""
    return (
        model["c0"]
        - model["alpha"] * math.log(1 - recall)
        - model["gamma1"] * math.log(FIT_EF_CONSTRUCTION)
        - model["gamma2"] * math.log(FIT_DEGREE)
    )


def _fit_scaling_laws(context: WorkloadContext, db: Database, index: Index) -> Iterator[Trial]:
    with log_duration(f"{index.system}: vsearch_scaling_fit"):
        fits = db.fetch_records("SELECT * FROM vsearch_scaling_fit(%s::regclass, textbook => true)", index.name)
    yield from (context.make_trial_from_record(index, FIT, fit) for fit in fits)
    row_count = min(context.config.paper_rows, index.entry.row_count)
    with log_duration(f"{index.system}: vsearch_cost_model on {row_count:,} rows"):
        (model,) = db.fetch_records(
            "SELECT * FROM vsearch_cost_model(%s::regclass, m => %s::int[], ef_construction => %s::int[],"
            " max_rows => %s::int, textbook => true)",
            index.name,
            [degree // EDGES_PER_M[index.system] for degree in DEGREES],
            list(EF_CONSTRUCTIONS),
            row_count,
        )
    yield context.make_trial_from_record(index, MODEL, model | {"rows": row_count})


def run_workload(context: WorkloadContext) -> Case:
    trials: list[Trial] = []
    for method in context.config.vsearch_methods:
        options = f"m={FIT_DEGREE // EDGES_PER_M[method]},ef_construction={FIT_EF_CONSTRUCTION}"
        with (
            database.create_temporary_database(context.config.extensions) as db,
            indexes.build_index(db, context.data, context.metric, method, DEFAULT_COLUMN_TYPE, options) as index,
        ):
            if not trials:
                trials.append(
                    context.make_trial_from_record(index, lid.VARIANT, lid.compare_with_numpy(db, index, context.data))
                )
            trials += _fit_scaling_laws(context, db, index)
    return context.make_case("paper", trials)
