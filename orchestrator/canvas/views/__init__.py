"""Render functions from `CanvasState` and `View` to HTML."""
