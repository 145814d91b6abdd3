"""Measurement procedures that the workloads share, and their result types."""
