"""Tells the live interpreter of a new layer of packages. It is run as a script, with the global `place`.

Modules that are already imported keep their own paths, so each stays whole, in the version that it had.
"""

import importlib
import os
import site
import sys
import sysconfig

_place: str = globals()["place"]
_folder = sysconfig.get_path("purelib", "posix_user", {"userbase": _place})
_earlier = [path for path in sys.path if path.startswith(("/toolkit/packages/", "/toolkit/layers/"))]
sys.path[:] = [path for path in sys.path if path not in _earlier]
# As at a start, these packages come before an image's own.
_system = [index for index, path in enumerate(sys.path) if path in site.getsitepackages()]
sys.path.insert(min(_system, default=len(sys.path)), _folder)
site.addsitedir(_folder)
importlib.invalidate_caches()
os.environ["PYTHONUSERBASE"] = _place
os.environ["PATH"] = f"{_place}/bin:{os.environ.get('PATH', os.defpath)}"
