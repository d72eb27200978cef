"""Ways to make an instrument from (Y, T, X).

__init__.pyi lists the classes. Each is imported on first use, since most need torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
