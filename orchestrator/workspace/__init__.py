"""Workspace file access: paths, ignore rules, lossless text decoding, atomic writes, grep and git."""
