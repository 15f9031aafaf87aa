"""Models, layers, losses and metrics of Keras 3 and tf-keras."""
