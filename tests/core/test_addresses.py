import pytest

from tiletune.core.addresses import is_loopback, leads_to_this_host, server_url


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("tuner", "http://tuner"),
        ("http://Bücher.example:8000/größe", "http://xn--bcher-kva.example:8000/gr%C3%B6%C3%9Fe"),
        ("[::1]:8000/", "http://[::1]:8000"),
        ("HTTPS://tuner/behind/a/gateway/\n", "https://tuner/behind/a/gateway"),
    ],
)
def test_an_address_has_one_spelling(text, url):
    assert server_url(text, "URL") == url


@pytest.mark.parametrize(
    ("hosts", "is_here", "is_trusted"),
    [
        ("localhost 127.0.0.1 127.8.9.10 ::1 0:0:0:0:0:0:0:1 ::ffff:127.0.0.1", True, True),
        ("localhost. app.localhost 127.1 2130706433 0x7f.0.0.1 0.0.0.0 ::", True, False),
        ("tuner notlocalhost localhost.example 127.0.0.1.example 192.0.2.1 2001:db8::1", False, False),
    ],
)
def test_which_hosts_are_this_one(hosts, is_here, is_trusted):
    for host in hosts.split():
        assert (leads_to_this_host(host), is_loopback(host)) == (is_here, is_trusted), host
