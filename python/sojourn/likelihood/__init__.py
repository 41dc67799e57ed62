"""A model's structure bound to data, on the Rust engine."""
