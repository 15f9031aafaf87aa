"""The cases of the coverage sections. They are model-written, after public bug reports.

A case is a function that returns a function or a Keras model, and example inputs. One that its module names in `RANDOM`
draws random numbers; one in `MAY_REFUSE` is not expected to have a form that runs on the target.
"""
