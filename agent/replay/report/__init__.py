"""The page that `replay --report` writes."""
