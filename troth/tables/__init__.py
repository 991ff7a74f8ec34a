"""The one reader of tables, for data sets, imports, script output and logs."""
