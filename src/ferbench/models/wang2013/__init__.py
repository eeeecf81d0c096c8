"""The baselines of Wang, Wang and Ji 2013, on landmark trajectories."""
