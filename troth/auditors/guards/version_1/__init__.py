"""The first version of each guard that has a second. Records name these, so they never change."""
