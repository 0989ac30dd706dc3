import pytest

from annotation.pages.http import address
from fast_core.errors import StudioError


def test_the_rooms_network_is_preferred_to_virtual_ones():
    others = [("lo", "127.0.0.1"), ("eth1", "169.254.3.3")]
    assert (
        address.best_address([*others, ("docker0", "172.17.0.1"), ("wlan0", "10.0.0.8")])
        == "10.0.0.8"
    )
    assert address.best_address(others) is None


def test_a_public_url_is_used_as_given_and_a_loopback_one_is_no_use_to_phones():
    assert (
        address.public_url("127.0.0.1", 1, "https://example.org/lab/") == "https://example.org/lab"
    )
    assert [
        address.reaches_phones(f"http://{host}:1") for host in ("example.org", "localhost", "[::1]")
    ] == [
        True,
        False,
        False,
    ]
    with pytest.raises(StudioError, match="plain address"):
        address.public_url("127.0.0.1", 1, "example.org")
