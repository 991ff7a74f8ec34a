"""From scores to intervals and verdicts. Every function here depends on its arguments alone."""
