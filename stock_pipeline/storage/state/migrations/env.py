"""Run the migrations inside the transaction that StateDatabase has opened."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
