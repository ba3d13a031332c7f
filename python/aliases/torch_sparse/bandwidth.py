from fastsparse import reverse_cuthill_mckee

__all__ = ["reverse_cuthill_mckee"]
