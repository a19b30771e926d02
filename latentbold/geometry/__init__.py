"""Where the values of a map lie, and how images of them are read and written."""
