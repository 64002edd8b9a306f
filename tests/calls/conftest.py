from tests.site.conftest import office
from tests.store.server import postgres, url

__all__ = ["office", "postgres", "url"]
