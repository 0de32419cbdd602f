"""A real JupyterLab or Notebook 7 on loopback, driven through the system's Chromium."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

from tests.support.kernel import PYTHONPATH, wait_for

expect.set_options(timeout=60_000)
APPS = {"jupyterlab": "LabApp", "notebook": "JupyterNotebookApp"}
SESSION = "window.jupyterapp.shell.currentWidget?.sessionContext"
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none", "kernelShutdown": True},
}


def find_chromium():
    names = [os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


class Notebook:
    """One open notebook."""

    def __init__(self, page, path):
        self.page, self.path = page, path

    def command(self, name, **arguments):
        script = "([name, args]) => { window.jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def output(self, index):
        return self.page.locator(".jp-CodeCell").nth(index).locator(".jp-OutputArea")

    def button(self, label):
        return self.page.locator(".jp-OutputArea").get_by_role("button", name=label, exact=True)

    def run_all(self):
        self.command("notebook:run-all-cells")

    def run(self, index):
        script = "i => { window.jupyterapp.shell.currentWidget.content.activeCellIndex = i }"
        self.page.evaluate(script, index)
        self.command("notebook:run-cell")

    def wait_until_idle(self):
        expect(self.page.locator(".jp-InputPrompt", has_text="*")).to_have_count(0)

    def save(self):
        self.page.evaluate("() => window.jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.path, 4)

    def reload(self):
        self.page.evaluate("() => { window.onbeforeunload = null }")
        self.page.reload()
        self.wait_until_open()

    def wait_until_open(self):
        self.page.wait_for_selector(".jp-CodeCell")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)
        self.page.wait_for_function(f"() => window.jupyterapp && {SESSION}?.isReady")

    def export(self):
        """The page that the File menu makes, with its dialog left as it opens."""
        page, file = self.page, self.path.with_suffix(".html")
        page.locator(".lm-MenuBar-item", has_text="File").click()
        page.locator(".lm-Menu-item", has_text="Save and Export Notebook As").click()
        with page.expect_download() as download:
            page.locator(".lm-Menu-item").get_by_text("HTML", exact=True).click()
            expect(page.locator(".jp-Dialog input[type=checkbox]").first).to_be_checked()
            page.locator(".jp-Dialog .jp-mod-accept").click()
        download.value.save_as(file)
        exported = page.context.new_page()
        exported.goto(file.as_uri(), wait_until="domcontentloaded")
        return exported

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {name}"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)


class Lab:
    def __init__(self, app, folder, url, browser):
        self.app, self.folder, self.url, self.browser = app, folder, url, browser

    def write(self, *sources):
        book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
        book.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        path = self.folder / secrets.token_hex(4) / "Untitled.ipynb"
        path.parent.mkdir()
        nbformat.write(book, path)
        return path

    @contextmanager
    def open(self, path, width=1280, height=900):
        with self.browser.new_context(viewport={"width": width, "height": height}) as context:
            page, name = context.new_page(), path.relative_to(self.folder)
            in_lab = f"lab/workspaces/{secrets.token_hex(4)}/tree"
            page.goto(
                self.url.format(f"{in_lab if self.app == 'jupyterlab' else 'notebooks'}/{name}")
            )
            notebook = Notebook(page, path)
            notebook.wait_until_open()
            page.evaluate("() => window.jupyterapp.shell.collapseLeft()")
            page.wait_for_function(f"() => {SESSION}.session?.kernel?.status == 'idle'")
            yield notebook
            page.evaluate(f"() => {SESSION}.shutdown()")


@contextmanager
def start_lab(folder, app="jupyterlab"):
    folder, token = Path(folder), secrets.token_hex(16)
    home = folder / ".jupyter"
    for plugin, values in SETTINGS.items():
        file = home / "lab" / "user-settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    places = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    env = os.environ | dict.fromkeys(places, str(home)) | {"PYTHONPATH": PYTHONPATH}
    command = [sys.executable, "-m", app, "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += [f"--{APPS[app]}.expose_app_in_browser=True", f"--IdentityProvider.token={token}"]
    command += ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
    with (folder / "lab.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)
    try:
        about = home / f"jpserver-{process.pid}.json"
        wait_for(lambda: about.exists() and about.read_text().endswith("}"))
        url = f"http://127.0.0.1:{json.loads(about.read_text())['port']}/{{}}?token={token}"
        with sync_playwright() as playwright:
            only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(
                executable_path=find_chromium(), args=[only_loopback]
            )
            yield Lab(app, folder, url, browser)
    finally:
        process.terminate()
        process.wait()
