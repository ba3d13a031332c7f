"""Message programs: their expressions, their derivatives, and how they are run."""
