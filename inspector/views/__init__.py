"""One module a page. Each lists its own `urlpatterns`, and may define `on_start()`."""
