"""Mistakes in a model's data: what no parameter makes possible, and what is misread."""
