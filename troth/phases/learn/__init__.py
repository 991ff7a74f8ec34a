"""`learn:` gives the subject its training rows, and keeps the state that it returns."""
