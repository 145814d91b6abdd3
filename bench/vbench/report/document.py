"""Renders results.md: the tables of the knn workload, followed by those of the other workloads."""

from collections.abc import Iterator

from vbench.measure.curves import TARGET_RECALLS, InterpolatedPoint, get_reachable_recall, interpolate_at
from vbench.measure.results import Case, IndexResult, Run
from vbench.report import (
    compact_tables,
    filter_tables,
    knn_means,
    linf_tables,
    live_tables,
    markdown,
    revision_tables,
    scaling_tables,
    scan_tables,
    size_tables,
    tenant_tables,
    type_tables,
    write_tables,
)
from vbench.report.markdown import ABSENT


def _interpolate_entries(
    case: Case, entries: list[IndexResult], target: float, notes: list[str]
) -> tuple[list[InterpolatedPoint], str]:
    """Return the values of `entries` at a common recall, and footnote references.

    Where that recall differs from `target`, a footnote is appended to `notes`.
    """
    recall = get_reachable_recall(target, *(entry.curve for entry in entries))
    points = [interpolate_at(entry.curve, recall) for entry in entries]
    references = ""
    for entry, point in zip(entries, points, strict=True):
        if (best := get_reachable_recall(target, entry.curve)) < target:
            note = (
                f"never reaches {target}: its best is {best:.4f}, with ef up to {entry.curve[-1].ef}. "
                "A ratio is taken at the highest recall that both systems reach."
            )
        elif point.recall > recall:
            note = f"already has recall {point.recall:.4f} at its lowest ef, {point.ef:.0f}. That point is used."
        else:
            continue
        note = f"{case.title}: {entry.label} {note}"
        if note not in notes:
            notes.append(note)
        references += f" [{notes.index(note) + 1}]"
    return points, references if recall == target else f" at {recall:.4f}{references}"


def _format_ratio_rows(case: Case, notes: list[str]) -> Iterator[list[str]]:
    for entry in case.entries:
        base = entry.find_baseline(case.entries)
        if base is None or not entry.curve:
            continue
        speeds, buffers = [], []
        for target in TARGET_RECALLS:
            (point, baseline_point), references = _interpolate_entries(case, [entry, base], target, notes)
            speeds.append(f"{point.qps / baseline_point.qps:.2f}x{references}")
            buffers.append(
                f"{point.buffers / baseline_point.buffers:.3f}{references}"
                if point.buffers and baseline_point.buffers
                else ABSENT
            )
        build = f"{base.build_seconds / entry.build_seconds:.2f}x" + (" (reused)" if base.reused else "")
        yield [
            case.title,
            markdown.format_index_name(entry),
            *speeds,
            buffers[0],
            build,
            _format_size_ratio(entry, base),
        ]


def _format_size_ratio(entry: IndexResult, base: IndexResult | None) -> str:
    if not (base and entry.index_bytes and base.index_bytes):
        return ABSENT
    return f"{(entry.index_bytes / entry.row_count) / (base.index_bytes / base.row_count):.2f}x"


def _format_measurement_rows(case: Case, notes: list[str]) -> Iterator[list[str]]:
    for entry in case.entries:
        if not entry.curve:
            continue
        speeds, buffers = [], []
        for target in TARGET_RECALLS:
            (point,), references = _interpolate_entries(case, [entry], target, notes)
            speeds.append(f"{point.qps:,.0f} (ef {point.ef:.0f}){references}")
            buffers.append(ABSENT if point.buffers is None else f"{point.buffers:,.1f}{references}")
        build = f"{entry.build_seconds:.1f}" + (" (reused)" if entry.reused else "")
        size = markdown.format_mebibytes(entry.index_bytes) if entry.index_bytes else ABSENT
        yield [case.title, markdown.format_index_name(entry), *speeds, buffers[0], build, size]


def _format_halfvec_rows(case: Case) -> Iterator[list[str]]:
    for entry in case.entries:
        if entry.column_type == "halfvec" and entry.index_bytes:
            size = f"{entry.index_bytes / entry.row_count:,.0f}"
            ratio = _format_size_ratio(entry, entry.find_baseline(case.entries))
            yield [case.title, markdown.format_index_name(entry), f"{entry.row_count:,}", size, ratio]


def _format_run_sections(run: Run) -> Iterator[str]:
    notes: list[str] = []
    common = [
        "Set",
        "Index",
        *(f"Queries/s at {target}" for target in TARGET_RECALLS),
        f"Buffers at {TARGET_RECALLS[0]}",
    ]
    tables = [
        (
            "Ratios to pgvector's hnsw at equal recall@10",
            [*common, "Build speed", "Size"],
            [row for case in run.cases for row in _format_ratio_rows(case, notes)],
        ),
        (
            "Measurements",
            [*common, "Build, s", "Size, MiB"],
            [row for case in run.cases for row in _format_measurement_rows(case, notes)],
        ),
        (
            "Index size for halfvec",
            ["Set", "Index", "Rows indexed", "Bytes per row", "To pgvector halfvec"],
            [row for case in run.cases for row in _format_halfvec_rows(case)],
        ),
    ]
    yield "\n".join(f"- {name}: {markdown.escape_text(value)}" for name, value in run.environment.items())
    for title, header, rows in tables:
        if rows:
            yield f"## {title}\n\n{markdown.format_table(header, rows)}"
    if any(entry.reused for case in run.cases for entry in case.entries):
        yield "Reused: pgvector's index and its build time come from an earlier run. Its query times are new."
    if notes:
        yield "\n".join(f"{number}. {markdown.escape_text(note)}" for number, note in enumerate(notes, 1))
    yield from filter_tables.format_sections(run.cases)
    yield from tenant_tables.format_sections(run.cases)
    yield from type_tables.format_sections(run.cases)
    yield from size_tables.format_sections(run.cases)
    yield from compact_tables.format_sections(run.cases)
    yield from write_tables.format_sections(run.cases)
    yield from scaling_tables.format_sections(run.cases)
    yield from live_tables.format_sections(run.cases)
    yield from scan_tables.format_sections(run.cases)
    yield from linf_tables.format_sections(run.cases)
    yield from revision_tables.format_sections(run.cases)


def render_markdown(runs: list[Run]) -> str:
    parts = [part for run in runs for part in ("# Benchmark results", *_format_run_sections(run))]
    return "\n\n".join([*parts, *knn_means.format_sections([case for run in runs for case in run.cases])]) + "\n"
