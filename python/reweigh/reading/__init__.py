"""Users' files, as they saved them: bytes -> sheets of cells -> the table in one sheet -> typed columns."""
