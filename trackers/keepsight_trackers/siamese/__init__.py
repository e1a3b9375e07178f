"""Siamese trackers: a template from the first frame, matched against each later one by a network."""
