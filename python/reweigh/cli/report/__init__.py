"""Reports: one self-contained HTML page for a set of assays, or for a fitted model."""
