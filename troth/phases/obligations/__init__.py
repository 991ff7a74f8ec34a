"""Temporal obligations: their contract, the phase that tests a system, and the monitor of logs."""
