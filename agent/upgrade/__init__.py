"""The formats of the state file, and the migrations from each released one to the current."""
