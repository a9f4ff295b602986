"""The kernel in plain Python: the readable reference, and the fallback where there is no compiler."""

from segments.format.kernel.twin.check import *
from segments.format.kernel.twin.clean import *
from segments.format.kernel.twin.compare import *
from segments.format.kernel.twin.crc import *
from segments.format.kernel.twin.dump import *
from segments.format.kernel.twin.index import *
from segments.format.kernel.twin.json_lines import *
from segments.format.kernel.twin.latest import *
from segments.format.kernel.twin.messages import *
from segments.format.kernel.twin.produce import *
from segments.format.kernel.twin.records import *
from segments.format.kernel.twin.search import *
from segments.format.kernel.twin.walk import *
