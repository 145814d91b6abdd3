"""Markdown tables and plots of the results."""
