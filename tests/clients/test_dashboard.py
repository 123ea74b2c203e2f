"""The dashboard, in headless Chromium. Any error on the page, and any breach of its policy, fails the test."""

import base64
import re

from playwright.sync_api import expect

from browser import chromium
from cluster import TIMEOUT, OwnClusterTest
from manifests import bare, deployment, pod, service

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=2</script>'


class Dashboard(OwnClusterTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = cls.enterClassContext(chromium())
        expect.set_options(timeout=TIMEOUT * 200)

    def setUp(self):
        super().setUp()
        self.link = re.search(r"http://\S+#token=\S+", self.up())[0]
        self.page = self.enterContext(self.browser.new_context(viewport={"width": 1280, "height": 720})).new_page()
        self.errors, self.urls = [], []
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on("console", lambda message: self.errors.append(message.text))
        self.page.on("request", lambda request: self.urls.append(request.url))
        self.page.goto(self.link)
        self.shows("#status", "Settled")

    def tearDown(self):
        self.assertEqual(self.errors, [])

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def test_an_apply_appears_without_a_reload_and_a_request_shows_who_answered(self):
        self.shows("#picture", "There are no Services")
        self.apply(service(), pod(labels={"name": "web"}))
        self.shows("#picture", "no match")
        self.shows("#verdict", "Traffic cannot flow to Service default/web")

        self.command(self.page.locator(".fix code").inner_text())

        self.shows(".card.listeners", "1 backend")
        self.shows("#verdict", "Traffic can flow to Service default/web")
        self.page.get_by_role("button", name="Send a request").click()
        self.shows("#replies", "Pod default/web-a answered")
        self.assertIn("GET / 200", self.kubectl("logs web-a"))

    def test_requests_go_to_each_pod_in_turn_and_other_writes_make_no_connections(self):
        self.apply(service(), pod(), pod("web-b"))
        self.command("kicksled settle")
        self.page.reload()
        self.shows("#links", "2 of 2 endpoints")
        asked = len([url for url in self.urls if "/why" in url])
        self.apply(bare("ConfigMap", "other"))
        self.shows("#log", "ConfigMap other")

        for count in [1, 2]:
            self.page.keyboard.press("r")
            expect(self.page.locator(".reply")).to_have_count(count)

        answered = sorted(self.page.locator(".reply strong").all_inner_texts())
        self.assertEqual(answered, ["Pod default/web-a", "Pod default/web-b"])
        self.assertEqual(len([url for url in self.urls if "/why" in url]), asked)

    def test_the_plan_on_show_follows_the_log_and_stays_unfolded(self):
        self.apply(deployment())
        self.command("kicksled settle")
        self.command("kicksled pause deployment")
        for replicas in [7, 3]:
            self.kubectl(f"scale deployment web --replicas {replicas}")
            self.shows("#plan summary:has-text('update ReplicaSet')", f"1 → {replicas}")
        self.page.locator("#plan summary").first.click()
        self.apply(bare("ConfigMap", "other"))
        self.shows("#log", "ConfigMap other")
        expect(self.page.locator("#plan details[open]")).to_have_count(1)

    def test_a_write_is_stepped_to_a_connection_by_keyboard(self):
        self.apply(pod())
        self.command("kicksled settle")
        self.page.keyboard.press("p")
        self.shows("#plan", "no plan yet")
        self.apply(service())

        for subscriber, plan in [("endpoints", "Endpoints web"), ("endpointslice", "EndpointSlice"), ("proxy", "open")]:
            expect(self.page.locator("#plan .chip")).to_have_text(subscriber)
            self.shows("#plan", plan)
            self.shows(".mark.behind", subscriber)
            self.shows(".card.listeners", "None")
            self.page.keyboard.press("s")

        self.shows(".card.listeners", "1 backend")
        self.page.keyboard.press("r")
        self.shows("#replies", "web-a answered")
        self.page.keyboard.press("p")
        self.shows("#status", "Settled")

    def test_one_controller_is_paused_and_stepped_alone(self):
        self.page.get_by_role("tab", name="Why").focus()
        for _ in ["Change", "Controllers"]:
            self.page.keyboard.press("ArrowRight")
        self.page.get_by_role("button", name="pause endpoints", exact=True).click()
        self.shows("#status", "1 paused")
        self.apply(service(), pod())
        self.shows(".card.listeners", "1 backend")
        self.assertNotIn("web", self.kubectl("get endpoints"))

        self.page.get_by_role("button", name="Step endpoints").click()

        self.shows("#log", "Endpoints web 1 of 1 ready")
        expect(self.page.get_by_role("button", name="Step endpoints")).to_be_focused()

    def test_the_log_is_walked_by_keyboard_to_a_diff_and_its_causes_and_back_in_time(self):
        self.apply(service(), pod())
        self.command("kicksled settle")
        self.apply(service({"targetPort": "http", "port": 8127}))
        self.kubectl("delete pod web-a")
        self.command("kicksled settle")
        self.page.get_by_label("Filter the log").fill("services/default/web")
        expect(self.page.locator("#log .line")).to_have_count(2)

        for key in ["Tab", "ArrowDown", "ArrowUp", "Enter"]:
            self.page.keyboard.press(key)

        self.shows("#change", "spec.ports[0].port81238127")
        self.shows("#change", re.compile(r"close 127\S+:8123/TCP"))
        revision = int(self.page.locator("#change h3 .revision").inner_text())
        self.page.get_by_role("slider").fill(str(revision))
        self.shows("#picture", "8127/TCP")
        self.shows(".card.pods", "web-a")
        self.page.keyboard.press("[")
        self.shows("#picture", "8123/TCP")
        self.page.keyboard.press("l")
        self.shows(".card.pods", "None selected")

        self.page.get_by_label("Filter the log").fill("endpointslice")
        self.page.locator("#log .line", has_text="EndpointSlice web").first.click()
        self.shows("#change", re.compile("Caused by.*Pod web-a"))

    def test_a_lesson_shows_the_live_cluster_right_and_the_faulty_part_wrong(self):
        log = self.command("kicksled log")
        self.page.get_by_role("tab", name="Lessons").click()
        self.page.get_by_role("button", name="came back empty").click()
        self.page.get_by_role("button", name="Play it").click()
        for act in ["1 of 3", "2 of 3"]:
            self.shows("#lesson", act)
            expect(self.page.locator("td.wrong")).to_have_count(0)
            self.page.keyboard.press("ArrowRight")

        self.shows("th.faulty", "Faulty on purpose")
        expect(self.page.locator("tbody td strong")).to_have_text(["✓ web-1 on kicksled", "✗ nothing"])
        self.shows(".moral", "convergent")
        self.assertEqual(self.command("kicksled log"), log)

    def test_markup_in_an_object_stays_text(self):
        self.apply(service(), pod(container={"image": MARKUP}))
        self.kubectl(f"annotate service web 'note={MARKUP}'")
        self.page.locator("#log .line", has_text="annotations.note").click()
        self.shows("#change ins", MARKUP.replace('"', '\\"'))
        self.command("kicksled settle")
        self.page.keyboard.press("r")
        self.shows("#replies", "<script>")

        self.assertEqual(self.page.title(), "kicksled")
        expect(self.page.locator("main img, main script")).to_have_count(0)
        with self.assertRaisesRegex(Exception, "TrustedHTML"):
            self.page.evaluate("document.body.innerHTML = '<b>'")
        self.assertEqual(len([error for error in self.errors if "Trusted" not in error]), 0)
        self.errors.clear()

    def test_a_secrets_values_never_reach_the_page(self):
        answers = []
        self.page.on("requestfinished", lambda request: answers.append(request.response().text()))
        for password in ["hunter2-first", "hunter2-second"]:
            self.apply(bare("Secret", "db") | {"stringData": {"password": password}})
        for verb, shown in [("create", '"(hidden)"'), ("update", '"(hidden, changed)"')]:
            self.page.locator("#log .line", has_text=f"{verb}Secret db").click()
            expect(self.page.locator(".field", has_text="data.password").locator("ins")).to_have_text(shown)

        self.assertIn("last-applied-configuration", "".join(answers))
        self.assertNotRegex("".join(answers), f"hunter2|{base64.b64encode(b'hunter').decode()}")

    def test_the_token_is_in_no_url_and_no_cookie_and_ends_with_the_run(self):
        origin, token = self.link.split("#token=")
        self.page.reload()
        self.shows("#status", "Settled")
        self.assertEqual((self.page.url, self.page.context.cookies()), (origin, []))
        self.assertEqual([url for url in self.urls if token in url.split("#")[0] or not url.startswith(origin)], [])

        self.stop()
        self.shows("#status", "Not connected")
        self.up(dashboard_port=origin.rstrip("/").rsplit(":")[-1])
        self.shows("#problem", "kicksled dashboard")
        self.page.goto(self.command("kicksled dashboard").strip())
        self.shows("#status", "Settled")
        self.errors[:] = [error for error in self.errors if "Failed to load resource" not in str(error)]

    def test_a_thousand_pods_are_all_drawn_within_the_window(self):
        self.apply(service(), deployment(replicas=1000))
        self.command("kicksled settle --timeout 5m")
        self.page.get_by_role("button", name="Large text").click()

        expect(self.page.locator(".card.pods .dot.ready")).to_have_count(1000)
        self.shows(".card.listeners", "1,000 backends")
        self.page.keyboard.press("r")
        self.shows("#replies", "answered")
        expect(self.page.locator("#log .line").first).to_be_in_viewport()
        overflows = "[...document.querySelectorAll('html, .body, .card')].filter(it => it.scrollWidth > it.clientWidth)"
        self.assertEqual(self.page.evaluate(f"{overflows}.map(it => it.id || it.className)"), [])
