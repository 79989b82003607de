"""From a trained model to the vectors that are published."""
