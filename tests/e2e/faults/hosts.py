"""Hosts for tests to break: network namespaces on a bridge, inside a user namespace of their own.

None of it has a name or a link outside, and all of it ends with the processes that are in it.
"""

import functools
import socket
import subprocess
import sys
from pathlib import Path

# Holds a namespace open until its channel closes, and hands out sockets that belong to it.
_KEEPER = """
import socket
channel = socket.socket(fileno=0)
channel.send(b".")
while channel.recv(1):
    with socket.socket() as made:
        socket.send_fds(channel, [b"."], [made.fileno()])
"""
_OWN_NETWORK = ("unshare", "--user", "--map-root-user", "--net")
_SYSTEM_PATH = 'PATH="$PATH:/usr/sbin:/sbin"'


@functools.cache
def why_unavailable():
    """Empty if this machine lets us make hosts."""
    script = f"""{_SYSTEM_PATH}
        ip link add name switch type bridge
        ip link add name one type veth peer name other
        tc qdisc add dev one root tbf rate 1mbit burst 16k limit 1m
        nsenter --version; setpriv --version"""
    try:
        result = subprocess.run([*_OWN_NETWORK, "sh", "-ec", script], capture_output=True)
    except OSError as error:
        return str(error)
    return result.stderr.decode().strip() if result.returncode else ""


class Namespace:
    def __init__(self, maker):
        self._channel, far_end = socket.socketpair()
        with far_end:
            self._keeper = subprocess.Popen([*maker, sys.executable, "-Sc", _KEEPER], stdin=far_end)
        assert self._channel.recv(1)
        self.pid = self._keeper.pid
        # What it starts dies with the test, however that ends.
        self.prefix = (
            *("nsenter", f"--target={self.pid}", "--user", "--net", "--preserve-credentials"),
            *("setpriv", "--pdeathsig=KILL"),
        )

    def close(self):
        self._channel.close()
        self._keeper.wait()

    def shell(self, script):
        subprocess.run([*self.prefix, "sh", "-ec", f"{_SYSTEM_PATH}\n{script}"], check=True)

    def socket(self):
        self._channel.send(b".")
        return socket.socket(fileno=socket.recv_fds(self._channel, 1, 1)[1][0])


class Host(Namespace):
    def __init__(self, switch, number):
        super().__init__([*switch.prefix, "unshare", "--net"])
        self.switch = switch
        self.address = f"10.77.0.{number}"
        self.port = f"port{number}"
        switch.shell(f"""
            ip link add name {self.port} type veth peer name eth0 netns {self.pid}
            ip link set {self.port} master switch up""")
        self.shell(f"""
            ip address add {self.address}/24 dev eth0
            ip link set eth0 up
            ip link set lo up""")

    def unplug(self):
        """Packets to and from it vanish, and nobody is told."""
        self.switch.shell(f"ip link set {self.port} nomaster")

    def plug_in(self):
        self.switch.shell(f"ip link set {self.port} master switch")

    def isolate(self, is_isolated=True):
        """Isolated hosts reach all others, but not each other."""
        setting = "on" if is_isolated else "off"
        self.switch.shell(f"bridge link set dev {self.port} isolated {setting}")

    def throttle(self, bytes_per_s=10**10):
        """Slows what it receives and drops nothing, so that a phase lasts long enough to be hit."""
        bucket = f"rate {bytes_per_s}bps burst {max(8000, bytes_per_s // 1000)} limit 64m"
        self.switch.shell(f"tc qdisc replace dev {self.port} root tbf {bucket}")

    def received_bytes(self):
        return int(Path(f"/proc/{self.pid}/net/dev").read_text().split("eth0:")[1].split()[0])


class Lan:
    def __init__(self, stack):
        """`stack` is the ExitStack that takes it down."""
        self._stack = stack
        self._hosts = 0
        self._switch = Namespace(_OWN_NETWORK)
        stack.callback(self._switch.close)
        self._switch.shell("ip link add name switch type bridge; ip link set switch up")

    def add_host(self):
        self._hosts += 1
        host = Host(self._switch, self._hosts)
        self._stack.callback(host.close)
        return host
