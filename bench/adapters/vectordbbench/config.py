"""Makes VectorDBBench's own pgvector client use a vsearch index, so that a comparison differs only in the index."""

from typing import Any, Literal

from vectordb_bench.backend.clients.pgvector.config import PgVectorHNSWConfig


class VsearchCaseConfig(PgVectorHNSWConfig):
    """An option that is None keeps vsearch's default."""

    method: Literal["hnsw_ps", "vamana_ps", "etar_scan"] = "hnsw_ps"
    target_recall: float | None = None
    bits: int | None = None
    m: int | None = None
    ef_construction: int | None = None

    def index_param(self) -> dict[str, Any]:
        options = {"m": self.m, "ef_construction": self.ef_construction, "bits": self.bits}
        return {
            **super().index_param(),
            "index_type": self.method,
            "index_creation_with_options": self._optionally_build_with_options(options),
        }

    def session_param(self) -> dict[str, Any]:
        settings = {"vsearch.target_recall": self.target_recall, "vsearch.ef_search": self.ef_search}
        return {"session_options": self._optionally_build_set_options(settings)}
