"""Find definitions and their references in syntax trees."""
