"""`command:` runs the PI's own script in a learn, probe or measure phase."""
