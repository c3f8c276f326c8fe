"""The page that `serve` shows. Start at routes.py, which names the module of each screen.

It is rendered on the server and loads nothing. All that a screen shows follows from its address,
so any view can be linked to, and every control works without the one inline script.
"""

from prefixwatch.dashboards.page.routes import add_page, error_page

__all__ = ["add_page", "error_page"]
