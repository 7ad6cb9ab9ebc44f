import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from problems import as_csv, customers

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
HOSTILE = "</script><img src=x onerror=document.title='run'>"


@pytest.fixture
def report(command):
    def make(flags):
        table = customers(200)
        table["Name"] = [f"{HOSTILE} {k}" for k in range(200)]
        table["Bought"] = [HOSTILE if cell == "yes" else cell for cell in table["Bought"]]
        surest = int(np.argmax(np.array(table["Spent"], float)))
        table["Bought"][surest] = "no"
        table["<b>Income"] = table.pop("Income")
        Path("t.csv").write_text(as_csv(table), "utf-8")
        command(f"softhull train t.csv --report r.html {flags}")
        return Path("r.html").read_text("utf-8"), surest + 2

    return make


# A learned map is flat beyond the rows that it saw, so the farthest row stands out less.
@pytest.mark.parametrize(("flags", "among"), [("--kernel rbf", 1), ("", 3)])
def test_the_report_finds_what_was_planted(flags, among, report):
    page, flipped = report(f"-t Bought --ignore Spent {flags}")
    assert str(flipped) in re.findall(r"<tr><td>(\d+)</td>", page.split("mislabelled")[1])[:among]
    names = re.findall(
        r'<th scope="row">(.*?)</th>', page.split("Importance")[1].split("</table>")[0]
    )
    assert names[:2] == ["&lt;b&gt;Income", "City"]
    assert "higher → more likely &lt;/script" in page and re.search("(Oslo|Zürich) → more", page)
    assert page.index("clearly better than guessing") < page.index("<h2") and "%</small>" in page
    assert "<img src=x" not in page and not re.search(r"https?:", page)
    hulls = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    distances = [frame["distance"] for frame in hulls["frames"]]
    assert distances == sorted(distances) and hulls["frames"][-1]["nu"] == pytest.approx(
        hulls["high"]
    )
    for frame in hulls["frames"]:
        (first, second), (left, right) = frame["hulls"], frame["nearest"]
        assert (
            abs(max(x for x, _ in first) - left[0])
            <= 3
            >= abs(min(x for x, _ in second) - right[0])
        )
        assert frame["lines"][1] <= left[0] + 1 and right[0] - 1 <= frame["lines"][2]


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("-t Spent", "Residuals"),
        ("--task novelty", "The most unusual rows"),
        ("-t City --kernel linear", "confused most"),
        ("-t Bought --kernel sigmoid --gamma 1 -C 1", "no picture of that"),
    ],
)
def test_each_kind_of_model_has_a_report(flags, shown, report):
    page, _ = report(flags)
    assert shown in page and "certif" in page


def test_a_useless_model_says_so_and_doubts_no_row(report):
    page, _ = report("-t Bought --ignore Spent --ignore City --ignore '<b>Income'")
    assert page.index("no better than the baseline") < page.index("<h2")
    assert "mislabelled" not in page and 'class="bars"' not in page


def test_importance_explains_fewer_rows_when_the_time_is_up(report, monkeypatch):
    monkeypatch.setattr("softhull.automatic.wishes.Clock.is_up", lambda _: True)
    part = report("-t Bought --ignore Spent")[0].split("Importance")[1].split("<h2")[0]
    assert "Shapley values of 20 held-out rows" in part and "Income" in part


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_report_in_a_browser(report):
    report("-t Bought --ignore Spent")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        page, events = driver.chromium.launch(executable_path=CHROMIUM).new_page(), []
        page.on("pageerror", events.append)
        page.on("console", lambda message: events.append(message.text))
        page.on("request", lambda request: events.append(request.url))
        address = Path("r.html").resolve().as_uri()
        page.goto(address)
        assert page.title() == "Predicting Bought" and HOSTILE in page.inner_text(".matrix")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width

        def drawn(key):
            page.press("#nu", key)
            parts = "#hull0", "#hull1", "#nearest", "#boundary", "#reading"
            return [page.eval_on_selector(part, "node => node.outerHTML") for part in parts]

        assert all(a != b for a, b in zip(drawn("Home"), drawn("End"), strict=True))
        assert [event for event in events if not str(event).startswith("data:")] == [address]
