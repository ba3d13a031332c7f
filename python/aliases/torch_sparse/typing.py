# fastsparse never calls pyg-lib.
WITH_PYG_LIB = False
WITH_INDEX_SORT = False
