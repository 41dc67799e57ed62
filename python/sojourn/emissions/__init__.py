"""The laws of outcomes given states."""
