"""`measure:` has the subject declare numbers that the referee cannot check."""
