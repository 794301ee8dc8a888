"""A client that forks gets a copy of its device process for the child."""

import os
import struct
import threading
from contextlib import ExitStack
from itertools import chain

from aclnn.toolkit.protocol import Order
from aclnn.toolkit.server import channel, serving
from aclnn.toolkit.server.address_space import SPACE


def fork() -> bytes:
    """Gives the `Inheritance` of client/life.c. The client forks when it has this, and until then posts nothing."""
    mailbox = channel.thread.mailbox
    with ExitStack() as closing, ExitStack() as on_failure:
        files = [channel.new_file("channel"), channel.new_file("pinned")]
        readiness = os.pipe()
        for file in (*files, readiness[0]):
            closing.callback(os.close, file)
        theirs = []
        with open(readiness[1], "wb", buffering=0) as ready:
            for file in files:
                theirs.append(mailbox.ask(Order.OPEN, content=channel.path_of(file)))
                on_failure.callback(mailbox.order, Order.CLOSE, theirs[-1])
            with serving.posts_lock:
                child = os.fork()
            if not child:
                closing.pop_all(), on_failure.pop_all()
                os.close(readiness[0])
                _become_child(mailbox, *files)
                ready.write(b"\0")
                raise serving.Unanswered
        threading.Thread(target=os.waitpid, args=(child, 0), name="aclnn-reaper", daemon=True).start()
        if not os.read(readiness[0], 1):
            raise ChildProcessError("the copy of the device process has died")
        on_failure.pop_all()
    words = [*theirs, *chain.from_iterable(SPACE.shared)]
    return struct.pack(f"{len(words)}Q", *words)


def _become_child(mailbox: channel.Mailbox, channel_file: int, memory_file: int) -> None:
    """This thread goes on serving the one that forked, which so keeps its context and its messages."""
    try:
        SPACE.leave_parent(memory_file)
        channel.output.clear()
        channel.open_channel(channel_file, kept_mailbox=mailbox.number)
        threading.Thread(target=serving.start_servers, name="aclnn-porter", daemon=True).start()
    except BaseException:
        serving.end_abruptly()
