import os


def pytest_generate_tests(metafunc):
    """Give `seed` one value, or as many as ALLOCATOR_SEED_COUNT asks for."""
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(int(os.environ.get("ALLOCATOR_SEED_COUNT", 1))))
