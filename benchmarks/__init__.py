"""Speed and scale measurements. None of this is part of the package."""
