"""Vectors, queries, filter labels and exact nearest neighbors."""
