"""Print COUNT loopback ports that are free, and free 10000 higher too, as SeaweedFS needs.

All lie below the range that the kernel hands to outgoing connections, so none is taken by
accident before its server binds it.
"""

import random
import socket
import sys
from itertools import islice


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


candidates = random.sample(range(12000, 22000), 10000)
free = (port for port in candidates if is_free(port) and is_free(port + 10000))
print(*islice(free, int(sys.argv[1])))
