"""With this folder on PYTHONPATH, a process finds none of the packages that only an extra brings."""

import sys
from importlib.machinery import PathFinder


class BaseFinder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in ("torch", "wfdb", "pandas", "sqlalchemy") else super().find_spec(name, path, target)


sys.meta_path[sys.meta_path.index(PathFinder)] = BaseFinder
