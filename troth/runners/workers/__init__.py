"""The confined processes in which a study's code runs, and the fork server that makes them."""
