import re

from running import ROOT


def test_api_reference_lists_every_registered_component():
    source = "\n".join(path.read_text() for path in ROOT.glob("mmbodyparse/**/*.py"))
    names = set(re.findall(r"register_module\(.*\)\nclass (\w+)", source))
    assert "HCRNHead" in names
    assert not names - set(re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text()))
