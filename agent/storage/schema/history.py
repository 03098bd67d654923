"""The tables of past incidents and readings."""

STATEMENTS: tuple[str, ...] = ()
