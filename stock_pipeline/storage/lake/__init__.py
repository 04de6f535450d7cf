"""The lake: the raw file archive, and each dataset as immutable Parquet behind a manifest."""
