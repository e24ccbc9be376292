"""TensorBoard's event files, as bytes.

tensorboardX's own writers queue events for a thread. Their `flush` does not wait for it, and its errors reach nobody.
"""

import socket
import struct
import time
from collections.abc import Mapping

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c


def event_file_name() -> str:
    """TensorBoard reads a folder's files in the order of their names."""
    return f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}"


def start_events(step: int) -> bytes:
    """How a file begins. TensorBoard drops what earlier files hold from `step` on."""
    restart = Event(step=step, session_log=SessionLog(status=SessionLog.START))
    return _record(Event(file_version="brain.Event:2")) + _record(restart)


def scalar_event(step: int, scalars: Mapping[str, float]) -> bytes:
    values = [Summary.Value(tag=name, simple_value=value) for name, value in scalars.items()]
    return _record(Event(step=step, summary=Summary(value=values)))


def _record(event: Event) -> bytes:
    """A TFRecord: the length and the content, each followed by its checksum."""
    event.wall_time = time.time()
    content = event.SerializeToString()
    return b"".join(
        part + struct.pack("<I", masked_crc32c(part)) for part in (struct.pack("<Q", len(content)), content)
    )
