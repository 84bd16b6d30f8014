"""A Quicklisp dist on loopback, in the format of the public one."""

import hashlib
import io
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _archive(prefix, files):
    made = io.BytesIO()
    with tarfile.open(fileobj=made, mode="w:gz") as tar:
        for name, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(f"{prefix}/{name}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return made.getvalue()


@contextmanager
def dist(projects):
    """Serve `projects`, each a name with its dependencies and files. Yield the address and the pages."""
    pages = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in pages else 404)
            self.end_headers()
            self.wfile.write(pages.get(self.path, b""))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        base = f"http://127.0.0.1:{server.server_port}"
        systems = ["# project system-file system-name [dependency1..dependencyN]"]
        releases = ["# project url size file-md5 content-sha1 prefix [system-file1..system-fileN]"]
        for name, (needs, files) in projects.items():
            archive = pages[f"/{name}.tgz"] = _archive(f"{name}-20250101-git", files)
            systems.append(" ".join([name, name, name, "asdf", *needs]))
            sums = f"{hashlib.md5(archive).hexdigest()} {hashlib.sha1(archive).hexdigest()}"
            releases.append(f"{name} {base}/{name}.tgz {len(archive)} {sums} {name}-20250101-git {name}.asd")
        pages["/systems.txt"], pages["/releases.txt"] = (
            "\n".join(each).encode() for each in (systems, releases)
        )
        pages["/distinfo.txt"] = (
            f"name: quicklisp\nversion: 2025-01-01\nsystem-index-url: {base}/systems.txt\n"
            f"release-index-url: {base}/releases.txt\n"
        ).encode()
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"{base}/distinfo.txt", pages
        finally:
            server.shutdown()
