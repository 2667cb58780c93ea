"""Sweeps the field guide's LangGraph agent against the demo's backend, and photographs the report."""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tripup.demo.backend import Backend
from tripup.demo.helpers import tripup
from tripup.demo.shop import TASK, Shop, refunding_model

ROOT = Path(__file__).parents[1]
AGENT = ROOT / "examples/frameworks/langgraph/agent.py"
PICTURE = ROOT / "docs/images/report.png"
WINDOW = {"width": 1440, "height": 1105}
NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "LANGSMITH_TRACING_V2": "false", "OTEL_SDK_DISABLED": "true"}


def sweep(folder: Path) -> Path:
    """Runs a sweep in `folder` with the script's arguments, and returns its report."""
    shutil.copy(AGENT, folder)
    report = folder / "report.html"
    with Backend(refunding_model, Shop()) as backend:
        services = {"OPENAI_BASE_URL": f"{backend.url}/v1", "OPENAI_API_KEY": "not-a-real-key", "SHOP_URL": backend.url}
        variables = NO_TELEMETRY | services | {"STREAM": "1"}
        options = ["--build", "v1", "--html", report.name, *sys.argv[1:]]
        tripup(folder, variables, "run", *options, "--", sys.executable, AGENT.name, TASK)
    if not report.exists():
        sys.exit("The sweep wrote no report, so the pictures are as they were.")
    return report


def main() -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        sys.exit("The pictures need Chromium on PATH.")
    with tempfile.TemporaryDirectory() as folder:
        report = sweep(Path(folder))
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
            page = browser.new_page(viewport=WINDOW, color_scheme="light")
            page.goto(report.as_uri())
            page.screenshot(path=PICTURE)
    print(f"wrote {PICTURE.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
