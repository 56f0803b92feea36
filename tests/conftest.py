import pytest


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """The tests neither read nor fill the cache of the person who runs them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHPIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache") / "outcomes"))
        yield


@pytest.fixture(autouse=True, scope="session")
def no_active_environment():
    """One that the person has activated would decide the torch version of every test's project."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("VIRTUAL_ENV", raising=False)
        patch.delenv("CONDA_PREFIX", raising=False)
        yield
