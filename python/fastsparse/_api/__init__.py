"""The functions and classes that users call. They check arguments and delegate."""
