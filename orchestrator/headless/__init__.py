"""The non-interactive front end."""
