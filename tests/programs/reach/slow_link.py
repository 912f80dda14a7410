"""A link from GDB to the Unix socket `socket`, on which each report of a breakpoint takes 0.3 s."""

import os
import select
import socket
import time

target = socket.socket(socket.AF_UNIX)
while target.connect_ex("socket"):
    time.sleep(0.01)
while True:
    if target in select.select([0, target], [], [])[0]:
        packet = target.recv(65536)
        if b"$T05" in packet:
            time.sleep(0.3)
        os.write(1, packet)
    else:
        packet = os.read(0, 65536)
        target.sendall(packet)
    if not packet:
        break
