import subprocess
import sys

SCRIPT = """
import sys
import stoker.admin.alerts.messages, stoker.admin.views.jobs
assert not {"stoker.admin.facade", "stoker.admin.alerts.listing"} & sys.modules.keys()

from stoker.admin import Admin
from stoker.admin.alerts import Alerts
print(Admin.__name__, Alerts.__name__)
"""


def test_importing_a_module_does_not_load_the_modules_that_depend_on_it():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True) == "Admin Alerts\n"
