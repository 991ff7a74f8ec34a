"""The recipes of make_release_fixtures.py. Each makes one study."""
