"""Several learners on several environments, tuned alike."""
