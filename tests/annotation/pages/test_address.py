import pytest

from annotation.pages import address
from fast_core.errors import StudioError


def test_the_rooms_network_is_preferred_to_virtual_ones():
    unreachable = [("lo", "127.0.0.1"), ("eth1", "169.254.3.3")]
    interfaces = [*unreachable, ("docker0", "172.17.0.1"), ("wlan0", "10.0.0.8")]
    assert address.best_address(interfaces) == "10.0.0.8"
    assert address.best_address(unreachable) is None


def test_a_public_url_is_used_as_given_and_a_loopback_one_is_no_use_to_phones():
    url = address.public_url("127.0.0.1", 1, "https://example.org/lab/")
    assert url == "https://example.org/lab"
    assert address.reaches_phones("http://example.org:1")
    assert not address.reaches_phones("http://localhost:1")
    assert not address.reaches_phones("http://[::1]:1")
    with pytest.raises(StudioError, match="plain address"):
        address.public_url("127.0.0.1", 1, "example.org")
