"""Finding the best optimum of a likelihood, and measuring its curvature."""
