"""Fast, exact support vector machines with a certificate of optimality."""

import lazy_loader as _lazy_loader

from softhull._pickling import _instance as _instance
from softhull.formats.migrations import find_old_modules as _find_old_modules

__version__ = "0.2.0"

# The public names are listed in __init__.pyi. Each loads on first use, since importing
# scikit-learn takes about a second.
__getattr__, __dir__, _names = _lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("geometry", "model_selection", "plot")]

_find_old_modules()
