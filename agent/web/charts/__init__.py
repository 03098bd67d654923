"""Charts as SVG paths.

Single readings (`timeline`) and the history's aggregates (`curves`) both become a Curve, which
`geometry` draws.
"""
