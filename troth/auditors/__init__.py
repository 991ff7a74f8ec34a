"""Pure judgement: guards, statistics, verdicts, and the rules of the record. No torch, no clock, no files."""
