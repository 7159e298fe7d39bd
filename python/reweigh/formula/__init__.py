"""From a formula's text to design matrices and grouping factors.

Reading needs no data. `parsing` splits a formula into its sides, `tokens` cuts up the right side, and `algebra` expands
that into fixed terms, group terms and offsets. Each is made of variables, such as `x` or `log(dose)`: an `expression`.

The rest meets the data. `interpreter` computes an expression, with `functions` and `transforms`. `variables` makes its
value into numbers, booleans or categories, `coding` chooses the columns of each term, and `design` builds the matrix.
`grouping` finds each row's level of a factor. What is taken from the fitted rows is kept, so new rows are coded alike.
"""
