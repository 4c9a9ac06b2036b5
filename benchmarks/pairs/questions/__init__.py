"""A sound method and the classic fault, for each question other than one contrast."""
