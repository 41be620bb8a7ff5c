"""`python -m mc_agents.cli`, for when the `gym-mc` script is not on the path."""

import sys

from mc_agents.cli import main

sys.exit(main())
