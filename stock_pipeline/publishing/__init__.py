"""The contents of the published tables, as pure functions of frames."""
