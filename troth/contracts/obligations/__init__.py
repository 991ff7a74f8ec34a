"""`kind: obligations`: what a system must remember, for how long, and how soon it must say so."""
