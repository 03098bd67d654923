"""STARE, which finds the readings that lie where few others do. docs/stare.md has the method.

There are two ways in, and both drive a `grid.Grid`:

- `stream.Stare` is the library, for points in the caller's own units.
- `live.LiveStare` is the daemon's. It keeps a device's readings (`window`), measures its fields
  (`survey`), maps readings to grid points (`frame`), and explains what it finds (`outlier`).

The grid keeps a table of `cells`, finds each cell's `nearest` neighbours, computes their `density`,
and has `ranking` pick the top n.
"""
