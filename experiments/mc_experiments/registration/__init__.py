"""B-spline image registration in JAX, with ITK's conventions. `driver.register` is the entry."""
