"""The sizes beyond which fusion may cost more than it saves. An index may be used only once."""

# Of the messages. Where a node has few, they take little more room than the nodes do.
LEAST_ELEMENTS = 1 << 19
LEAST_ELEMENTS_IN_SHORT_ROWS = 1 << 20
_SHORT_ROW = 3
# Of the input or the result of a Linear that starts a message. Smaller ones stay in a cache.
LEAST_ELEMENTS_OF_A_PRODUCT = 1 << 19
# Of the shorter side of a matrix. Beyond it, a second product costs more than fusion saves.
WIDEST_PRODUCT = 512
# Assumed for the messages of a layer whose arguments are narrower.
USUAL_WIDTH = 64
# Of any index that a layer is given or holds, for all its calls of torch to be looked at.
LEAST_WATCHED_LENGTH = 1 << 13

# A GPU passes over fewer elements in less time than our Python takes. These are estimates.
LEAST_ELEMENTS_ON_A_GPU = 1 << 24
LEAST_WATCHED_LENGTH_ON_A_GPU = 1 << 16

TOO_SMALL = "too small to gain"


def repays_sorting(num_edges: int, num_nodes: int, width: int, on_gpu: bool) -> bool:
    if on_gpu:
        return num_edges * width >= LEAST_ELEMENTS_ON_A_GPU
    is_short = num_edges < _SHORT_ROW * num_nodes
    return num_edges * width >= (LEAST_ELEMENTS_IN_SHORT_ROWS if is_short else LEAST_ELEMENTS)
