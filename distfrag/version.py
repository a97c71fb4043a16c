"""The version, apart from the package itself, whose imports reach every layer."""

__version__ = "0.3.0"
