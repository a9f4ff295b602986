"""Django's settings. What a user may choose is in `SEGSCOPE`, which `serve` and `runserver` fill in."""

from importlib.util import find_spec
from pathlib import Path

from inspector import home
from inspector.options import ServerOptions

PACKAGE = Path(__file__).resolve().parent
# A wheel carries templates/ and static/ inside the package; a checkout has them beside it.
ASSETS = PACKAGE if (PACKAGE / "templates").is_dir() else PACKAGE.parent
_plotly = find_spec("plotly")
assert _plotly and _plotly.origin

SEGSCOPE = ServerOptions()

DEBUG = False
SECRET_KEY = home.secret_key()
# `security.guard` checks the host instead: its rule for IP addresses cannot be written as a list.
ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = "inspector.urls"
APPEND_SLASH = False
USE_I18N = False
TIME_ZONE = "UTC"

INSTALLED_APPS = ["inspector", "django.contrib.staticfiles", "django_htmx", "template_partials"]
MIDDLEWARE = [
    "inspector.http.security.guard",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "inspector.http.server.limit_downloads",
    "inspector.http.archives.own_names",
    "django.middleware.csrf.CsrfViewMiddleware",
    "inspector.services.pacing.pages_first",
    "inspector.services.inventories.one_inventory_a_request",
    "inspector.http.errors.ErrorMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "inspector.presentation.navigation.shell",
            ],
            "builtins": [
                "django.templatetags.static",
                "template_partials.templatetags.partials",
                "inspector.templatetags.components",
                "inspector.templatetags.health",
                "inspector.templatetags.places",
                "inspector.templatetags.storage",
                "inspector.presentation.values",
            ],
        },
    }
]

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": home.folder() / "segscope.sqlite3",
        "OPTIONS": {"timeout": 30, "transaction_mode": "IMMEDIATE", "init_command": "PRAGMA synchronous=NORMAL"},
    }
}

STATIC_URL = "static/"
STATICFILES_DIRS = [ASSETS / "static", ("plotly", Path(_plotly.origin).parent / "package_data")]
STORAGES = {"staticfiles": {"BACKEND": "inspector.http.assets.StampedStorage"}}
WHITENOISE_USE_FINDERS = True
WHITENOISE_MAX_AGE = 30 * 24 * 3600
WHITENOISE_ALLOW_ALL_ORIGINS = False

CSRF_COOKIE_NAME = "segscope-csrf"
CSRF_COOKIE_HTTPONLY = True
CSRF_COOKIE_SAMESITE = "Lax"
CSRF_FAILURE_VIEW = "inspector.http.errors.csrf_failure"
DATA_UPLOAD_MAX_MEMORY_SIZE = 64 * 1024 * 1024

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "loggers": {
        "django": {"handlers": ["stderr"], "level": "ERROR"},
        "inspector": {"handlers": ["stderr"], "level": "WARNING"},
        "waitress.queue": {"level": "ERROR"},
    },
}
