"""Directory layouts of datasets, with one module per dataset or family."""
