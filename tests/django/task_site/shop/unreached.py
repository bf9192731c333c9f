from .api import task


@task
def forgotten():
    pass
