"""The stored formats: plan, ledger entries, evidence and verdict. Nothing here imports a layer above."""
