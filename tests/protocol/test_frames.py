"""The host trusts nothing that a sandbox sends."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit import Limits
from toolkit.protocol import frames
from toolkit.protocol.exchange import Exchange
from toolkit.protocol.frames import Decoder, ProtocolError
from toolkit.protocol.verdict import Terms, judge, judge_plain

frame_lists = st.lists(st.tuples(st.sampled_from([b"o", b"e", b"v", b"d", b"s"]), st.binary(max_size=40)))
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["type", "message", "backtrace", "ending"]), inner)
    ),
    max_leaves=6,
)
REPLY_KEYS = ["values", "warnings", "error", "status", "state", "reason", "data"]
FACT_KEYS = ["ending", "stopped", "killed", "earlier", "wall", "cpu", "peak", "memory_kills", "refused"]


def pieces(data, cuts):
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


def decode(chunks):
    decoder, found = Decoder(), []
    try:
        for chunk in [*chunks, b""]:
            found += decoder.feed(chunk)
    except ProtocolError:
        found.append("malformed")
    return found


@given(frame_lists, st.lists(st.integers(0)))
def test_frames_survive_any_chunking(sent, cuts):
    assert decode(pieces(b"".join(frames.frame(*frame) for frame in sent), cuts)) == sent


@given(frame_lists, st.binary(), st.lists(st.integers(0)))
def test_any_bytes_decode_alike_in_any_chunking(sent, noise, cuts):
    data = b"".join(frames.frame(*frame) for frame in sent) + noise
    found = decode(pieces(data, cuts))
    assert found == decode([data])
    assert found[: len(sent)] == sent


@pytest.mark.parametrize("header", [b"o" + (frames.MAX_PAYLOAD + 1).to_bytes(4, "big"), b"?\0\0\0\0"])
def test_a_bad_header_is_refused_before_its_payload_arrives(header):
    assert decode([header]) == ["malformed"]


@pytest.mark.parametrize(
    "payload", [b"", b"[1]", b"{", b"[" * 100_000], ids=["empty", "list", "torn", "deep"]
)
def test_a_message_must_be_a_json_object(payload):
    with pytest.raises(ProtocolError):
        frames.loads(payload)


def test_an_endless_reply_is_refused():
    exchange = Exchange(1000)
    for _ in range(32):
        exchange.accept(b"v", bytes(1 << 20))
    with pytest.raises(ProtocolError, match="too great a size"):
        exchange.accept(b"v", b"x")


@given(
    st.dictionaries(st.sampled_from(REPLY_KEYS), anything),
    st.dictionaries(st.sampled_from(FACT_KEYS), anything),
)
def test_any_reply_gives_a_well_formed_result_or_a_protocol_error(reply, facts):
    exchange = Exchange(100)
    exchange.accept(b"v", json.dumps(reply).encode())
    exchange.accept(b"d", json.dumps(facts).encode())
    with contextlib.suppress(ProtocolError):
        result, _ = judge(exchange, Terms("python", "bubblewrap", Limits(), 1, False))
        assert all(isinstance(text, str) for text in [*result.values, *result.warnings])
        assert result.state in ("kept", "rolled_back", "lost")
        json.dumps(result.to_dict(), allow_nan=False)


@given(
    st.dictionaries(st.sampled_from(REPLY_KEYS), anything, max_size=1)
    | st.fixed_dictionaries({"values": st.lists(st.text(st.sampled_from("a\0é😀\ud800")))}),
    st.floats(),
    st.integers(1, 100),
)
def test_the_quick_verdict_is_the_full_one_or_none(reply, seconds, max_output):
    exchange = Exchange(max_output)
    exchange.accept(b"q", frames.USAGE.pack(seconds, 0.5, 7) + json.dumps(reply).encode())
    quick = judge_plain(exchange, "lua", "docker")
    assert quick is None or quick == judge(exchange, Terms("lua", "docker", Limits(), 1, False))[0]
    assert quick or reply != {"values": []} or not 0 <= seconds < 1e9
