"""The adapter for VectorDBBench."""
