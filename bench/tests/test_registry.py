import numpy as np

from vbench import options
from vbench.datasets.file_formats import FileContents
from vbench.workloads import registry


def _get_groups(source: str, names: str, *arguments: str) -> dict[registry.WorkloadGroup, list[str]]:
    contents = FileContents(np.zeros((1, 1), np.float32))
    return registry.group_workloads(options.parse_arguments(["--workloads", names, *arguments]), source, contents)


def _get_groups_without_methods(source: str, names: str, *arguments: str) -> dict[tuple[str, int], list[str]]:
    return {
        (metric, queries): workloads
        for (metric, queries, _), workloads in _get_groups(source, names, *arguments).items()
    }


def test_each_workload_has_its_own_default_methods() -> None:
    graphs, scans = ("l2", 1000, ("hnsw_ps", "vamana_ps")), ("l2", 1000, ("etar_scan",))
    assert _get_groups("sift", "knn,scan", "--metrics", "l2") == {graphs: ["knn"], scans: ["scan"]}
    assert _get_groups("sift", "knn,scan", "--metrics", "l2", "--methods", "etar_scan") == {scans: ["knn", "scan"]}


def test_workload_is_skipped_for_unsupported_set_or_method() -> None:
    assert not _get_groups("sift", "stream,scan-paper", "--sets", "sift")
    assert not _get_groups("rand64", "reports,forecast,paper", "--sets", "rand64", "--methods", "etar_scan")


def test_only_knn_runs_on_both_default_metrics() -> None:
    assert _get_groups_without_methods("sift", "vacuum,knn") == {("l2", 1000): ["knn"], ("cosine", 1000): ["knn"]}
    assert _get_groups_without_methods("minilm", "vacuum,knn") == {
        ("l2", 1000): ["knn"],
        ("cosine", 1000): ["knn", "vacuum"],
    }
    assert _get_groups_without_methods("sift", "vacuum,knn", "--sets", "sift", "--metrics", "ip") == {
        ("ip", 1000): ["knn", "vacuum"]
    }


def test_workloads_share_indexes_only_if_they_hold_out_the_same_queries() -> None:
    assert _get_groups_without_methods("sift", "knn,forecast", "--metrics", "l2") == {
        ("l2", 1000): ["knn"],
        ("l2", 2000): ["forecast"],
    }
    assert _get_groups_without_methods("sift", "knn,forecast", "--metrics", "l2", "--queries", "9") == {
        ("l2", 9): ["knn", "forecast"]
    }


def test_each_workload_has_its_own_default_sets() -> None:
    assert registry.get_sources(options.parse_arguments(["--workloads", "knn"])) == [
        "fashion",
        "sift",
        "minilm",
        "xlmr",
    ]
    assert registry.get_sources(options.parse_arguments(["--workloads", "paper,reports"])) == ["sift", "rand64"]
    assert _get_groups_without_methods("rand64", "knn,reports,growth") == {("l2", 2000): ["growth"]}


def test_linf_requires_its_own_method_and_workloads() -> None:
    assert _get_groups("sift", "knn,linf", "--sets", "sift", "--metrics", "l2,linf", "--queries", "9") == {
        ("l2", 9, ("hnsw_ps", "vamana_ps")): ["knn"],
        ("linf", 9, ("linf_subset",)): ["linf"],
    }
    assert not _get_groups("sift", "knn", "--methods", "linf_subset")
    assert not _get_groups("walk", "linf", "--methods", "etar_scan")
