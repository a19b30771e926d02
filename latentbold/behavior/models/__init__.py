"""The built-in models. Every `Model` in a module of this package is found by its name."""
