"""Optional fast paths. Each gives the outputs of plain transformers."""
