"""A function for each command, by who runs it. `app.py` lists them."""
