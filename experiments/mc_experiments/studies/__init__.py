"""Small offline studies of how centralization behaves. Each gives a table and a picture."""
