# The operator takes only tensors; `fps` converts a list.
WITH_PTR_LIST = False
