"""Turns the gathers, elementwise work and scatters of unedited code into message programs."""
