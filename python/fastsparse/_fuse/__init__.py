"""Turns the gathers, elementwise work and scatters of unedited code into message programs.

The rules are reached in three ways:

- In eager code, a gather returns a `Deferred`, whose `__torch_function__` calls them. Bare indexing
  is seen by a `TorchFunctionMode`, which is on only in a call that has a large index.
- With `backend="fastsparse"`, the nodes that follow a gather call them at each run (graphs.py).
- Before Inductor, they run once on fake tensors, and leave a `_run_message_program` for each
  program. Exported programs are left alone, so the encoding is no stored format.

A deferred tensor behaves as a real one. Its operands are fixed when the user's code reads them
(programs/operands.py), and it has a node in the autograd graph from the start (pending.py). To
*materialize* it is to have a program store it, and to swap the object and its views for ordinary
tensors. That happens at a use without a rule, under another grad mode, a checkpoint or a transform,
and at the end of the layer's call.

A layer's class gets a `__call__` of ours (layers.py). Patching `propagate` would not do, as PyG
replaces it for explainers and TorchScript.
"""
