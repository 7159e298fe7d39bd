"""Reports, as a browser shows them."""

import base64
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import reweigh as rw

LD50 = "ld50 assay.csv --dose conc --response dead --trials total --by strain --report report.html"
AWKWARD = ["<img src=x.png><script>document.title='run'</script>", "$5 or $\\frac", "{{ 7 * 7 }} & _b", "農場 Süd"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None and not os.environ.get("CI"):
        pytest.skip("chromium is not on the PATH")
    assert program, "CI must install chromium"
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened(browser, folder):
    """Opens report.html, whose pictures must all show and which must ask for nothing but itself."""
    # Without its content security policy, so that the page's own content is what is tested.
    context = browser.new_context(offline=True, bypass_csp=True)

    def opened():
        page = context.new_page()
        requests = []
        address = (folder / "report.html").as_uri()
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert [each for each in requests if not each.startswith("data:")] == [address]
        assert page.locator("script").count() == 0
        assert page.evaluate("document.images.length && [...document.images].every(each => each.naturalWidth > 200)")
        assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
        return page

    yield opened
    context.close()


def rows(page, selector):
    return [text.split("\t") for text in page.locator(f"{selector} tbody tr").all_inner_texts()]


def text_in_pictures(page):
    sources = page.locator("img").evaluate_all("all => all.map(each => each.src)")
    pictures = (ElementTree.fromstring(base64.b64decode(source.partition(",")[2])) for source in sources)
    return [each.text or "" for picture in pictures for each in picture.iter("{http://www.w3.org/2000/svg}text")]


def test_assay_report_holds_results_plots_verdict_methods_and_data(run, opened):
    run(f"{LD50} --seed 7 --output out.csv")
    page = opened()
    written = pd.read_csv("out.csv").query("percent == 50")
    shown = [float(row[1].split()[0]) if "(" in row[1] else np.nan for row in rows(page, "#results")]
    np.testing.assert_allclose(shown, written["estimate"], rtol=0.005)
    assert page.locator("#curves figure").count() == 2
    assert "does not fit the counts" in page.inner_text("#verdict")
    for fact in ("logit", "slope ~ ", f"reweigh {rw.__version__}", "seed 7"):
        assert fact in page.inner_text("#methods p")
    assert [list(map(int, row[1:])) for row in rows(page, "#data")] == pd.read_csv("assay.csv")[
        ["strain", "conc", "dead", "total"]
    ].to_numpy().tolist()


def test_users_text_stays_text(run, opened):
    data = pd.read_csv("assay.csv")
    data.assign(strain=np.take(AWKWARD, data["strain"] - 1)).rename(columns={"conc": "$a$"}).to_csv("assay.csv")
    run(LD50.replace("conc", "$a$"))
    page = opened()
    assert {row[0] for row in rows(page, "#results")} == set(AWKWARD)
    texts = text_in_pictures(page)
    assert "$a$" in texts
    assert all(any(label in text for text in texts) for label in AWKWARD)


def test_assays_without_an_estimate_are_pointed_out(run, opened):
    hopeless = "".join(f"{strain},{dose},20,{dead}\n" for strain, dead in ((5, 0), (6, 20)) for dose in (1, 2, 4))
    Path("assay.csv").write_text(Path("assay.csv").read_text() + hopeless + "6,8,20,NA\n")
    run(LD50)
    page = opened()
    assert "give no estimate" in page.inner_text("#verdict.doubtful")
    assert "'dead' in line 33" in page.inner_text("#verdict")
    assert {"5", "6"} <= set(page.locator("#results .flagged td:first-child").all_inner_texts())
    assert page.locator("#results figure").count() == 1


def test_model_report(run, opened):
    formula = "y ~ x1 + x2 + (1 | plate)"
    run(f"fit seeds.csv '{formula}' --family binomial --trials n --prior 'sd=PC(1, 0.01)' --report report.html")
    page = opened()
    assert [row[0] for row in rows(page, "#results")] == ["Intercept", "x1", "x2", "sd(plate)"]
    assert page.locator("figure").count() == 3
    assert "passed" in page.inner_text("#verdict.good")
    for fact in (formula, "sd(plate) ~ PC(1, 0.01)", "x1 ~ Normal(", "seed 1"):
        assert fact in page.inner_text("#methods p")


def test_a_fit_that_fails_its_checks_says_so(run, opened):
    rw.datasets.load("bioassay").to_csv("bioassay.csv", index=False)
    run("fit bioassay.csv 'y ~ x' --family binomial --trials n --method normal --report report.html")
    assert "Do not rely" in opened().inner_text("#verdict.doubtful")


def test_report_on_a_fit_for_each_group(run, opened):
    run("fit cbpp.csv 'incidence ~ 1' --family binomial --trials size --by period --report report.html")
    assert [row[:2] for row in rows(opened(), "#results")] == [[period, "Intercept"] for period in "1234"]


def test_the_same_file_gives_the_same_report(run):
    run(LD50)
    first = Path("report.html").read_bytes()
    run(LD50)
    assert Path("report.html").read_bytes() == first
