"""Checks of a contract and its data. Only `check`, `try`, `freeze` and `amend` run them."""
