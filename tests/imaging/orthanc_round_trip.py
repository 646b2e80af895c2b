"""Sends a folder's DICOM files to a new Orthanc, and fetches them into its `back` folder.

Run it in a network namespace of its own. It prints Orthanc's statistics.
"""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

folder = Path(sys.argv[1])
assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
storage = str(folder / "orthanc")
settings = {"StorageDirectory": storage, "IndexDirectory": storage, "RemoteAccessAllowed": False}
(folder / "orthanc.json").write_text(json.dumps(settings | {"HttpPort": 8042, "DicomPort": 4242}))
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(path):
    with opener.open(f"http://127.0.0.1:8042/{path}", timeout=30) as reply:
        return reply.read()


with subprocess.Popen(["Orthanc", folder / "orthanc.json"]) as server:
    try:
        for _ in range(300):
            try:
                get("system")
                break
            except OSError:
                time.sleep(0.1)
        files = sorted(folder.rglob("*.dcm"))
        subprocess.run(["storescu", "--required", "127.0.0.1", "4242", *files], check=True)
        (folder / "back").mkdir()
        for instance in json.loads(get("instances?expand")):
            name = instance["MainDicomTags"]["SOPInstanceUID"]
            (folder / "back" / name).write_bytes(get(f"instances/{instance['ID']}/file"))
        print(get("statistics").decode())
    finally:
        server.terminate()
