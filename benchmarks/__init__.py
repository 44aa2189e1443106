"""One script for each question. Run them from the project's root: python -m benchmarks.attention"""
