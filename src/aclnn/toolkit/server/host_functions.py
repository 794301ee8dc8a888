"""Host functions run in the client, on a thread that it starts for their stream and that ends with the last of them."""

import os
import struct
from weakref import WeakValueDictionary

from aclnn.core.status import AclnnError, Status
from aclnn.device import work_queue
from aclnn.device.contexts import ContextStream
from aclnn.device.graphs import Graph
from aclnn.toolkit.protocol import Order, Outcome
from aclnn.toolkit.server import channel, serving

_SUCCESS = channel.REPLY.pack(0, Outcome.SUCCEEDED)


class HostThread:
    """Only the commands that are to call it refer to it. The client's thread waits as if for a reply."""

    def __init__(self) -> None:
        self._mailbox: channel.Mailbox | None = None
        self._owner = os.getpid()
        self._mailbox = channel.Mailbox(channel.thread.mailbox.ask(Order.START_THREAD))

    def call(self, function: int, argument: int) -> None:
        """The stream's thread serves the calls that the function makes, so they know that they are that stream's."""
        mailbox, self._mailbox = self._mailbox, None
        if mailbox:
            mailbox.order(Order.ANSWER, content=struct.pack("QQ", function, argument))
            mailbox.send(mailbox.with_orders(_SUCCESS))
        has_returned = mailbox and serving.serve(mailbox)
        work_queue.waiter.check = None  # this thread's own waits are no client's to interrupt
        if not has_returned:
            raise AclnnError(Status.ACL_ERROR_RT_INTERNAL_ERROR, "a host function has ended its thread")
        self._mailbox = mailbox

    def __del__(self) -> None:
        if self._mailbox and self._owner == os.getpid():
            self._mailbox.send(_SUCCESS)


_threads: WeakValueDictionary[int, HostThread] = WeakValueDictionary()
os.register_at_fork(after_in_child=_threads.clear)


def host_thread(owner: ContextStream | Graph) -> HostThread:
    """Threads that race may each start one, which does no harm: the stream still calls one function at a time."""
    found = _threads[owner.handle] = _threads.get(owner.handle) or HostThread()
    return found
