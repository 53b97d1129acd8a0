"""A click lands only on what the user saw, whatever the page does meanwhile."""

from playwright.sync_api import expect

from executions.models.job import Job
from executions.services import actions
from tests.support.runs import ADMIN

# Records each click that reaches a control, in place of acting on it.
RECORD_CLICKS = """window.clicked = [];
document.addEventListener("click", (event) => {
  const control = event.target.closest("a, button, input");
  if (control) clicked.push(control.ariaLabel ?? control.textContent);
  event.preventDefault();
})"""


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_no_refresh_changes_the_control_under_the_mouse(shop, tab):
    first, aimed_at = shop.order("wait", "first"), shop.order("wait", "aimed-at")
    page = tab("/executions/?status=RUNNING")
    page.get_by_label("Select first").focus()
    before = page.locator("#results .title").all_inner_texts()
    page.get_by_label("Select aimed-at").hover()
    shop.order("wait", "newcomer")
    actions.stop(ADMIN, first.id)
    expect(page.get_by_text("Updates are paused until you move")).to_be_visible()
    assert page.locator("#results .title").all_inner_texts() == before
    expect(page.get_by_label("Select first")).to_be_focused()
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("input[name=id]:checked")).to_have_value(str(aimed_at.id))

    page.mouse.move(700, 20)
    expect(page.locator("#results .title")).to_have_text(["newcomer", "aimed-at"])
    expect(page.get_by_text("Updates are paused until you move")).to_be_hidden()

    page.get_by_title("aimed-at").click()
    expect(page.locator(".live-state")).to_have_text("Live", use_inner_text=True)
    page.get_by_role("heading", level=1).select_text()
    expect(page.locator(".live-state")).to_have_text("Paused", use_inner_text=True)
    expect(page.get_by_text("Updates are paused while text is selected")).to_be_visible()


def test_a_control_that_has_just_moved_ignores_the_pointer(shop, tab):
    shop.order("wait", "aimed-at")
    page = tab("/executions/")
    spot = centre(page.get_by_label("Select aimed-at"))
    # The guard is an animation. Stopped as it begins, it lasts however slow this machine is.
    page.evaluate("addEventListener('durable:refreshed', () => document.getAnimations().forEach((a) => a.pause()))")
    shop.order("wait", "newcomer")
    expect(page.get_by_title("newcomer")).to_be_visible()
    page.mouse.click(*spot)
    expect(page.locator("input[name=id]:checked")).to_have_count(0)
    page.evaluate("document.getAnimations().forEach((animation) => animation.finish())")
    page.mouse.click(*spot)
    expect(page.get_by_label("Select newcomer")).to_be_checked()


def test_the_second_click_of_a_double_click_reaches_no_other_control(shop, tab):
    shop.order("fail")
    page = tab("/")
    page.get_by_role("button", name="Mark handled").click()
    confirm = page.get_by_role("button", name="Mark 1 execution as handled")
    confirm.hover()
    page.evaluate(RECORD_CLICKS)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert page.evaluate("clicked") == []
    assert Job.objects.get().status == "DRAFT"

    page.goto("/executions/")
    page.evaluate(RECORD_CLICKS)
    page.get_by_role("link", name="Failing").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert page.evaluate("clicked") == []
    page.get_by_role("link", name="Overdue").dblclick()
    assert page.evaluate("clicked") == ["Overdue", "Overdue"]
