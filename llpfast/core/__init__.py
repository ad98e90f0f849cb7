"""Data layout, objectives, solver and threads: arrays in, arrays out."""
