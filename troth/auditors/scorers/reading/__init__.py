"""How scorers read an answer: its numbers, its words, and the option that it chooses.

Released scorers rest on these, so better reading goes in a new file, for the next version of each scorer.
"""
