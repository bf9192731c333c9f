"""The backend for `django.tasks`, and for its backport."""
