import jax
import pytest


@pytest.fixture(scope="module", autouse=True)
def quick_compiling():
    """These programs are small and run briefly, so optimising them would not pay."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
