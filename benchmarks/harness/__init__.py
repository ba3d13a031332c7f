"""What the CPU benchmarks share. A peer's interpreter imports it too, so it needs no fastsparse."""
