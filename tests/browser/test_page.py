"""The real mitmweb in headless Chromium. With SCREENSHOT=docs/mitmweb.png it also takes the manual's picture."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import CLIENT_KEY, PROVIDER_KEY
from tests.support.answers import Answer, Call, Usage, error_body
from tests.support.mitmweb import Mitmweb
from tests.support.provider import Reply
from tests.support.raw import PROMPT, RawClient

ROUTE = ["--set", "projector_route=*=deepseek/deepseek-v4-pro"]
CHAT_ONLY = '[providers.deepseek]\ndialect = "chat"\nbase_url = "https://api.deepseek.com"\n'
COLUMNS = [word for column in ("path", "status", "comment") for word in ("--set", f"web_columns={column}")]
THINKS_ALOUD = Answer(
    "<think>The user asks about Oslo, and I have a tool for that.</think>I will look it up.",
    Call(arguments={"city": "Oslo"}),
    usage=Usage(input=1840, output=46, cached=1792, reasoning=14),
    model="deepseek-v4-pro",
)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "This test needs Chromium on PATH. On Debian: apt install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def web(provider):
    with Mitmweb(CHAT_ONLY, *ROUTE, *COLUMNS, provider=provider, env={"DEEPSEEK_API_KEY": PROVIDER_KEY}) as web:
        yield web
        assert "Traceback" not in web.log.text, web.log.text


@pytest.fixture
def page(browser, web, provider):
    """The page is open while three exchanges happen: a healthy one, a repaired one and a failed one."""
    with browser.new_page(viewport={"width": 1280, "height": 720}) as page, RawClient(web) as client:
        page.goto(web.page_url)
        refusal = Reply.json(error_body("chat", 402, "Insufficient Balance"), status=402)
        provider.script(Answer("<b>Cold</b>."), THINKS_ALOUD, refusal)
        client.post("gemini", "gemini-3-pro", stream=False)
        client.post("messages", "claude-sonnet-5", stream=True, top_k=40)
        client.post("responses", "gpt-5", stream=True)
        expect(rows(page)).to_have_count(6)
        yield page


def rows(page):
    return page.locator(".flow-table tbody tr:has(.col-path)")


def opened(page, row, tab):
    rows(page).nth(row).locator(".col-path").click()
    page.locator(".flow-detail nav").get_by_text(tab, exact=True).click()
    return page.locator(".flow-detail")


def test_both_legs_the_conversation_and_a_repair(page):
    expect(rows(page).nth(2)).to_contain_text("api.anthropic.com/v1/messages")
    expect(rows(page).nth(2)).to_contain_text("🔧")
    expect(rows(page).nth(3)).to_contain_text("api.deepseek.com/chat/completions")
    for row, leg in ((2, "client leg"), (3, "provider leg")):
        detail = opened(page, row, "Request")
        for text in (leg, "Conversation", f"│ {PROMPT}", "[redacted]"):
            expect(detail).to_contain_text(text, ignore_case=True)
        assert CLIENT_KEY not in page.content()
        assert PROVIDER_KEY not in page.content()
    expect(opened(page, 3, "Response")).to_contain_text("│ <think>The user asks")
    detail = opened(page, 2, "Response")
    for text in ("repair think_tags", "reasoning", "│ The user asks about Oslo", "call get_weather"):
        expect(detail).to_contain_text(text)
    if path := os.environ.get("SCREENSHOT"):
        page.mouse.move(0, 0)
        page.screenshot(path=path)


def test_markup_stays_text_and_an_error_shows(page):
    expect(opened(page, 0, "Response")).to_contain_text("│ <b>Cold</b>.")
    expect(opened(page, 4, "Response")).to_contain_text("✗ ERROR 402")


def test_the_search_box_finds_marked_flows(page):
    page.get_by_text("Flow List", exact=True).click()
    page.get_by_placeholder("Search").fill("~marked")
    expect(rows(page)).to_have_count(2)
    expect(rows(page).nth(1)).to_contain_text("❌")


def test_the_replay_button_translates_again(page, provider):
    provider.script(Answer("Still cold."))
    detail = opened(page, 2, "Response")
    page.get_by_role("button", name="Replay").first.click()
    expect(detail).to_contain_text("│ Still cold.")
    expect(rows(page)).to_have_count(7)
