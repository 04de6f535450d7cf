"""One Alembic revision per released format version."""
