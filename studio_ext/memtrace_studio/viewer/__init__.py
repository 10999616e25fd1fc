"""The web viewer. The server draws every page, so each view has an address and trace text is escaped in one place."""
