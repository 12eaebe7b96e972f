"""`spconv.constants`: settings that clients assign."""

import os

#: Lets a GPU round float32 factors to TF32.
SPCONV_ALLOW_TF32 = False

#: Changes nothing: new sites are always sorted.
SPCONV_USE_DIRECT_TABLE = True

#: The layout of the weights that new layers will load: "RSCK", "RSKC", or by default "KRSC".
SAVED_WEIGHT_LAYOUT = os.environ.get("SPCONV_SAVED_WEIGHT_LAYOUT", "")
