import pytest

from pbs_hooks.server.high_bytes import readable


@pytest.mark.parametrize("text", ["josé", "Ω≠ß", "日本語", "한국어", "🙂", "a^b ^1"])
@pytest.mark.parametrize("fold", [b"", b"\n\t"])
def test_what_qstat_prints_on_x86_is_read_as_it_was_given(text, fold):
    printed = fold.join(bytes([94, (byte + 64) % 256] if byte > 127 else [byte]) for byte in text.encode())
    assert readable(printed.decode(errors="surrogateescape")).replace("\n\t", "") == text
