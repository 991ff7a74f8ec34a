"""The back end for a local Hugging Face causal model."""
