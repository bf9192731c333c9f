from playwright.sync_api import expect

from tests.dashboard.pages.test_argument_forms import stored

PASTE = """(field, text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text", text);
  field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


def test_typed_and_pasted_secrets_outlast_a_refusal(scene, page):
    @scene.app.task(name="connect")
    def connect(tries: int, password: str = "default", private_key: str = "default"): ...

    scene.server()
    page.goto("tasks/connect")
    page.get_by_label("tries").fill("many")
    page.get_by_label("password").fill("hunter22")
    page.get_by_label("private_key").evaluate(PASTE, "one\ntwo\n")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.locator("[aria-invalid]")).to_be_focused()
    assert "422" in page.errors.pop()

    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("3\n")
    expect(page.locator("h1")).to_contain_text("#1")
    assert stored(scene, 1) == {"tries": 3, "password": "hunter22", "private_key": "one\ntwo\n"}
