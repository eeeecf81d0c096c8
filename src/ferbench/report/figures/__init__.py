"""Figures for a paper: as wide as a column, with no title, as PDF and PNG."""
