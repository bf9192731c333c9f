"""What happens when Django starts."""

from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class StokerConfig(AppConfig):
    name = "stoker.django"
    label = "stoker"

    def ready(self) -> None:
        autodiscover_modules("tasks")
