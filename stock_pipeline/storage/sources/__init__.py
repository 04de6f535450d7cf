"""Read-only file sources: the inbox and the reference directory, local or in S3."""
