from .api import task

urlpatterns = []


@task
def in_views():
    return "found"
