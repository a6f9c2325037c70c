"""The server's page, in headless Chromium."""

import os
import shutil
from pathlib import Path

import pytest
from support.serving import hesitant, stand_in_server

pytestmark = pytest.mark.slow

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DIRECTIONS = [("de", "en"), ("en", "de"), ("de", "ar")]
ARABIC = "كلب يركض."


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        names = filter(None, [os.environ.get("GTRANS_BROWSER"), "chromium", "google-chrome"])
        path = next(filter(None, map(shutil.which, names)), driver.chromium.executable_path)
        if not Path(path).exists():
            pytest.skip("needs Chromium: install it, or name it in GTRANS_BROWSER")
        with driver.chromium.launch(executable_path=path, args=QUIET) as launched:
            yield launched


@pytest.fixture(scope="module")
def server():
    with stand_in_server(DIRECTIONS, lambda text: ARABIC if "Köter" in text else hesitant(text)) as running:
        yield running


@pytest.fixture
def page(browser):
    """No script may fail on it, and it may ask no other host for anything."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        opened, faults = context.new_page(), []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield opened
        assert faults == []


def test_typing_reviewing_choosing_and_copying(page, server):
    page.goto(server.url)
    translation, text = page.get_by_label("Translation", exact=True), page.get_by_label("Text to translate")
    expect(page.get_by_label("Translate from")).to_have_value("de")
    expect(text).to_be_focused()
    page.keyboard.insert_text("😀 Ein Hund läuft. Eine Frau liest.")
    expect(translation).to_have_text("😀 A dog runs. A woman reads.")
    expect(translation.locator("mark")).to_have_text("A woman reads.")
    expect(page.get_by_role("region", name="Needs review")).to_contain_text("A woman reads.The model is unsure.")

    page.get_by_role("button", name="A hound runs.").press("Enter")
    expect(translation.locator("mark")).to_have_text("A woman reads.")
    page.get_by_role("button", name="Copy").press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "😀 A hound runs. A woman reads."

    page.get_by_label("Swap the languages").click()
    expect(text).to_have_value("😀 A hound runs. A woman reads.")
    expect(translation).to_have_attribute("lang", "de")
    assert server.models.asked[-1] == ("en", "de")

    markup = '<img src="x" onerror="document.title = 1">'
    text.fill(f"Eine Frau {markup} liest.")
    expect(translation).to_contain_text(markup)
    expect(page.locator("main img")).to_have_count(0)

    page.set_viewport_size({"width": 320, "height": 600})
    page.get_by_label("Translate from").select_option("de")
    page.get_by_label("Translate into").select_option("ar")
    text.fill("Ein Köter.")
    expect(translation).to_have_text(ARABIC)
    expect(translation).to_have_css("direction", "rtl")
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_a_dropped_file_comes_back_and_a_bad_one_is_explained(page, server):
    page.goto(server.url)
    expect(page.get_by_text("Choose one or drop it here")).to_be_visible()
    dropped = page.evaluate_handle(
        "text => { const data = new DataTransfer(); data.items.add(new File([text], 'news.html')); return data }",
        "<h1>Ein Hund läuft.</h1><p>Eine Frau liest.</p>",
    )
    with page.expect_download() as download:
        page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    assert download.value.suggested_filename == "news.en.html"
    assert download.value.path().read_text() == "<h1>A dog runs.</h1><p>A woman reads.</p>"
    expect(page.get_by_text("1 passage needs review")).to_be_visible()

    page.set_input_files("#file", {"name": "a.csv", "mimeType": "text/csv", "buffer": b"id,text\n1,Ein Hund\n"})
    page.get_by_label("Which column").fill("text")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert "A dog" in download.value.path().read_text()

    for name, content, message in [
        ("a.pdf", b"%PDF", "a.pdf is not one of the kinds"),
        ("a.txt", b"a" * 60_000, "over the limit of 50 kB"),
        ("a.txt", b"Hund\nl\xe4uft", "The file a.txt, line 2"),
    ]:
        page.set_input_files("#file", {"name": name, "mimeType": "text/plain", "buffer": content})
        expect(page.get_by_role("alert")).to_contain_text(message)


def test_it_asks_for_the_key_and_tells_when_the_server_is_gone(page):
    with stand_in_server(key="right") as server:
        page.goto(server.url)
        key, text = page.get_by_label("API key"), page.get_by_label("Text to translate")
        expect(key).to_be_focused()
        text.fill("Ein Hund läuft.")
        for typed, shown in (("wrong", "That key was not accepted"), ("right", "A dog runs.")):
            key.fill(typed)
            key.press("Enter")
            expect(page.get_by_text(shown)).to_be_visible()
        expect(key).to_be_hidden()
    text.fill("Ein Buch.")
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached")


def test_another_sites_page_cannot_use_the_server_unless_it_is_named(page, server):
    post = """async url => {
        const body = new URLSearchParams({q: "Ein Hund", source: "de", target: "en"});
        await fetch(url, {method: "POST", body, mode: "no-cors"}).catch(() => {});
        return fetch(url, {method: "POST", body}).then(r => r.json()).then(r => r.translatedText, () => null);
    }"""
    page.goto(f"{server.url}health")  # a page of another origin, without the policy that keeps ours at home
    for origins, expected in (([], None), ([server.url.rstrip("/")], "A dog")):
        with stand_in_server(origins=origins) as other:
            assert page.evaluate(post, f"{other.url}translate") == expected
            assert bool(other.models.asked) == bool(origins)
