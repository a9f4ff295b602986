"""Every address: the `urlpatterns` of each module in `inspector.views`."""

import pkgutil
from importlib import import_module

from inspector import views
from inspector.web import errors, names

names.register()

VIEW_MODULES = [import_module(f"{views.__name__}.{module.name}") for module in pkgutil.iter_modules(views.__path__)]

urlpatterns = [pattern for module in VIEW_MODULES for pattern in getattr(module, "urlpatterns", [])]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler500 = errors.server_error
