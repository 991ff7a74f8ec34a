"""The commands: parse, call troth.study, print."""
