"""Small repository tasks for evaluating agents with a real model."""
