"""The scorers of Troth 0.1, for the records that name them. They never change."""
