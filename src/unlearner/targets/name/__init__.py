"""A person, a work, a place or a topic, known by its name alone."""
