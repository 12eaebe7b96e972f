"""The commands' jobs, from files to files, on surveys of any size.

Each input is a tile of one cloud. A tile takes what it needs from the others, so the results are
those of one run over all inputs joined in their order, while a worker only holds one tile, its
margin and part of a neighbour. Tiles may overlap, and have any shape.

Every job takes `inputs`, one file or several, and `output`: a file for one input, or else a folder
in which each input gets a file of its own name. `RunOptions` has the keywords that they share.
`convert` differs: it joins its inputs into one file, and measures nothing.

A job first checks its settings, its outputs, and that all files are in one CRS with a unit of
length. Points of class 7 or 18, and withheld ones, are passed through and count for nothing. An
attribute that a result replaces is kept, with "original_" in front of its name.
"""

from nearfield.tiled._convert import convert
from nearfield.tiled._distance import distance
from nearfield.tiled._downsample import downsample
from nearfield.tiled._features import features
from nearfield.tiled._m3c2 import m3c2
from nearfield.tiled._outliers import outliers
from nearfield.tiled._run import RunOptions
from nearfield.tiled._summary import FileSummary, Summary

__all__ = [
    "FileSummary",
    "RunOptions",
    "Summary",
    "convert",
    "distance",
    "downsample",
    "features",
    "m3c2",
    "outliers",
]
