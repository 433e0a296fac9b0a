"""Scorecards: merged bins, weights of evidence, a logistic regression, and whole points."""
