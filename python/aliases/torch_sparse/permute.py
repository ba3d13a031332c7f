from fastsparse import permute

__all__ = ["permute"]
