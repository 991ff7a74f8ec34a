"""From a verdict record to the pages that people read, and the statement that is signed over them."""
