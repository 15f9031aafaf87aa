"""Every use of a private name of Keras 3 or of tf-keras. A name that a release has dropped raises."""
