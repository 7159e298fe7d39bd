import warnings


def pytest_configure():
    # ArviZ's first import of the day renames a stamp file, and test workers that start together race for it.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        import arviz  # noqa: F401
