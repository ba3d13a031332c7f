"""The `fastsparse-doctor` command. All of this package is private.

It stands apart from `fastsparse` and imports torch only in child processes, because it has to work
where either import fails, hangs or kills the interpreter.
"""
