"""Parsers that read each supported file format into a `RawTable` of text cells."""
