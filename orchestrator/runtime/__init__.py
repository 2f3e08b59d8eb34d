"""The composition root: creates, resumes and closes agents."""
