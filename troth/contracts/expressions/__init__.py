"""The expression language: text to syntax, syntax to typed nodes, and what can be known of a node before a run."""
