"""The estimators of the visible-light methods that Zhao et al. 2017 compare with."""
