"""The build workload: the CREATE INDEX time of the indexes that the write workloads use."""

from vbench.measure.context import WorkloadContext
from vbench.measure.results import Case


def run_workload(context: WorkloadContext) -> Case:
    trials = []
    for index in context.get_write_indexes():
        metrics = {"seconds": index.entry.build_seconds, "reused": index.entry.reused}
        trials.append(context.make_trial(index, "CREATE INDEX", metrics))
    return context.make_case("build", trials)
