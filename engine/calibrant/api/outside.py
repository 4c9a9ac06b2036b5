"""external and on_cluster, with their errors in the words of a caller in Python."""

from calibrant.api.public import verb
from calibrant.runners import external as runner
from calibrant.runners import resolve

external = verb(runner.external)
on_cluster = verb(resolve.on_cluster)
