"""Mouse and keyboard actions on the page in Chromium."""

from urllib.parse import parse_qs, urlsplit

from benchmarks.chromium import wait_until_idle

FIND_FIGURE_SCRIPT = "Bokeh.index.roots.find((view) => view.model.name === name)"
# A person's pace.
KEY_MILLISECONDS, PRESS_MILLISECONDS = 90, 150


def open_page(page, url):
    page.goto(url)
    wait_until_idle(page)


def read_glyphs(page, name):
    """Return a layer of a Bokeh figure as one dictionary for each glyph."""
    data = page.evaluate("(name) => Bokeh.documents[0].get_model_by_name(name).data", name)
    return [dict(zip(data, values, strict=True)) for values in zip(*data.values(), strict=True)]


def to_screen_point(page, figure, x, y):
    """Return the viewport coordinates of (x, y), which are fractions of `figure`'s frame."""
    page.locator(f"#figure-{figure}").scroll_into_view_if_needed()
    return page.evaluate(
        f"""([name, x, y]) => {{
            const view = {FIND_FIGURE_SCRIPT}, corner = view.el.getBoundingClientRect();
            const {{x_scale, y_scale}} = view.frame;
            return [corner.left + x_scale.compute(x), corner.top + y_scale.compute(y)];
        }}""",
        [figure, x, y],
    )


def get_box_centre(page, figure, box):
    return to_screen_point(
        page, figure, (box["left"] + box["right"]) / 2, (box["top"] + box["bottom"]) / 2
    )


def perform_and_wait(page, action):
    with page.expect_response("**/views?*"):
        action()
    wait_until_idle(page)


def click_box(page, figure, box):
    perform_and_wait(page, lambda: page.mouse.click(*get_box_centre(page, figure, box), delay=20))


def click_element(page, selector):
    perform_and_wait(page, lambda: page.click(selector))


def drag_range(page, figure, start, end):
    page.mouse.move(*to_screen_point(page, figure, start, 0.5))
    page.mouse.down()
    page.wait_for_timeout(400)  # Longer than Bokeh's default long-press threshold.
    page.mouse.move(*to_screen_point(page, figure, end, 0.5), steps=4)
    perform_and_wait(page, page.mouse.up)


def get_url_parameters(page):
    return parse_qs(urlsplit(page.url).query)


def get_selected_count(page):
    return int(page.inner_text("#summary .selected").replace(",", ""))


def type_keys(page, *keys):
    """Type each text, or press it if it names a key, without waiting for the page."""
    for key in keys:
        action = page.keyboard.press if key in ("Tab", "Enter") else page.keyboard.type
        action(key, delay=KEY_MILLISECONDS)


def retype_box(page, selector, *keys):
    page.click(selector, click_count=3)
    type_keys(page, *keys)
