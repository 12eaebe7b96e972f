import re

from public_surface import LISTING, public_surface


def test_no_public_name_or_parameter_changes_unnoticed():
    """Whatever a release has listed stays. It may gain parameters that have a default."""
    now = dict(line.partition("(")[::2] for line in public_surface())
    for line in LISTING.read_text().splitlines():
        name, _, listed = line.partition("(")
        kept = re.escape(listed.removesuffix(")"))
        assert re.fullmatch(rf"{kept}((, \*)?, \w+=[^,]+)*\)?", now[name]), line
