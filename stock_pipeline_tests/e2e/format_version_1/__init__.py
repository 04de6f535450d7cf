"""A home in format version 1, its generator, and the code that restores it for a test."""
