"""Reads users' files as they saved them, and refuses whatever could be read in two ways.

`table.read_table` serves the command line, and `frames.read` the library. Both go through these stages:

1. `delimited` and `workbooks` turn the bytes into sheets of cells.
2. `header` finds the sheet, the separator and the row of column names.
3. `body` collects the cells below that row as columns of text.
4. `conversion` and `labels` give each column its type, and `layout` refuses tables that would mislead.
"""
