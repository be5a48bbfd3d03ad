"""Where `schema/`, `sql/` and `expectations/` are."""

from pathlib import Path


def get_resource_directory(name: str) -> Path:
    """Return the folder inside the installed wheel or, in a checkout, beside the package."""
    package_directory = Path(__file__).parent
    wheel_directory = package_directory / "_resources" / name
    return wheel_directory if wheel_directory.is_dir() else package_directory.parent / name
