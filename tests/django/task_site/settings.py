import json
import os

SECRET_KEY = "test"
INSTALLED_APPS = ["stoker.django", "shop"]
ROOT_URLCONF = "shop.views"
DATABASES = {"default": json.loads(os.environ["DATABASE"])}
STOKER = {"workers": 1}
TASKS = {
    "default": {"BACKEND": "stoker.django.Backend", "QUEUES": ["default", "Mail"]},
    "patient": {"BACKEND": "stoker.django.Backend", "OPTIONS": {"RETRIES": 2, "threaded": True}},
    "inline": {"BACKEND": f"{os.environ['TASK_API']}.backends.immediate.ImmediateBackend"},
}
