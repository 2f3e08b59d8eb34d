"""The front end for editors, over the Agent Client Protocol."""
