"""Client for LLM servers."""
