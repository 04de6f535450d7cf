"""The state database: the data that cannot be derived from the lake and the inbox."""
