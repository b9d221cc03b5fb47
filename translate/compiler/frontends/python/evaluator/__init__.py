"""Evaluates device code into IR functions, for a language whose variables hold tiles. A `Dialect` supplies the rest.

`kernels.Evaluator` is the way in. Each row imports only from the rows below it:

    kernels
    helpers, combiners, variants, functions     calls of the user's own functions
    statements, branches, loops, assignments
    expressions, calls, comparisons, lookup
    frame, context                              the state of one function, and of one file
    dialect, operands, values

An expression can call a helper, whose body holds statements. That one step upwards is `frame.HelperCalls`.
"""
