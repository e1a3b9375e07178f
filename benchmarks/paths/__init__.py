"""The time of every path through keepsight, as Markdown tables: `python -m benchmarks.paths`."""
