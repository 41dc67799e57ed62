"""What a model consists of: moves, an initial law, emissions and constraints."""
