"""Findings in open files, with the packaged extension in real VS Code."""

import pytest
from playwright.sync_api import expect

from tests.vscode.programs import FILES, TRAIN

pytestmark = pytest.mark.vscode


def test_hover_rule_page_and_fixes(open_project):
    bench = open_project(FILES)
    bench.open("train.py")
    assert bench.squiggled_line() == "return self.head(by_channel.view(8, -1))"
    expect(bench.status).to_have_text("torchpit")
    hover = bench.hover()
    expect(hover).to_contain_text("reshape")

    hover.get_by_text("view-non-contiguous", exact=True).click()
    expect(bench.preview).to_contain_text("Do not remove the transpose")
    bench.screenshot("rule-page")
    bench.command("View: Close All Editors")
    expect(bench.page.locator("iframe.webview")).to_have_count(0)
    bench.command("torchpit: Open a Rule's Page")
    bench.page.get_by_placeholder("Search rules").fill("missing-zero-grad")
    bench.page.locator(".quick-input-list").get_by_text("missing-zero-grad", exact=True).click()
    expect(bench.preview).to_contain_text("never clears its gradients")
    bench.command("View: Close All Editors")

    bench.open("train.py")
    fixed = "self.head(by_channel.contiguous().view(8, -1))"
    bench.quick_fix("contiguous", screenshot="quick-fix")
    expect(bench.editor).to_contain_text(fixed)
    expect(bench.squiggles).to_have_count(0)

    bench.command("File: Revert File")
    bench.expect_problems(errors=1)
    bench.command("torchpit: Apply All Safe Fixes")
    expect(bench.editor).to_contain_text(fixed)
    bench.expect_problems(errors=0)
    bench.save()


def test_a_setting_hides_the_shapes(open_project):
    bench = open_project({"train.py": TRAIN.replace(".view(", ".reshape(")})
    bench.open("train.py")
    expect(bench.editor).to_contain_text("features.transpose(1, 2) [8, 16, 32]")
    bench.change_settings({"torchpit.inlayHints": False})
    expect(bench.editor).not_to_contain_text("[8, 16, 32]")
    expect(bench.editor).to_contain_text("features.transpose(1, 2)")


def test_the_walkthrough_has_its_pictures_and_the_readme_no_broken_one(open_project):
    bench = open_project(FILES)
    bench.choose("Welcome: Open Walkthrough...", "Get started with torchpit")
    picture = bench.page.locator(".getting-started-media img")
    for title in ("See the shapes", "Explain a crash", "Catch mistakes"):
        bench.page.locator(".getting-started-step", has_text=title).click()
        bench.wait_until(lambda: picture.evaluate("image => image.naturalWidth"))
    bench.screenshot("walkthrough")

    bench.command("Extensions: Show Installed Extensions")
    bench.page.locator(".extension-list-item", has_text="torchpit").first.click()
    page = bench.page.frame_locator("iframe.webview.ready").last.frame_locator("#active-frame")
    expect(page.locator("body")).to_contain_text("After a crash")
    expect(page.locator("img")).to_have_count(0)
    bench.screenshot("readme")
