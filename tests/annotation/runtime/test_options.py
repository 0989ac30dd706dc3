import pytest

from annotation import Studio, StudioError


@pytest.mark.parametrize(
    "url", ["", "localhost:80", "http://[", "http://me:pw@127.0.0.1/v1", "http://127.0.0.1?key=1"]
)
def test_an_unusable_server_address_is_refused(url):
    with pytest.raises(StudioError, match="server"):
        Studio(server=url, server_model="m")
