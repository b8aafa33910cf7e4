"""The report in a real browser, offline, at desktop and phone width."""

import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from playwright.sync_api import expect, sync_playwright

import erg_graphdb as erg
from erg_graphdb.report.palette import BORDER_COLOR, COLORS, LINK_COLOR

OFFLINE_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
DEVICES = {
    "desktop": {"viewport": {"width": 1200, "height": 1400}},
    "phone": {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True},
}
BLUE, ORANGE = COLORS[:2]
# Returns the left, top, right and bottom of a colour's opaque pixels on the map, and their count.
FIND_COLOR_SCRIPT = """(canvas, color) => {
    const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let box = [Infinity, Infinity, -1, -1, 0];
    for (let pixel = 0; pixel < data.length / 4; pixel++) {
        if ([...color, 255].some((value, i) => data[4 * pixel + i] !== value)) continue;
        const x = pixel % width, y = Math.floor(pixel / width);
        const [left, top, right, , count] = box;
        box = [Math.min(left, x), Math.min(top, y), Math.max(right, x), y, count + 1];
    }
    return box;
}"""
PAINTED_FRACTION_SCRIPT = """(canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((value, i) => i % 4 === 3 && value).length / (data.length / 4);
}"""
# Returns the elements that extend past the page, or hide content in the given direction.
FIND_CLIPPED_SCRIPT = """(direction) => [...document.querySelectorAll("body, body *")].filter(
    (element) => element.checkVisibility() && (
        element.getBoundingClientRect().right > document.documentElement.clientWidth + 1 ||
        (getComputedStyle(element).overflowX !== "visible" && element.tagName !== "SELECT" &&
         element[`scroll${direction}`] > element[`client${direction}`] + 1))
).map((element) => element.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        abort = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        abort("There is no chromium on PATH to open the report in.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable, args=["--disable-gpu", *OFFLINE_FLAGS]
        )


@pytest.fixture(scope="module")
def pages(browser):
    """A page for each device, and the errors that their scripts have logged."""
    errors, pages = [], {}
    for device, options in DEVICES.items():
        permissions = ["clipboard-read", "clipboard-write"]
        page = pages[device] = browser.new_page(offline=True, permissions=permissions, **options)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    return pages, errors


@pytest.fixture
def open_report(pages):
    pages, errors = pages
    errors.clear()

    def open_report(path, device="desktop"):
        pages[device].goto("about:blank")
        pages[device].goto(path.as_uri())
        pages[device].wait_for_selector("#in-view:not(:empty)")
        return pages[device]

    yield open_report
    assert errors == []


@pytest.fixture
def open_result(open_report, tmp_path):
    return lambda result, **options: open_report(
        erg.write_report(result, tmp_path / "report.html", **options)
    )


@pytest.fixture(scope="module")
def layered_report(layered_result, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "flows.html"
    return erg.write_report(layered_result, path, title="Flows", columns=["name", "side"])


@pytest.fixture(scope="module")
def rerun_report(rerun_result, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "rerun.html"
    return erg.write_report(rerun_result, path, columns=["name"])


@pytest.fixture(params=DEVICES)
def page(request, open_report, layered_report):
    return open_report(layered_report, request.param)


def activate(locator, **options):
    """Tap on the phone, and click on the desktop."""
    is_phone = locator.page.viewport_size == DEVICES["phone"]["viewport"]
    (locator.tap if is_phone else locator.click)(**options)


def wait_for_frame(page):
    page.evaluate("() => new Promise(requestAnimationFrame)")


def find_color(page, color):
    wait_for_frame(page)
    return page.locator("#map").evaluate(
        FIND_COLOR_SCRIPT, [round(255 * value) for value in to_rgb(color)]
    )


def find_color_center(page, color):
    left, top, right, bottom, _ = find_color(page, color)
    return {"x": (left + right) / 2, "y": (top + bottom) / 2}


def hover_color(page, color):
    position = find_color_center(page, color)
    page.locator("#map").hover(position=position)
    return position["x"], position["y"]


def count_visible_nodes(page):
    wait_for_frame(page)
    return int(re.sub(r"\D", "", page.inner_text("#in-view")))


def get_rows(page, action):
    return page.locator(f'[data-action="{action}"]:visible tbody tr')


def test_the_header_names_members_and_avoids_jargon(page, layered_result):
    header = page.inner_text("header")
    largest = layered_result.describe_communities("side").iloc[0]
    for text in (
        "Flows",
        "4 territories",
        "; ".join(largest["leading_members"].split("; ")[:3]),
        f"side: {largest['value']} (100%",
    ):
        assert text in header
    assert "0.98 repeatability" in header
    assert not re.search("cell|seam|kernel|stitch|nats", header)
    assert "these columns: name, side" in page.inner_text("#contents")


@pytest.mark.parametrize("query", ["zurich", "7"])
def test_search_shows_a_node_with_its_community(page, layered_result, query):
    page.fill("#search", query)
    activate(page.locator("#matches button").first)
    expect(page.locator("#selection h3")).to_have_text(
        ["Zürich", f"Community {layered_result.nodes['community'][7]}"]
    )
    expect(page.locator("#map")).to_be_in_viewport(ratio=0.9)
    assert count_visible_nodes(page) < 200
    # The ring around the node is at the centre of the plotting area.
    box = page.locator("#map").bounding_box()
    assert find_color_center(page, "#1c2430") == pytest.approx(
        {"x": box["width"] / 2 + 20, "y": box["height"] / 2 - 9}, abs=3
    )
    page.fill("#search", "atlantis")
    expect(page.locator("#matches")).to_have_text("No match.")


def test_a_row_selects_its_community_with_members_and_links(page, layered_result):
    activate(get_rows(page, "community").nth(1))
    second = layered_result.describe_communities([]).iloc[1]
    expect(page.locator("#selection h3")).to_have_text(f"Community {second['community']}")
    assert page.locator("#members button").first.inner_text().strip() in second["leading_members"]
    expect(page.locator("#links button")).to_have_count(3)
    assert find_color(page, BLUE)[4] == 0 < find_color(page, ORANGE)[4]
    activate(page.locator("#links button").first)
    expect(page.locator("#selection h3")).not_to_have_text(f"Community {second['community']}")


def test_the_level_switch_reaches_every_community(page):
    activate(page.locator("#levels button").nth(1))
    expect(page.locator("h1:visible")).to_have_text("130 groups")
    assert "40 of the 300 nodes are in none" in page.inner_text("header")
    expect(get_rows(page, "border")).to_have_count(0)
    activate(get_rows(page, "community").nth(40))
    expect(page.locator("#selection h3")).to_have_text("Community 40")
    assert sorted(page.locator("#members button").all_text_contents()) == ["Zone 80", "Zone 81"]
    activate(page.locator("#more-rows"))
    activate(get_rows(page, "community").nth(129))
    expect(page.locator("#selection h3")).to_have_text("Community 129")
    page.fill("#search", "community 111")
    page.press("#search", "Enter")
    expect(page.locator("#selection h3")).to_have_text("Community 111")
    page.select_option("#level", index=0)
    expect(page.locator("h1:visible")).to_have_text("4 territories")


def test_zoom_goes_to_the_selection_and_show_all_restores_the_map(page):
    activate(page.locator("#legend button").nth(1))
    size = int(page.locator("#legend button small").nth(1).inner_text())
    activate(page.locator("#zoom-in"))
    assert 0.9 * size < count_visible_nodes(page) < 220
    box, center = page.locator("#map").bounding_box(), find_color_center(page, ORANGE)
    assert center["x"] / box["width"] == pytest.approx(0.53, abs=0.06)
    assert center["y"] / box["height"] == pytest.approx(0.48, abs=0.06)
    activate(page.locator("#reset"))
    assert count_visible_nodes(page) == 300
    assert find_color(page, BLUE)[4] > 0
    expect(page.locator("#selection")).to_be_hidden()


def test_areas_borders_and_surprising_links_are_on_the_map(page):
    assert find_color(page, LINK_COLOR)[4] == 0 < find_color(page, BORDER_COLOR)[4]
    painted_fraction = page.locator("#map").evaluate(PAINTED_FRACTION_SCRIPT)
    for name in ("areas", "borders", "links"):
        activate(page.locator(f"#show-{name}"))
    assert find_color(page, BORDER_COLOR)[4] == 0 < find_color(page, LINK_COLOR)[4]
    assert page.locator("#map").evaluate(PAINTED_FRACTION_SCRIPT) < painted_fraction / 2
    activate(get_rows(page, "link").first)
    expect(page.locator("#selection")).to_contain_text("Between: Zone 3\nAnd: Zone 200")
    activate(get_rows(page, "border").first)
    assert find_color(page, BORDER_COLOR)[4] > 0


def test_a_weighted_graph_shows_weights_against_expectation(page, layered_result):
    expect(page.locator('img[alt*="weight of a link"]:visible')).to_have_count(1)
    row = layered_result.communities.iloc[0]
    ratio = row["inside_weight"] / row["inside_weight_expected"]
    assert ratio > 1.05
    expect(page.locator('td[data-label="Inside ÷ expected"]').first).to_have_text(f"{ratio:.2f}×")


def test_copy_puts_a_query_on_the_clipboard(page):
    activate(page.locator(".copy").nth(2))
    expect(page.locator(".copy").nth(2)).to_have_text("Copied")
    query = page.evaluate("navigator.clipboard.readText()")
    assert "MATCH" in query
    assert query == page.locator("pre").nth(2).text_content()


def test_nothing_is_clipped_on_screen(page):
    activate(get_rows(page, "community").first)
    page.evaluate(
        "document.querySelectorAll('details').forEach((details) => (details.open = true))"
    )
    assert page.evaluate("innerWidth") == page.viewport_size["width"]
    assert page.evaluate(FIND_CLIPPED_SCRIPT, "Width") == []


def test_nothing_is_clipped_in_print(browser, layered_report):
    page = browser.new_page(offline=True, viewport={"width": 700, "height": 1000})
    page.goto(layered_report.as_uri())
    page.wait_for_selector("#in-view:not(:empty)")
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator("pre").last).to_be_visible()
    assert (
        page.evaluate(FIND_CLIPPED_SCRIPT, "Width")
        == page.evaluate(FIND_CLIPPED_SCRIPT, "Height")
        == []
    )
    page.close()


def test_touch_selects_pinches_and_drags(open_report, layered_report):
    page = open_report(layered_report, "phone")
    page.locator("#map").tap(position={"x": 180, "y": 140})
    expect(page.locator("#selection h3").first).to_contain_text("Zone")
    box, session = page.locator("#map").bounding_box(), page.context.new_cdp_session(page)

    def move_fingers(*positions):
        for index, offsets in enumerate([*positions, []]):
            points = [
                {"x": box["x"] + x, "y": box["y"] + 140, "id": i} for i, x in enumerate(offsets)
            ]
            event_type = "touchStart" if index == 0 else "touchMove" if offsets else "touchEnd"
            session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
            wait_for_frame(page)

    move_fingers([160, 200], [140, 220], [120, 240])
    assert 10 < count_visible_nodes(page) < 80
    before = find_color_center(page, "#1c2430")["x"]
    move_fingers([150], [170], [190])
    assert find_color_center(page, "#1c2430")["x"] == pytest.approx(before + 40, abs=3)


def test_wheel_drag_hover_and_layers(open_result, create_result):
    grid = np.indices((20, 20)).reshape(2, -1).T
    # One orange node, at (4, 15), among blue ones.
    ids = np.roll(np.arange(400), 7)
    page = open_result(
        create_result(grid, (np.arange(400) == 95).astype(int), ids=ids, confidence=0.97)
    )
    assert count_visible_nodes(page) == 400
    x, y = hover_color(page, ORANGE)
    assert page.inner_text("#tooltip").splitlines() == [
        "88",
        "community 1",
        "confidence 0.97",
        "x 4",
        "y 15",
    ]

    page.mouse.wheel(0, -500)
    expect(page.locator("#in-view")).not_to_contain_text("400")
    assert 10 < count_visible_nodes(page) < 60
    assert hover_color(page, ORANGE) == pytest.approx((x, y), abs=4)

    page.mouse.down()
    page.locator("#map").hover(position={"x": x + 90, "y": y + 40})
    page.mouse.up()
    assert hover_color(page, ORANGE) == pytest.approx((x + 90, y + 40), abs=4)

    page.select_option("#layer", "Cells")
    expect(page.locator("#legend")).to_contain_text("good: agrees")
    page.select_option("#layer", "Confidence")
    assert find_color(page, "#fec488")[4] > 0


def test_users_text_stays_text(open_result, create_result):
    markup = '</script><b id="injected">&amp; "{{ 1 }}" <!--report data-->é'
    labels = np.where(np.arange(30) < 10, markup, "a")
    result = create_result(
        np.indices((5, 6)).reshape(2, -1).T,
        labels,
        ids=[markup, *map(str, range(29))],
        configuration={"seed_property": markup},
    )
    attributes = pd.DataFrame({markup: labels, "name": labels})
    result = replace(result, graph=replace(result.graph, attributes=attributes))
    page = open_result(result, title=markup, columns=[markup, "name"])
    page.fill("#search", "injected")
    assert markup in page.inner_text("#matches")
    page.press("#search", "Enter")
    assert page.title().startswith(markup)
    for selector in ("header", "#legend", "#selection", "#layer", "table", "dl", "#contents"):
        assert markup in page.locator(selector).first.inner_text()
    assert page.locator("#injected").count() == 0


def test_one_and_three_dimensions_and_the_globe(open_result, create_result):
    page = open_result(create_result([[5e4], [15e4], [6e7]], [0, 1, 0]))
    assert hover_color(page, ORANGE)[1] > find_color(page, BLUE)[3]
    assert page.inner_text("#tooltip").endswith("x 150,000")

    page = open_result(create_result([[0, 0, 9], [9, 9, 0], [0, 9, 9]], [0, 1, 0]))
    _, y = hover_color(page, ORANGE)
    page.select_option("#y-axis", "z")
    assert hover_color(page, ORANGE)[1] > y + 300

    positions = [[-17, 178], [-14, -171], [-21, 165]]
    page = open_result(
        create_result(positions, [0, 1, 0], space=erg.Space.sphere(), structure="territorial")
    )
    assert hover_color(page, ORANGE)[0] > find_color(page, BLUE)[2]
    assert page.inner_text("#tooltip").endswith("longitude -171°\nlatitude -14°")


def test_a_link_on_a_line_joins_the_lanes_of_its_nodes(open_result, create_result):
    result = create_result([[0], [9], [10]], [0, 1, 0])
    page = open_result(
        replace(result, graph=replace(result.graph, edges=np.array([[0, 1]], np.int32)))
    )
    orange_center = find_color_center(page, ORANGE)
    page.check("#show-links")
    assert find_color(page, LINK_COLOR)[2:4] == pytest.approx(list(orange_center.values()), abs=3)


def test_unlocated_nodes_are_found_and_selected_with_their_community(open_report, rerun_report):
    page = open_report(rerun_report)
    assert "12 of 300 nodes have no location" in page.inner_text("header")
    assert count_visible_nodes(page) == 288
    page.fill("#search", "zurich")
    page.press("#search", "Enter")
    expect(page.locator("#selection h3")).to_have_text(["Zürich", "Community 900"])
    expect(page.locator("#selection")).to_contain_text("no location")
    assert count_visible_nodes(page) == 288
    page.fill("#search", "Zone 11")
    page.press("#search", "Enter")
    expect(page.locator("#selection")).to_contain_text("no location")
    assert 0 < count_visible_nodes(page) < 100


def test_rows_select_communities_whose_numbers_are_not_ranks(
    open_report, rerun_report, rerun_result
):
    page, sizes = open_report(rerun_report), rerun_result.nodes["community"].value_counts()
    for index in (0, 20):
        row = get_rows(page, "community").nth(index)
        community = int(row.locator("td").first.inner_text())
        row.click()
        expect(page.locator("#selection h3")).to_have_text(f"Community {community}")
        expect(page.locator("#selection h4").first).to_contain_text(f"{sizes.iloc[index]} members")
        assert sizes[community] == sizes.iloc[index]


def test_many_nodes_show_both_communities_evenly(open_result, create_result):
    rng = np.random.default_rng(0)
    page = open_result(create_result(rng.random((80_000, 2)), np.arange(80_000) // 40_000))
    assert count_visible_nodes(page) == 80_000
    blue_count, orange_count = find_color(page, BLUE)[4], find_color(page, ORANGE)[4]
    assert blue_count == pytest.approx(orange_count, rel=0.05)
    assert blue_count > 50_000
