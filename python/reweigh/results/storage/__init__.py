"""A fit as plain records and arrays, and back.

Every field is named in this package, so the file format changes only when the package does.
"""
