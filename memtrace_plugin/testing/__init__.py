"""What tests and the demo stand on."""
