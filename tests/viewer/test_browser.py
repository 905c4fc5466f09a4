"""The pages, in Chromium."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect

import result_folders as folders


def corners(page, canvas):
    """Return the colours at the top left and the bottom right."""
    pixels = page.get_by_test_id(canvas).evaluate("c => [...c.getContext('2d').getImageData(0, 0, 6, 4).data]")
    return pixels[:3], pixels[-4:-1]


def greys(page, caption):
    expect(page.get_by_test_id("after-caption")).to_have_text(caption)
    return [colour[0] for colour in corners(page, "after")]


def test_sliding_blinking_and_the_decisive_part_by_keyboard(visit, tmp_path):
    page = visit(folders.pictures(tmp_path))
    slider, unchecked = page.get_by_test_id("slider"), page.get_by_test_id("unchecked")
    assert greys(page, "counterfactual for b") == [204, 0]
    assert corners(page, "before") == ([102] * 3, [102] * 3) and corners(page, "map") == ([214, 96, 0], [33, 102, 172])
    expect(unchecked).to_have_count(0)

    slider.press("Home")
    assert greys(page, "input (a)") == [102, 102]
    slider.fill("9")
    slider.press("ArrowRight")
    expect(unchecked).to_contain_text("Not checked by the classifier. This is a blend of pixels, 50%")
    assert greys(page, "blend, not checked") == [153, 51]
    slider.press("End")
    slider.press("d")
    assert greys(page, "decisive part for b") == [204, 102]
    expect(page.get_by_test_id("verdict")).to_contain_text("With 50% of the map")

    slider.press("b")
    for caption, value in (("input", 102), ("decisive part for b", 204)):
        page.wait_for_function(
            """([caption, value]) => {
                const canvas = document.querySelector("[data-test=after]");
                return canvas.ariaLabel == caption && canvas.getContext("2d").getImageData(0, 0, 1, 1).data[0] == value;
            }""",
            arg=[caption, value],
        )
    slider.press("b")
    slider.press("t")
    assert greys(page, "counterfactual for c") == [51, 51]
    expect(page.get_by_test_id("verdict")).to_contain_text("not_found The classifier calls it a.")
    page.get_by_test_id("decisive").evaluate("box => box.checked = false")
    page.get_by_test_id("start").select_option("b")
    slider.press("Home")
    assert greys(page, "counterfactual for b") == [204, 0]

    slider.press("t")
    slider.press("ArrowLeft")
    assert greys(page, "counterfactual for 50% a, 50% b") == [153, 153]
    expect(unchecked).to_have_count(0)
    expect(page.get_by_test_id("probabilities")).to_contain_text("b50%0.300")


def test_inputs_are_paged_filtered_and_named_as_text(visit, tmp_path):
    page = visit(folders.pictures(tmp_path))
    title, rows = page.get_by_test_id("title"), page.get_by_test_id("input")
    expect(rows).to_have_count(50)
    page.keyboard.press("j")
    expect(title).to_have_text(folders.MARKUP)
    for key in ("/", "Enter", "End"):
        page.keyboard.press(key)
    expect(title).to_have_text("photo 119")
    expect(rows.last).to_be_focused()
    page.get_by_test_id("status").select_option("fragile")
    expect(title).to_have_text("photo 77")
    expect(page.get_by_test_id("verdict")).to_contain_text("fragile")
    page.get_by_test_id("search").fill("nobody")
    expect(page.get_by_test_id("count")).to_have_text("0 inputs")
    expect(page.get_by_test_id("stage")).to_be_hidden()

    (tmp_path / "c.png").unlink()
    page.reload()
    page.get_by_test_id("target-filter").select_option("c")
    expect(page.get_by_test_id("fault")).to_contain_text("There is no file c.png")
    expect(page.get_by_test_id("after")).to_be_hidden()


def test_a_change_on_the_left_is_drawn_on_the_left_however_the_scan_is_stored(visit, tmp_path):
    page = visit(folders.scans(tmp_path))
    regions, readout = page.get_by_test_id("regions"), page.get_by_test_id("readout")
    for name, mean in (("007", "+0.03"), ("turned", "+0.06")):
        page.get_by_test_id("input").filter(has_text=name).click()
        expect(regions).to_contain_text(f"left60.0%{mean}right")
        expect(page.get_by_test_id("stage")).to_have_attribute("aria-busy", "false")
        expect(readout).to_contain_text("At −15, 0, 0 mm, the input is 0.471 and the change +0.3.")
        pixels = np.asarray(Image.open(io.BytesIO(page.get_by_test_id("planes").screenshot())).convert("RGB"), int)
        warmth = (pixels[..., 0] - pixels[..., 2])[:, : pixels.shape[1] * 3 // 10]  # The axial plane.
        orange, blue = np.nonzero(warmth > 80)[1], np.nonzero(warmth < -30)[1]
        assert orange.max() < warmth.shape[1] / 2 < blue.min()
    expect(page.get_by_test_id("sides")).to_contain_text("left (L) is on the left")

    page.get_by_test_id("axis-0").press("ArrowRight")
    expect(readout).to_contain_text("At −9, 0, 0 mm")
    page.get_by_test_id("planes").hover(position={"x": 80, "y": 100})
    page.mouse.wheel(0, 100)
    expect(readout).to_contain_text("6 mm")
    page.get_by_test_id("sort-region").press("Enter")
    page.keyboard.press("Enter")
    expect(regions).to_contain_text("right40.0%−0.04left")
    page.get_by_test_id("whose").select_option("group")
    expect(regions).to_contain_text("−0.5 to +0.5")


def test_plans_show_their_reasons_and_sort_by_keyboard(visit, tmp_path):
    page, truth = visit(folders.plans(tmp_path / "out", 130, ".csv", ";", ",")), folders.details(130)
    title, rows = page.get_by_test_id("title"), page.get_by_test_id("row")
    expect(page.get_by_test_id("alternatives")).to_have_text("Or lower debt (cost 30.5)")
    expect(page.get_by_test_id("reasons")).to_contain_text(f"{truth.reason_1[0]}−1.5{truth.reason_2[0]}−0.25")
    expect(rows).to_have_count(50)
    rows.nth(1).click()
    page.keyboard.press("ArrowDown")
    expect(page.get_by_test_id("blockers")).to_have_text("In the way: age is frozen.")
    page.keyboard.press("ArrowDown")
    expect(page.get_by_test_id("sentence")).to_have_text(f"{folders.MARKUP}.")
    page.get_by_test_id("sort-cost").press("Enter")
    expect(title).to_have_text(f"id {10**6 - truth.cost.idxmin()}")
    page.keyboard.press("Enter")
    expect(title).to_have_text(f"id {10**6 - truth.cost.idxmax()}")
    page.keyboard.press("/")
    page.keyboard.type("999874")
    expect(page.get_by_test_id("count")).to_have_text("1 row")
    expect(page.get_by_test_id("cells")).to_contain_text("income126,5")


def test_other_results_show_their_reports_with_pictures_but_no_scripts(visit, tmp_path):
    folders.summarised(tmp_path, {"kind": "swaps", "answers": [{"name": "a"}]})
    below = folders.summarised(tmp_path / "noise #1", {})
    Image.new("L", (7, 7)).save(below / "check ü.png")
    script = "<script>document.querySelector('h1').remove()</script>"
    (below / "report.html").write_text(f'<h1>Below</h1><img src="check%20%C3%BC.png">{script}')
    page = visit(tmp_path)
    expect(page.frame_locator("iframe").locator("h1")).to_have_text("The report")
    page.get_by_role("link", name="Report: noise #1").press("Enter")
    frame = page.frame_locator("iframe:visible")
    expect(frame.locator("img")).to_have_js_property("naturalWidth", 7)
    expect(frame.locator("h1")).to_have_text("Below")
