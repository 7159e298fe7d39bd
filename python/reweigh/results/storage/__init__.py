"""A fit as plain records and arrays, and back.

Every field is named in this package, so the file format changes only when the package does. A function named
`of_x` makes the record of an x, and `to_x` checks such a record and makes the x again.
"""
