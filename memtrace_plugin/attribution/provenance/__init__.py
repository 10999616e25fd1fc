"""Where a text came from and where it went, with no expected answer."""
