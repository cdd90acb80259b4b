"""Reading a page's reply as a person would, and filling the store behind it."""

import csv
import html
import io
import json
import re

from tests.support.records import make_champion, store_champion


def text(reply, element_id=None):
    """The words of a page, or of its tile, table or section with that id."""
    markup = reply.text
    if element_id:
        markup = re.search(rf'<(\w+)[^>]* id="{element_id}".*?</\1>', markup, re.S)[0]
    words = html.unescape(re.sub(r"<[^>]*>", " ", markup))
    return " ".join(words.replace("\N{MULTIPLICATION SIGN}", "x").split())


def chart(reply, name):
    return json.loads(re.search(rf'data-chart="{name}-chart">(.*?)</script>', reply.text)[1])


def listed(client, query=""):
    return [int(found) for found in re.findall(r'"/champions/(\d+)"', client.get(f"/champions?{query}").text)]


def add(store, *arguments, **fields):
    store_champion(store, make_champion(*arguments, **fields))


def href(reply, label):
    """The address of the link with exactly these words."""
    return html.unescape(re.search(rf'<a[^>]* href="([^"]*)"[^>]*>{re.escape(label)}</a>', reply.text)[1])


def downloaded(client, query=""):
    content = client.get(f"/champions.csv?{query}").content.decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(content, newline="")))
