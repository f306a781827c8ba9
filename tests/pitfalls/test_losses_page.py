import re

from tests.support.proxy import ROOT


def test_the_page_explains_exactly_the_repairs_that_can_be_logged():
    source = "".join(path.read_text() for path in (ROOT / "addon").rglob("*.py"))
    table = (ROOT / "docs/losses.md").read_text().partition("## Repairs")[2]
    assert set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == set(re.findall(r'repaired\("(\w+)"', source))
