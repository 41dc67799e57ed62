"""The mathematics of chains with known values: no names, no data, no fitting."""
