"""What runs inside a traced app. It imports the standard library and wrapt, and nothing heavier."""
