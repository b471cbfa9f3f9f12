"""A file becomes samples or frames, with times and units."""
