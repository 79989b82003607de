"""Ways to drive the product, and the models and trials that tests and benchmarks share."""
