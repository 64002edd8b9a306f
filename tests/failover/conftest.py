from tests.store.server import postgres, url

__all__ = ["postgres", "url"]
