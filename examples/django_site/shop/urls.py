from django.contrib import admin
from django.urls import path

from stoker.django import dashboard_urls

urlpatterns = [
    path("admin/", admin.site.urls),
    path("jobs/", dashboard_urls()),
]
