import socket

from troth.runners.workers import wire


def test_a_reader_that_leaves_after_an_empty_last_part_is_no_broken_pipe():
    ours, theirs = socket.socketpair()
    received = []

    class Hasty:
        """Lets the reader run after each write, as a busy machine can."""

        def sendall(self, content):
            ours.sendall(content)
            received.append(wire.receive(theirs))
            theirs.close()

    with ours:
        wire.send(Hasty(), [b""])
    assert received == [b""]
