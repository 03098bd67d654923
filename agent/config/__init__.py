"""The site file as types. Defaults and limits stand here and nowhere else."""
