"""The adapter for ann-benchmarks."""
