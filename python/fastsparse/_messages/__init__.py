"""Message passing and attention over a pattern whose edges have an order of their own."""
