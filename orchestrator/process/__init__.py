"""Spawn child processes, buffer their output and terminate them."""
