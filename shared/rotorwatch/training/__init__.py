"""Model training. The only package of the library that imports torch, which the `train` extra installs."""
