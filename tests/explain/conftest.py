from tests.forecast.conftest import bases

__all__ = ["bases"]
