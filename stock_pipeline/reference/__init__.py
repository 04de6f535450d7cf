"""Reference data: Redbook's four tables and the overrides file."""
