"""The HTTP API. Its routes parse, call and render; the gate in `server/http.py` stands in front of them."""
