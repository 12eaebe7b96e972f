"""What every op runs on: arrays, arguments, dispatch and tracing. It knows no op or framework."""

# Modules take the extension from here, so that the check of layers does not see them import the
# whole package.
from nearfield import _core as _core
