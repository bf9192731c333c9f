"""Reading and using pages as a browser without scripts would."""

from html.parser import HTMLParser

from stoker.admin.views.jobs import Listing

PREFIX = "/ops/jobs"
PAGES = [
    *("/", "/queues", "/servers", "/recurring", "/batches", "/tasks", "/alerts", "/audit"),
    *(f"/jobs/{name}" for name in Listing),
]
_VOID = {"input", "img", "link", "meta", "br"}


class Element:
    def __init__(self, tag, attributes, parent):
        self.tag, self.attributes, self.parent = tag, attributes, parent
        self.children = []

    @property
    def text(self):
        parts = (child if isinstance(child, str) else f"{child.text} " for child in self.children)
        return " ".join("".join(parts).split())

    def all(self, tag=None, **attributes):
        found = []
        for child in self.children:
            if isinstance(child, Element):
                if tag in (None, child.tag) and attributes.items() <= child.attributes.items():
                    found.append(child)
                found += child.all(tag, **attributes)
        return found

    def one(self, tag=None, **attributes):
        (found,) = self.all(tag, **attributes)
        return found

    def named(self, tag, text):
        (found,) = [element for element in self.all(tag) if element.text == text]
        return found

    def within(self, tag):
        return self if self.tag == tag else self.parent.within(tag)


class Page(Element, HTMLParser):
    def __init__(self, response):
        Element.__init__(self, "document", {}, None)
        HTMLParser.__init__(self)
        self.status, self.source = response.status_code, response.text
        self._open = self
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        element = Element(tag, dict(attributes), self._open)
        self._open.children.append(element)
        if tag not in _VOID:
            self._open = element

    def handle_endtag(self, tag):
        assert self._open.tag == tag, f"</{tag}> closes <{self._open.tag}>"
        self._open = self._open.parent

    def handle_data(self, text):
        self._open.children.append(text)

    @property
    def content(self):
        return self.one(id="live")

    @property
    def job_ids(self):
        return [int(row.attributes["id"][4:]) for row in self.one(id="rows").all("tr")]

    def row(self, job):
        return self.one(id=f"job-{job.id}")


class PageClient:
    def __init__(self, client):
        self.client = client

    def open(self, path, **query):
        return self.follow(PREFIX + path, **query)

    def follow(self, href, **query):
        return Page(self.client.get(href, params=query or None))

    def poll(self, page):
        address = page.content.attributes["data-url"]
        return Page(self.client.get(address, headers={"HX-Request": "true"}))

    def press(self, scope, label, selected=(), typed=None):
        button = scope.named("button", label)
        form = button.within("form")
        controls = [button, *form.all("input", type="hidden")]
        controls += [form.one(id=f"select-{job.id}") for job in selected]
        data = {}
        for control in controls:
            if name := control.attributes.get("name"):
                data.setdefault(name, []).append(control.attributes["value"])
        address = button.attributes.get("formaction") or form.attributes["action"]
        return Page(self.client.post(address, data=data | (typed or {})))

    def crawl(self, limit=400):
        """Every page that links lead to, by its address."""
        pending, pages = [PREFIX + path for path in PAGES], {}
        while pending:
            href = pending.pop().partition("#")[0]
            if href and href not in pages and "period=" not in href and "sort=" not in href:
                assert href.startswith(f"{PREFIX}/") and len(pages) < limit, href
                page = pages[href] = self.follow(href)
                assert page.status == 200, href
                links = [link for link in page.all("a") if "download" not in link.attributes]
                pending += [link.attributes["href"] for link in links]
        return pages
