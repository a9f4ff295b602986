#!/usr/bin/env python
"""Django's entry point: `python manage.py runserver` serves the demo, and SEGSCOPE_PATH beside it."""

import os
import sys

from django.core.management import execute_from_command_line

from inspector import home
from segments.errors import SegscopeError

if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "inspector.settings"
    try:
        home.prepare()
    except SegscopeError as error:
        sys.exit(error.message)
    execute_from_command_line(sys.argv)
