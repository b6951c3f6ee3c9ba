import stat

import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from perceptide.errors import PerceptideError
from perceptide.state.checkpoint import (
    CHECKSUM_BYTES,
    FORMAT,
    MAGIC,
    DamagedCheckpoint,
    read_checkpoint,
    write_checkpoint,
)


class Bytes:
    """Anything with a header and chunks can be saved."""

    def __init__(self, *chunks):
        self.header = {"size": sum(map(len, chunks))}
        self._chunks = chunks

    def chunks(self):
        return map(memoryview, self._chunks)


def restore(header, read_into):
    buffer = bytearray(header["size"])
    read_into(memoryview(buffer))
    return bytes(buffer)


def never(header, read_into):
    raise AssertionError("a damaged file was believed")


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model"
    write_checkpoint(path, Bytes(b"some", b" bytes"), {"offset": 7})
    return path


@given(chunks=st.lists(st.binary(max_size=50), max_size=5))
def test_what_was_written_is_read(tmp_path_factory, chunks):
    path = tmp_path_factory.getbasetemp() / "round-trip"
    saved = Bytes(*chunks)
    write_checkpoint(path, saved, {"offset": 7})
    header = {"format": FORMAT, "model": saved.header, "extra": {"offset": 7}}
    assert read_checkpoint(path, restore) == (b"".join(chunks), header)


def test_only_the_owner_can_read_it(path):
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_cut_an_addition_or_a_flipped_bit_anywhere_is_noticed_before_anything_is_restored(path):
    sound = path.read_bytes()
    cuts = [sound[:length] for length in range(len(sound))]
    flips = [sound[:at] + bytes([sound[at] ^ 2]) + sound[at + 1 :] for at in range(len(sound))]
    for damaged in [*cuts, *flips, sound + b"\0"]:
        path.write_bytes(damaged)
        with pytest.raises(DamagedCheckpoint, match="model is not a sound checkpoint"):
            read_checkpoint(path, never)


def test_an_intact_file_of_a_newer_format_asks_for_an_upgrade(path):
    newer = bytearray(path.read_bytes()[:-CHECKSUM_BYTES])
    newer[len(MAGIC)] += 1
    path.write_bytes(newer + xxhash.xxh3_128_digest(newer))
    with pytest.raises(PerceptideError, match="Upgrade") as caught:
        read_checkpoint(path, never)
    assert not isinstance(caught.value, DamagedCheckpoint)


@pytest.mark.parametrize("size, complaint", [(3, "longer"), (5, "shorter")])
def test_a_header_that_disagrees_with_the_body_is_damage(path, size, complaint):
    saved = Bytes(b"four")
    saved.header["size"] = size
    write_checkpoint(path, saved, {})
    with pytest.raises(DamagedCheckpoint, match=complaint):
        read_checkpoint(path, restore)
