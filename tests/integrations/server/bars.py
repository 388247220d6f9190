"""How a page's bars look on the screen."""

import io

from matplotlib.image import imread


def assert_bars_show_their_values(page):
    """In both colour schemes, the filled part of a bar stands out far more than the empty part."""
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        greys = imread(io.BytesIO(page.screenshot(full_page=True)))[..., :3].mean(axis=2)
        filled, empty = [], []
        for bar in page.locator("progress").all():
            box, value = bar.bounding_box(), bar.evaluate("bar => bar.value")
            row = greys[round(box["y"] + box["height"] / 2)]
            for found, share in (filled, 0.03), (empty, 0.97):
                if 0.06 < value < 0.94 or (value > 0.5) == (found is filled):
                    found.append(abs(row[round(box["x"] + share * box["width"])] - greys[0, 0]))
        assert 2 * max(empty) < min(filled), scheme
    page.emulate_media(color_scheme="light")
