"""Searches for text and vectors, which the guards rest on."""
