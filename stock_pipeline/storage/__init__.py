"""Storage backends: file sources, the lake, the state database and the warehouses."""
