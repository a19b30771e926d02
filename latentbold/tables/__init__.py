"""Tables: the one reader and writer, the selection of rows, and expressions."""
