"""The workloads that --workloads selects."""
