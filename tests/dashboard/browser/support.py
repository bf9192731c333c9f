"""What a person does on the dashboard's pages."""


def row(page, job):
    return page.locator(f"#job-{job.id}")


def select(page, job, **options):
    row(page, job).get_by_role("checkbox").click(**options)


def press(scope, label):
    scope.get_by_role("button", name=label, exact=True).click()


def selected_ids(page):
    values = page.locator("#rows :checked").evaluate_all("boxes => boxes.map(box => box.value)")
    return sorted(int(value.split(":")[0]) for value in values)


def refresh(page, times=1):
    """Let the page update itself, without waiting for its timer."""
    for _ in range(times):
        page.evaluate(
            """() => new Promise(done => {
                document.addEventListener("htmx:finally:request", () => done(), {once: true});
                document.dispatchEvent(new Event("stoker:refresh"));
            })"""
        )
