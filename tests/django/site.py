"""A copy of the example project, which runs in processes of its own."""

import json
import shutil
import sys
import textwrap
from pathlib import Path

from sqlalchemy import make_url

from tests.support.project import Project

EXAMPLE = Path(__file__).parents[2] / "examples/django_site"


class Site(Project):
    def __init__(self, directory, url):
        super().__init__(directory, url)
        ignored = shutil.ignore_patterns("*.db*", "__pycache__")
        shutil.copytree(EXAMPLE, directory, dirs_exist_ok=True, ignore=ignored)
        parts = make_url(url)
        database = {"NAME": parts.database}
        if parts.host:
            database |= {"HOST": parts.host, "PORT": parts.port, "USER": parts.username}
            database["ENGINE"] = "django.db.backends.postgresql"
        self.add("shop/settings.py", f"DATABASES['default'] |= {database!r}")

    def add(self, name, source):
        """Append to a file of the project."""
        (path := self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(textwrap.dedent(source) + "\n")

    def python(self, *arguments, code=0, **environment):
        process = self.spawn([sys.executable, *arguments], **environment)
        assert process.popen.wait(100) == code, process.output
        return process.output

    def manage(self, *arguments, code=0, **environment):
        return self.python("manage.py", *arguments, code=code, **environment)

    def ask(self, source, **environment):
        """Run code in Django's shell, and give what it has put in `answers`."""
        self.add("question.py", f"answers = {{}}\n{textwrap.dedent(source)}")
        show = "import json, question; print('@@', json.dumps(question.answers, default=str))"
        output = self.manage("shell", "-c", show, **environment)
        (self.directory / "question.py").unlink()
        return json.loads(output.rpartition("@@ ")[2].splitlines()[0])
