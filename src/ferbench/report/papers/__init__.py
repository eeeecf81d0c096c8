"""Replications of the tables and figures of Wang et al. 2014 and Zhao et al. 2017."""
