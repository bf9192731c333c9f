from pathlib import Path

INSTALLED_APPS = ["orders"]
DATABASES = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": Path("site.db").resolve()},
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
