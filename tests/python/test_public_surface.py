from public_surface import LISTING, public_surface


def test_no_public_name_or_parameter_changes_unnoticed():
    """A line may be added, or gain a parameter with a default. Anything else breaks programs."""
    assert public_surface() == LISTING.read_text().splitlines()
