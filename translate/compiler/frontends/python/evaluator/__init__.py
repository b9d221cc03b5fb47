"""Evaluates device code into IR functions, for a language whose variables hold tiles. A `Dialect` supplies the rest.

`kernels.Evaluator` is the way in. No module imports from a row above its own:

    kernels
    helpers, combiners, variants, functions, signature      the user's own functions
    alternatives                                            functions that a module defines in several ways
    statements, branches, loops, assignments                statements
    expressions, calls, comparisons, builtin_calls          expressions
    tile_calls                                              what the dialects' libraries have in common
    lookup, settings, host_text                             names, and values from outside the function
    merging, retyping, integers, parameters                 types
    records                                                 values of several parts
    frame, context                                          the state of one function, and of one file
    dialect, absence, operands, values

An expression can call a helper, whose body holds statements. That one step upwards is `frame.HelperCalls`.
"""
