"""NASA Common Data Format files, and views of whole archives of them, as numpy arrays.

>>> march = cdffs.open("archive/@merged/ac_h0_mfi/@2019-03/@nan")
>>> b = march["BGSEc"][:]
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import ChangedError, DamageError, DataWarning
from ._native import VERSION

if TYPE_CHECKING:
    from ._dataset import Dataset, Variable, datasets, open

__all__ = ["ChangedError", "DamageError", "DataWarning", "Dataset", "Variable", "datasets", "open"]
__version__ = VERSION

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Importing numpy starts threads, which would take the signals of the `cdffs` command.
        if name not in __all__:
            raise AttributeError(f"module 'cdffs' has no attribute {name!r}")
        globals()[name] = getattr(import_module("._dataset", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
