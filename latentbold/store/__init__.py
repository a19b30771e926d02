"""The output folder: products, their records, and the names of their files."""
