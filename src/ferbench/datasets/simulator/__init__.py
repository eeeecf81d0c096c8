"""Recordings and datasets rendered with `ferbench.datasets.synthetic`."""
