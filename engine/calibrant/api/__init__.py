"""The verbs of the Python interface, and their options. The package itself exports them."""

from calibrant.report import notebook as notebook  # whatever a verb returns shows in a notebook
