"""Guided repair: the program reproduces, localizes and tests, and the model writes one definition at a time."""
