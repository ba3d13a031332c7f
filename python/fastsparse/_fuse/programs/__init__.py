"""Message programs: their expressions, their derivatives, and how they are run.

A program holds widths but no other size, so its gradient and its encoding are derived once. A
Linear is a "product" instruction, and the gradient of its weight an "outer" result.

- `W (a - b)` becomes `W a - W b` only if no element of `a` or `b` is far larger than a typical
  difference, since close values would lose digits. A GPU would have to wait for that answer, so
  there a difference stays on the edges.
- A pass with products on a CPU sums by every index at once, or each pass would repeat them.
- A gradient that the running backward pass does not need is skipped: forces need none for weights.
- The gradient of a maximum finds its edges by computing the messages again. Products may be grouped
  otherwise in another program, so a maximum over a network keeps a mask, at 2 bits an element.
"""
