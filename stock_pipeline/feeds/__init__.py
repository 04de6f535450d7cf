"""Parsing of a provider's feed files: bytes to raw tables, to listings, to a snapshot."""
