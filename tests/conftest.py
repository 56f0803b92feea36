import pytest


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """The tests neither read nor fill the cache of the person who runs them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHPIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache") / "outcomes"))
        yield
