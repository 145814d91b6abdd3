"""Adapters for public benchmarks. README.md shows how to run them."""
