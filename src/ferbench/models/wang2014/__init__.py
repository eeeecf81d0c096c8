"""The classifiers of Wang et al. 2014."""
