"""`probe:` has the subject answer each input of a data set, and the referee score the answers."""
