import sys

from inspector.cli.main import launch

sys.exit(launch())
