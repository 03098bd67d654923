"""Charts as SVG paths, from single readings or from the history's summaries."""
